"""The causes that the labelled data shows alone. Shortcuts and new photos have files of their own."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from rich.console import Console
from samples import clusters, write_classes

import shotgap


def rows(sizes, apart, seed=0):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    return rng.normal(size=(len(labels), 32)) + apart * np.eye(32)[labels], labels


def gains_in(document):
    verdict = document["verdict"]  # a model's has actions, and a learner's has gains
    stated = [*(action["gain"] for action in verdict["actions"]), *verdict.get("gains", {}).values()]
    return [gain for gain in stated if gain is not None]


@pytest.mark.parametrize(("sizes", "options"), [([50] * 4, {}), ([150, 10], {}), ([50] * 4, {"learner": "pn"})])
def test_random_data_is_called_chance_and_promised_nothing(sizes, options):
    diagnosis = shotgap.diagnose(rows(sizes, 0), episodes=200, **options)
    document = diagnosis.to_dict()
    assert [cause["kind"] for cause in document["causes"]] == ["chance"]
    assert document["causes"][0].keys() >= {"kind", "title", "points", "evidence", "examples", "action"}
    assert document["causes"][0]["action"]["commands"]
    assert [gain for gain in gains_in(document) if gain["low"] > 0] == []
    with (console := Console(width=200)).capture() as shown:
        console.print(diagnosis)
    assert shown.get().startswith("The accuracy cannot be told from chance.")


def test_chance_asks_for_labels_where_photos_are_few_and_for_a_check_where_they_are_many():
    first = [shotgap.diagnose(data).causes[0].action.kind for data in (rows([2, 2], 20), rows([50] * 4, 0))]
    assert first == ["labels", "check"]


def test_classes_that_can_be_learned_are_not_chance():
    data = rows([20] * 4, 3)
    assert "chance" not in kinds(diagnose(data))
    assert shotgap.fit(data).warnings == []
    assert "chance" in shotgap.fit(rows([20] * 4, 0)).warnings[0]


def kinds(result):
    return [cause.kind for cause in result.causes]


def diagnose(data, **options):
    return shotgap.diagnose(data, episodes=2, **options)


def test_with_nothing_wrong_it_says_so():
    features, labels = clusters([40] * 4, 64, 0.5)
    result = diagnose((features[::2], labels[::2]), new=features[1::2])
    assert (result.causes, result.verdict.action) == ([], "stop")
    assert str(result).startswith("Nothing was found to be wrong.")
    assert "No sign of: a shift, an unknown class, wrong labels, overlapping classes." in str(result)
    assert result.not_measured.keys() == {"shortcut", "detail", "features"}


def test_two_names_for_one_class_overlap_and_lie_in_the_floor():
    features, labels = clusters([30, 15, 15, 15], 64, 1.0)
    labels[:15] = "twin"
    result = diagnose((features, labels))
    (cause,) = result.causes
    assert (cause.kind, cause.classes, cause.action.kind) == ("overlap", ["c0000", "twin"], "merge")
    assert set(map(int, cause.examples)) <= set(range(30))
    assert cause.points == pytest.approx(1 - result.model.accuracy.mean) == result.model.floor.mean
    assert result.suspects == []


def test_wrong_labels_cost_their_share_and_are_said_to_inflate_the_floor():
    features, labels = clusters([20] * 5, 64, 1.0)
    changed = [0, 25, 50, 75, 99]
    labels[changed] = np.roll(labels[changed], 1)
    result = diagnose((features, labels))
    cause = result.causes[0]
    assert (cause.kind, sorted(map(int, cause.examples))) == ("wrong-labels", changed)
    assert cause.points == pytest.approx(0.05)
    assert "inflates the stated error and its floor" in str(result)
    assert "5 would stay (the floor: 5 from wrong labels)" in " ".join(str(result).split())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_causes_rank_by_their_points_and_fit_inside_the_split(seed):
    features, labels = clusters([24, *[12] * 6], 64, 2.0, seed)
    labels[:12], labels[[30, 50, 70]] = "twin", labels[[90, 30, 50]]
    result = diagnose((features, labels))
    points = [cause.points for cause in result.causes]
    assert len(points) > 1
    assert points == sorted(points, reverse=True)
    for part, size in (("floor", result.model.floor.mean), ("discrepancy", result.model.recoverable)):
        assert sum(cause.points for cause in result.causes if cause.part == part) <= size + 1e-9


@pytest.mark.slow
def test_a_better_encoder_is_measured_and_its_command_gains(tiny_defaults, cli):
    """The classes are colours, in blocks that cancel out in the user's 1 pixel."""
    rng = np.random.default_rng(0)
    for name, tint in (("red", (90, 0, 0)), ("green", (0, 90, 0)), ("pear", (0, 0, 90))):
        for number in range(16):
            pixels = 128 + np.repeat([1, -1], 8)[:, None, None] * np.array(tint) + rng.normal(0, 15, (16, 16, 3))
            (folder := Path("photos", name)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.png")
    weak = {"encoder": "pixels", "image_size": 1, "separate_copies": True}
    result = diagnose("photos", **weak)
    (cause,) = (one for one in result.causes if one.kind == "features")
    assert cause.action.measured
    assert "dinov2 and siglip" in cause.evidence
    after = cli(*shlex.split(cause.action.command)[1:], "--json").json["accuracy"]["mean"]
    assert after - result.model.accuracy.mean >= cause.action.gain.low > 0
    assert "skip_trial" in diagnose("photos", skip_trial=True, **weak).not_measured["features"]


def test_an_encoder_that_cannot_be_had_costs_only_the_trial(tmp_path):
    result = diagnose(write_classes(tmp_path, 3, 6, noise=400), encoder="pixels", effort="quick")
    assert result.warnings[0].startswith("No other encoder was tried")
    assert "features" in result.not_measured.keys() - set(kinds(result))
