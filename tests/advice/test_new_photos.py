"""`diagnose --new`: a shift, an unknown class, the accuracy there, and the photos to label."""

import csv
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import clusters, picture, write_classes
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import shotgap
from shotgap import InputError
from shotgap.advice.kernels import leave_one_out, weights_for_new

QUICK = {"encoder": "pixels", "effort": "quick", "episodes": 2, "skip_trial": True}


def labelled_and_new(classes=5, noise=1.2, seed=0):
    features, labels = clusters([40] * classes, 64, noise, seed)
    is_labelled = np.arange(len(labels)) % 40 < 10
    return (features[is_labelled], labels[is_labelled]), features[~is_labelled], labels[~is_labelled]


def faults(result):
    return [cause.kind for cause in result.causes if cause.kind != "few-labels"]


def test_the_ridge_regression_is_scikit_learns():
    rows, targets = np.random.default_rng(0).normal(size=(2, 12, 4))
    kernel, reference = rows @ rows.T, KernelRidge(alpha=0.1, kernel="precomputed")
    expected = cross_val_predict(reference, kernel + 1, targets, cv=LeaveOneOut())
    np.testing.assert_allclose(leave_one_out(kernel, 0.1) @ targets, expected)
    expected = reference.fit(kernel[:8, :8] + 1, targets[:8]).predict(kernel[8:, :8] + 1)
    np.testing.assert_allclose(weights_for_new(kernel, 8, 0.1) @ targets[:8], expected)


@pytest.mark.parametrize("kept", [slice(None), slice(60), slice(30), slice(10)])
def test_photos_like_the_labelled_raise_no_alarm_whichever_classes_they_are_of(kept):
    data, new, _ = labelled_and_new()
    assert faults(shotgap.diagnose(data, new=new[kept], episodes=2)) == []


@pytest.mark.parametrize("seed", range(2))
def test_a_shift_is_found_and_the_estimate_covers_the_accuracy_there(seed):
    data, new, truth = labelled_and_new(noise=1.8, seed=seed)
    new = new + np.random.default_rng(9).normal(0, 1.5, 64).astype("f")
    result = shotgap.diagnose(data, new=new, episodes=2)
    assert faults(result) == ["shift"]
    accuracy = np.mean(shotgap.fit(data).model.predict(new) == truth)
    assert result.new.accuracy.low <= accuracy <= result.new.accuracy.high
    assert len(set(truth[list(map(int, result.causes[0].action.to_label))])) == 5


def test_a_kind_with_no_class_is_found_with_its_share_and_labelling_the_picks_mends_it():
    (features, labels), new, truth = labelled_and_new(classes=6)
    cause = shotgap.diagnose((features[10:], labels[10:]), new=new, episodes=2).causes[0]
    assert cause.kind == "unknown-class"
    assert cause.points == pytest.approx(1 / 6, abs=0.06)
    picks = list(map(int, cause.action.to_label))
    assert set(truth[picks]) == {"c0000"}
    model = shotgap.fit(np.vstack([features[10:], new[picks]]), [*labels[10:], *truth[picks]]).model
    assert np.mean(np.delete(model.predict(new) == truth, picks)) > 0.95


def test_a_burst_of_one_odd_photo_is_no_new_kind():
    data, new, _ = labelled_and_new()
    rng = np.random.default_rng(0)
    burst = (rng.normal(0, 2, 64) + rng.normal(0, 0.02, (15, 64))).astype("f")
    assert faults(shotgap.diagnose(data, new=np.vstack([new, burst]), episodes=2)) == []


@pytest.fixture
def darker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "photos", 3, 8)
    Path("new").mkdir()
    for number in range(24):
        Image.fromarray(picture(number % 3, 100 + number) // 3).save(f"new/{number}.png")


def test_the_commands_lead_from_a_shift_to_a_model_that_has_the_picks(darker, cli):
    words = ["--encoder", "pixels", "--effort", "quick", "--skip-trial", "--json"]

    def shift_in(document):
        return next(cause for cause in document["causes"] if cause["kind"] == "shift")

    def follow(cause):
        return cli(*shlex.split(cause["action"]["command"])[1:], "--json")

    first = shift_in(cli("diagnose", "photos", "--new", "new", *words).json)
    assert first["title"].startswith("The new photos differ from the labelled ones: they are darker")
    second = follow(first).json
    with Path(second["to_label"]).open(encoding="utf-8-sig") as file:
        paths = [row["path"] for row in csv.DictReader(file)]
    assert paths == first["action"]["to_label"]
    filled = "path,label\n" + "".join(f"{path},kind{int(Path(path).stem) % 3:02}\n" for path in paths)
    Path(second["to_label"]).write_text(filled)
    assert follow(shift_in(second)).json["data"]["images"] == 24 + 10

    assert follow(first).status == 2  # it would lose those labels
    assert Path(second["to_label"]).read_text() == filled


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"new": "empty"}, r"new`: empty holds no images\.$"),
        ({"new": "absent"}, "new`: absent does not exist"),
        ({"new": "broken"}, r"new`: 1 image cannot be read:\s+broken.a\.png"),
        ({"new": "broken", "skip_bad": True}, "new`: No image can be read"),
        ({"new": "photos"}, "new`: All of these are among the labelled photos"),
        ({"new": np.eye(8)}, "must both be photos"),
        ({"new": []}, "new`: "),
        ({"to_label": "picks.csv"}, "Give them as `new`"),
        ({"new": "new", "to_label": "picks.txt"}, r"must end in \.csv"),
        ({"new": [picture(0, 99)], "to_label": "picks.csv"}, "For photos in memory"),
        ({"new": "list.csv", "to_label": "list.csv", "overwrite": True}, "is also an input"),
        ({"new": "new", "way": 2, "effort": "normal"}, "are for a model"),
    ],
)
def test_bad_new_photos_are_refused_before_anything_is_fitted(darker, monkeypatch, options, message):
    for name in ("empty", "broken"):
        Path(name).mkdir()
    Path("broken/a.png").write_text("no image")
    monkeypatch.setattr("shotgap.api.diagnose.cross_validate", None)
    with pytest.raises(InputError, match=message):
        shotgap.diagnose("photos", **QUICK | options)


def test_too_few_labels_leave_the_new_photos_unjudged_and_say_so():
    features, labels = clusters([30] * 3, noise=0.2)
    result = shotgap.diagnose((features[::10], labels[::10]), new=features, episodes=2)
    assert (result.new, result.not_measured["shift"]) == (None, "there are too few labels")
    assert (result.model.accuracy.mean, result.verdict.action) == (1, "labels")


def test_a_few_new_photos_are_not_judged():
    data, new, _ = labelled_and_new()
    result = shotgap.diagnose(data, new=new[:9] + 5, episodes=2)
    assert (result.new, result.warnings) == (None, ["Nothing can be said of 9 new photos. Give 10 or more."])
    assert "shift" in result.not_measured


def test_the_picks_of_a_feature_file_go_back_into_fit(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (features, labels), new, truth = labelled_and_new()
    np.savez("old", features=features, labels=labels, paths=[f"old{row}" for row in range(len(labels))])
    np.savez("new", features=new + 2, paths=[f"new{row}" for row in range(len(new))])
    result = shotgap.diagnose("old.npz", new="new.npz", to_label="picks.csv", episodes=2)
    picks = result.causes[0].action.to_label
    Path("picks.csv").write_text("path,label\n" + "".join(f"{path},{truth[int(path[3:])]}\n" for path in picks))
    assert cli(*shlex.split(result.next_command)[1:], "--json").json["data"]["images"] == 50 + 15
