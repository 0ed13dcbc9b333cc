"""A multi-label model, from its fit to its ONNX file."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import read
from scipy.special import expit
from sklearn.calibration import _sigmoid_calibration
from sklearn.metrics import accuracy_score, average_precision_score, f1_score

import shotgap
from shotgap.data.label_sets import NO_CLASS
from shotgap.learners.calibration import platt_scaling

NAMES = ["blue", "green", "red"]
SHARES = np.array([0.5, 0.3, 0.15])


def truths_of(count, seed):
    return np.random.default_rng(seed).random((count, len(NAMES))) < SHARES


def lists_of(truths):
    return [[name for name, has in zip(NAMES, row, strict=True) if has] for row in truths]


def tagged_rows(count, seed, noise=1.0):
    truths = truths_of(count, seed)
    rows = np.random.default_rng([seed, 1]).normal(3, noise, (count, 12))
    rows[:, : len(NAMES)] += 2.5 * truths
    return rows, truths


def write_tagged(folder, count, seed):
    """Each label is a square of its colour, in a corner of its own."""
    folder.mkdir()
    truths, rng = truths_of(count, seed), np.random.default_rng([seed, 1])
    for number, row in enumerate(truths):
        pixels = rng.integers(90, 160, (16, 16, 3), dtype=np.uint8)
        for place in np.flatnonzero(row):
            pixels[place // 2 * 8 :, place % 2 * 8 :][:8, :8] = 255 * np.eye(3)[2 - place]
        Image.fromarray(pixels).save(folder / f"{number:02}.png")
    cells = (f"{number:02}.png,{';'.join(own)}" for number, own in enumerate(lists_of(truths)))
    (folder / "labels.csv").write_text("\n".join(["path,labels", *cells]))
    return lists_of(truths)


@pytest.fixture(scope="module")
def work(tmp_path_factory, _own_cache):
    folder = tmp_path_factory.mktemp("tags")
    write_tagged(folder / "photos", 40, 0)
    truths = write_tagged(folder / "new", 16, 1)
    shotgap.fit(folder / "photos", multi_label=True, encoder="pixels", effort="quick", out=folder / "model")
    return folder, truths


def test_platt_scaling_is_scikit_learns():
    rng = np.random.default_rng(0)
    truth = rng.random(60) < 0.2
    margins = 7 * (rng.normal(size=60) + 2 * truth)
    assert platt_scaling(margins, truth) == pytest.approx(-np.array(_sigmoid_calibration(margins, truth)), abs=1e-3)
    assert platt_scaling(-margins, truth)[0] > 0


def test_probabilities_are_calibrated_and_the_scores_are_scikit_learns():
    (rows, truths), (new, new_truths) = tagged_rows(300, 0, noise=2), tagged_rows(4000, 1, noise=2)
    fitted = shotgap.fit(rows, lists_of(truths), multi_label=True)
    probabilities, model = fitted.model.predict_proba(new), fitted.model
    log_odds = 2.5 * (new[:, :3] - 3 - 1.25) / 4 + np.log(SHARES / (1 - SHARES))  # Bayes's
    assert np.abs(probabilities - expit(log_odds)).mean() < 0.09
    assert probabilities.mean(axis=0) == pytest.approx(SHARES, abs=0.05)

    given = probabilities >= model.thresholds
    assert model.predict(new) == lists_of(given)
    f1 = f1_score(new_truths, given, average="macro")
    assert f1 > f1_score(new_truths, probabilities >= 0.5, average="macro") + 0.02
    scores = shotgap.evaluate((new, lists_of(new_truths)), model=model).multi_label
    assert scores.macro_f1.mean == pytest.approx(f1)
    assert scores.mean_average_precision.mean == pytest.approx(average_precision_score(new_truths, probabilities))
    assert scores.accuracy.mean == pytest.approx(accuracy_score(new_truths, given))
    assert fitted.multi_label.macro_f1.low < f1 < fitted.multi_label.macro_f1.high


def test_labels_that_cannot_be_learned_or_measured_are_named():
    rows, truths = tagged_rows(30, 0)
    labels = [[*own, "leaf", *["once"] * (row == 0)] for row, own in enumerate(lists_of(truths))]
    fitted = shotgap.fit(rows, labels, multi_label=True)
    assert (fitted.classes, fitted.calibrated) == (["blue", "green", "once", "red"], False)
    assert "Left out leaf" in fitted.warnings[0]
    assert "the threshold is a guess for: once" in " ".join(fitted.warnings)
    assert [one.name for one in fitted.multi_label.labels if one.f1 is None] == ["once"]
    with pytest.raises(shotgap.InputError, match="Every image has the same labels"):
        shotgap.fit(rows, [["a", "b"]] * 30, multi_label=True)


@pytest.mark.parametrize("labels", [[["a"], []], [["a"], ["b"]], [["a", "b"], ["b"], []]])
def test_the_fewest_labels_give_a_model(labels):
    rows = np.eye(len(labels), 4)
    assert shotgap.fit(rows, labels, multi_label=True).model.predict(rows) == labels


def test_the_table_of_predictions_reads_back(work, cli, tmp_path):
    folder, truths = work
    cli("predict", folder / "model", folder / "new", "--out", tmp_path / "out.csv", "--sort-into", tmp_path / "sorted")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()))
    sets = [";".join(own) or NO_CLASS for own in truths]
    assert [row["label"] for row in rows] == sets
    assert [[name for name in NAMES if float(row[f"probability_{name}"]) > 0.5] for row in rows] == truths
    assert read(tmp_path / "out.csv", multi_label=True)[0].labels.tolist() == sets
    with pytest.raises(shotgap.InputError, match="multi_label=True"):
        read(tmp_path / "out.csv")
    copies = [(file.name, file.parent.name) for file in (tmp_path / "sorted").rglob("*.png")]
    familiar = [(f"{row:02}.png", own) for row, own in enumerate(truths) if rows[row]["unfamiliar"] == "false"]
    assert {(name, label) for name, own in familiar for label in own or [NO_CLASS]} <= set(copies)
    assert "one label to an image" in cli("predict", folder / "model", folder / "new", "--top", 2).err


def test_the_gallery_shows_a_wrong_label_as_a_mistake(work, tmp_path):
    folder, truths = work
    labels = [[*truths[0], "unknown"], list(set(NAMES) - set(truths[1])), *truths[2:]]
    files = sorted((folder / "new").glob("*.png"))
    scored = shotgap.evaluate((files, labels), model=folder / "model", report=tmp_path / "page.html")
    assert scored.multi_label.accuracy.mean == 15 / 16
    assert "does not know 1 label: unknown" in " ".join(scored.warnings)
    assert "Mistakes <b>1</b>" in (tmp_path / "page.html").read_text()


@pytest.mark.slow
def test_the_onnx_file_gives_the_same_labels(work, tmp_path):
    folder, truths = work
    file = shotgap.load(folder / "model").export(tmp_path / "model.onnx")
    assert shotgap.load(file).predict(folder / "new") == truths
    row = max(range(len(truths)), key=lambda row: len(truths[row]))
    example = [sys.executable, Path(__file__).parents[2] / "examples/run_onnx.py", file, folder / f"new/{row:02}.png"]
    assert subprocess.check_output(example, text=True).strip() == ";".join(truths[row])


def test_an_update_equals_a_fit_on_all_and_keeps_images_with_no_label():
    rows, truths = tagged_rows(60, 0)
    labels = lists_of(truths)
    first = shotgap.fit(rows[:40], labels[:40], multi_label=True)
    updated, whole = shotgap.fit(first, (rows[40:], labels[40:])), shotgap.fit(rows, labels, multi_label=True)
    assert (updated.update.new_images, updated.update.forgotten_images, labels[40:].count([]) > 0) == (20, 0, True)
    assert updated.model.predict_proba(rows) == pytest.approx(whole.model.predict_proba(rows), abs=0.02)
    with_new = shotgap.fit(first, (rows[40:], [["pink"]] * 20))
    assert "old images count as not having pink" in " ".join(with_new.warnings)
    with pytest.raises(shotgap.InputError, match="gives one label to an image"):
        shotgap.fit(shotgap.fit(rows[:4], list("abab")), (rows, labels), multi_label=True)


def test_a_suggested_table_teaches_only_what_was_filled_in(work, tmp_path):
    folder, _ = work
    shotgap.suggest(folder / "new", count=5, model=folder / "model", out=tmp_path / "next.csv")
    text = (tmp_path / "next.csv").read_text(encoding="utf-8-sig")
    (tmp_path / "next.csv").write_text(text.replace("(unlabelled)", "red;blue", 1).replace("(unlabelled)", "", 1))
    assert sorted(read(tmp_path / "next.csv", multi_label=True)[0].labels) == [NO_CLASS, "blue;red"]


def test_a_diagnosis_blames_the_right_label(tmp_path):
    rows, truths = tagged_rows(120, 0, noise=0.4)
    truths[:, 1] = np.random.default_rng(5).permutation(truths[:, 1])
    truths[:5, 0] ^= True
    diagnosis = shotgap.diagnose((rows, lists_of(truths)), multi_label=True, report=tmp_path / "report.html")
    faults = [(one.label, one.kind) for one in diagnosis.causes if one.kind != "few-labels"]
    assert faults == [("green", "chance"), ("blue", "wrong-labels")]
    assert {one.path for one in diagnosis.suspects} == set("01234")
    assert "--multi-label" in diagnosis.next_command
    assert diagnosis.to_dict()["multi_label"]["labels"][0]["name"] == "green"
    assert "blue: 5 labels look wrong" in (tmp_path / "report.html").read_text()


def test_a_label_that_was_seen_once_is_seldom_given():
    (rows, truths), (new, _) = tagged_rows(40, 0), tagged_rows(400, 1)
    labels = lists_of(truths)
    labels[0].append("typo")
    model = shotgap.fit(rows, labels, multi_label=True).model
    assert np.mean(["typo" in own for own in model.predict(new)]) < 0.05


def test_later_tables_are_read_in_the_models_own_labels(tmp_path):
    truths = write_tagged(tmp_path / "photos", 20, 0)
    table = tmp_path / "photos" / "labels.csv"
    cells = (f'{number:02}.png,"{";".join(own).replace("red", "red, dark")}"' for number, own in enumerate(truths))
    table.write_text("\n".join(["path,labels", *cells]))
    model = shotgap.fit(table, multi_label=True, encoder="pixels", effort="quick").model
    assert shotgap.predict(model, tmp_path / "photos", labelled=table, report=tmp_path / "gallery.html").images == 20

    write_tagged(tmp_path / "more", 2, 1)
    for lines in (["path,labels", '00.png,"red, dark"', "01.png,blue"], ["path,blue,green", "00.png,0,0"]):
        (tmp_path / "more" / "labels.csv").write_text("\n".join(lines))
        updated = shotgap.fit(model, tmp_path / "more" / "labels.csv")
        assert (updated.classes, updated.data.images) == (["blue", "green", "red, dark"], 19 + len(lines))


def test_the_counts_of_one_prediction_are_numbers(work):
    counts = shotgap.predict(work[0] / "model", work[0] / "new" / "00.png").to_dict()
    assert (type(counts["images"]), type(counts["unfamiliar"])) == (int, int)
