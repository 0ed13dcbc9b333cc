"""The diagnosis of the model that `fit` would ship: its forecast, its plan, and the commands in it."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies
from labelling_jobs import request
from samples import QUICK, clusters, write_classes

import shotgap
from shotgap import InputError
from shotgap.advice.experience import shipped_experience
from shotgap.advice.learning_curve import LearningCurve
from shotgap.advice.pilot import Pilot


def kinds(result):
    return [action.kind for action in result.verdict.actions]


@pytest.mark.slow
def test_it_is_about_the_model_that_fit_ships_and_keeps_the_decomposition(tmp_path):
    features, labels = clusters([12] * 5, noise=2)
    for name, rows in (("a", np.s_[::2]), ("b", np.s_[1::2])):
        np.savez(tmp_path / name, features=features[rows], labels=labels[rows])
    files = [tmp_path / "a.npz", tmp_path / "b.npz"]
    result, fitted = shotgap.diagnose(files, seed=3, episodes=40, out=tmp_path / "model"), shotgap.fit(files, seed=3)
    assert (result.model.accuracy, result.model.steps) == (fitted.accuracy, fitted.steps)
    np.testing.assert_array_equal(
        shotgap.load(result.path).predict_proba(features), fitted.model.predict_proba(features)
    )
    assert np.mean([row.error for row in result.model.classes]) == pytest.approx(1 - fitted.accuracy.mean)
    assert result.model.floor.mean + result.model.recoverable == pytest.approx(1 - fitted.accuracy.mean)
    released = shotgap.diagnose(files, learner="pn", seed=3, episodes=40)
    assert (result.results, result.classes) == (released.results, released.classes)


@pytest.mark.slow
def test_a_learner_a_way_or_a_class_split_gets_episodes(photos, run):
    data = clusters([8] * 4)
    for options in ({"learner": "pn"}, {"way": 3}, {"shot": 2}):
        assert shotgap.diagnose(data, episodes=20, **options).model is None
    assert shotgap.diagnose(photos, encoder=run, split="test", episodes=20).model is None
    with pytest.raises(InputError, match="are for a model"):
        shotgap.diagnose(data, way=3, effort="thorough")


@pytest.mark.slow
def test_the_default_output_is_one_screen_of_plain_words(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "photos", 6, 10, noise=300)
    words = ["diagnose", "photos", "--encoder", "pixels", "--episodes", 20]
    plain, detailed = cli(*words).out, cli(*words, "--details").out
    assert plain.startswith("There are too few labels")
    assert len(plain.splitlines()) <= 30
    assert re.findall(r"\bpn\b|\bways?\b|episode|h\*|\bshots?\b", plain) == []
    assert "floor" in plain
    assert all(title in detailed and title not in plain for title in ("What was tried", "Hardest classes"))
    assert detailed.count("floor") == 1


@pytest.mark.parametrize(
    ("data", "first"),
    [
        (clusters([10] * 10, 256, 4.0), "labels"),
        (clusters([60] * 5, noise=0.2), "stop"),
    ],
    ids=["few labels", "solved"],
)
def test_the_first_action_is_the_one_that_helps(data, first):
    result = shotgap.diagnose(data, episodes=20)
    assert result.verdict.action == kinds(result)[0] == first
    assert result.suspects == []


@pytest.mark.slow
def test_where_classes_overlap_more_labels_are_promised_little():
    verdicts = [shotgap.diagnose(clusters([200] * 6, 4, 1.5, seed), episodes=2).verdict for seed in range(4)]
    gains = [sum(one.gain.mean for one in verdict.actions if one.kind == "labels") for verdict in verdicts]
    assert np.mean(gains) < 0.015


def test_only_data_without_an_accuracy_is_unclear():
    alone, pairs = (shotgap.diagnose(clusters([size] * 3, noise=2), episodes=20, target=0.9) for size in (1, 2))
    assert (alone.verdict.action, alone.model.accuracy, alone.verdict.actions[0].photos) == ("unclear", None, 12)
    assert "too few photos" in str(alone)
    assert pairs.verdict.action == "labels"


def test_small_classes_get_the_labels():
    result = shotgap.diagnose(clusters([4, 5, 80, 80], 64, 3.0), episodes=20)
    (action,) = (action for action in result.verdict.actions if action.kind == "labels")
    # Ten of each doubles the harmonic mean, from 8.4 to 17.8.
    assert (action.classes, action.photos) == (["c0000", "c0001"], 6 + 5)


def test_wrong_labels_are_listed_only_where_there_are_some():
    features, labels = clusters([20] * 6, noise=0.9)
    assert shotgap.diagnose((features, labels), episodes=20).suspects == []
    changed = np.arange(5, 120, 12)
    labels[changed] = np.roll(labels, 40)[changed]
    result = shotgap.diagnose((features, labels), episodes=20)
    listed = {int(suspect.path) for suspect in result.suspects}
    assert len(listed & set(changed)) >= 8 >= 4 * len(listed - set(changed))
    assert kinds(result)[0] == "check"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("sizes", "changed"), [([50] * 2, [3]), ([50] * 2, range(0, 100, 20)), ([60] * 5, range(8))])
def test_wrong_labels_among_classes_that_lie_well_apart(sizes, changed, seed):
    features, labels = clusters(sizes, 64, 0.5, seed)
    labels[list(changed)] = labels[::-1][list(changed)]
    assert {int(one.path) for one in shotgap.diagnose((features, labels), episodes=2).suspects} == set(changed)


@pytest.mark.slow
def test_features_that_tell_nothing_are_promised_little():
    forecasts = [
        shotgap.diagnose(clusters([10] * 5, noise=1000, seed=seed), episodes=2).model.floor for seed in range(4)
    ]
    assert min(floor.mean for floor in forecasts) > 0.6  # guessing has 0.8
    assert min(floor.high for floor in forecasts) >= 0.8


def test_classes_that_cannot_be_scored_are_named_and_labelled_first():
    result = shotgap.diagnose(clusters([1, 1, 40, 40], noise=0.3), episodes=2)
    assert (kinds(result), result.verdict.actions[0].classes) == (["labels"], ["c0000", "c0001"])
    assert "only one image or group: c0000, c0001" in result.warnings[0]


@pytest.mark.slow
def test_the_forecast_covers_what_fit_then_scores():
    covered = 0
    for seed in range(8):
        features, labels = clusters([240] * 8, 64, 2.6, seed)
        place = np.arange(len(labels)) % 240
        (point,) = shotgap.diagnose((features[place < 10], labels[place < 10]), forecast=40, episodes=20).forecast
        model = shotgap.fit(features[place < 40], labels[place < 40]).model
        truth = np.mean(model.predict(features[place >= 40]) != labels[place >= 40])
        covered += point.error.low <= truth <= point.error.high < point.error.low + 0.35
    assert covered >= 7


def test_the_gain_of_more_labels_is_the_forecast_less_the_accuracy():
    for sizes in ([10] * 8, [4, 9, 11, 30]):
        result = shotgap.diagnose(clusters(sizes, 64, 3.0), episodes=2)
        (cause,) = (one for one in result.causes if one.kind == "few-labels")
        gain = 1 - result.forecast[0].error.mean - result.model.accuracy.mean
        assert cause.action.gain.mean == pytest.approx(gain)
        assert 0 < cause.points <= cause.action.gain.mean
        assert f" {result.forecast[0].shot} " in cause.action.title


def test_the_forecast_stops_at_its_horizon_and_measures_what_it_can():
    result = shotgap.diagnose(clusters([10] * 5, noise=2), forecast=[3, 80, 81], target=0.999, episodes=20)
    assert [(point.measured, point.error is None) for point in result.forecast] == [(1, 0), (0, 0), (0, 1)]
    assert "No forecast past 80" in result.warnings[0]
    assert result.target.reachable is False


def pilot(size=10, classes=10, error=0.2, slope=0.5):
    return Pilot([size] * classes, 0.8 * size, size * classes, error, 1.3 * error, slope)


def test_the_users_own_curve_takes_over_as_it_grows():
    def fall(size):
        curve = LearningCurve(pilot(size, slope=0.0), shipped_experience())
        return curve.mean_error(size) - curve.mean_error(4 * size)

    assert fall(5) > 0.02 > 0.005 > fall(200) > 0


@given(
    strategies.integers(2, 300), strategies.floats(0.001, 0.7), strategies.floats(-1, 2), strategies.floats(0.3, 0.99)
)
def test_a_target_is_the_first_count_whose_forecast_reaches_it(size, error, slope, accuracy):
    curve = LearningCurve(pilot(size, 4, error, slope), shipped_experience())
    target = curve.labels_for(accuracy)
    assert target.reachable == (curve.mean_error(8 * size) <= 1 - accuracy)
    if target.reachable:
        assert target.low <= target.shots <= (target.high or np.inf)
        assert curve.mean_error(target.shots) <= 1 - accuracy
        assert target.shots == 1 or curve.mean_error(int(0.97 * target.shots)) > 1 - accuracy


def files_in(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file() and "cache" not in file.parts}


@pytest.mark.slow
def test_every_printed_command_runs_and_replaces_nothing(cli, tmp_path, monkeypatch, tiny_defaults):
    monkeypatch.setattr("webbrowser.open", lambda address: request(address, "api/stop", {}))
    folder = "a folder with a name so long that any terminal would break the line " + "x" * 100
    write_classes(tmp_path / folder, 4, 10, noise=170)
    write_classes(tmp_path / "hard", 4, 10, noise=500)
    write_classes(tmp_path / "UNLABELLED", 4, 3, first=10)
    rows = [[f"{folder}/{file.parent.name}/{file.name}", file.parent.name] for file in sorted(Path(folder).glob("*/*"))]
    for place in (0, 11, 22, 33):
        rows[place][1] = rows[place - 12][1]
    table = Path("to-label.csv")
    table.write_text("".join(f"{path},{label}\n" for path, label in [["foto", "art"], *rows]))
    Path("model").mkdir()
    reading = ["--path-column", "foto", "--label-column", "art", "--encoder", "pixels", "--episodes", 10]

    commands = []
    for words in ([table, *reading], [table, *reading, "--shot", 1], ["hard", *reading[4:], "--out", "saved"]):
        printed = cli("diagnose", *words).out
        assert "UNLABELLED stands for" in printed or "--shot" in words
        before = files_in(tmp_path)
        for action in printed.split("\n\n"):
            for command in re.findall(r"^(?: +|Next: )shotgap (.*)", action, re.MULTILINE):
                outcome = cli(*shlex.split(command))
                assert outcome.status == 0, (command, outcome.err)
                commands.append(command)
            assert before.items() <= files_in(tmp_path).items()
    assert {command.split()[0] for command in commands} == {"fit", "suggest", "diagnose", "label"}
    assert any(command.endswith("--model saved") for command in commands)
    assert any(command.endswith("--model model-2") for command in commands)


def test_a_run_in_memory_and_data_in_memory_get_explained_placeholders():
    data = clusters([12] * 4, noise=2.5)
    result = shotgap.diagnose(data, encoder=shotgap.train(data, config=QUICK), episodes=10)
    for action in result.verdict.actions:
        assert set(re.findall(r"[A-Z]{4,}\S*", action.command)) == set(action.placeholders) != set()
