import csv
import json
import shutil
import tracemalloc

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from samples import QUICK, clusters, picture, write_classes, write_image
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.estimator_checks import check_estimator

import shotgap
from shotgap import InputError


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_two_classes_with_one_image_each(tmp_path, cli):
    write_classes(tmp_path / "photos", ["=cat", "dog"], 1)
    fitted = cli("fit", tmp_path / "photos", "--encoder", "pixels", "--out", tmp_path / "model", "--json").json
    assert (fitted["accuracy"], fitted["calibrated"]) == (None, False)
    shutil.move(tmp_path / "model", tmp_path / "moved")
    write_classes(tmp_path / "new", ["a", "b"], 1, first=5)
    (tmp_path / "new" / "a" / "broken.jpg").write_text("x")

    outcome = cli("predict", tmp_path / "moved", tmp_path / "new")
    header, *rows = csv.reader(outcome.out.splitlines())
    assert header == ["path", "label", "confidence", "unfamiliar"]
    assert [(row[0].removeprefix(str(tmp_path)), row[1], row[3]) for row in rows] == [
        ("/new/a/005.png", "'=cat", "false"),
        ("/new/a/broken.jpg", "", "unreadable"),
        ("/new/b/005.png", "dog", "false"),
    ]
    assert "uncalibrated" in outcome.err


@pytest.mark.slow
def test_a_thousand_classes():
    features, labels = clusters([4] * 1000, width=48, noise=0.4)
    new = np.arange(4000) % 4 == 0
    predictions = shotgap.predict(shotgap.fit((features[~new], labels[~new])), features[new]).predictions
    assert np.mean([row.label for row in predictions] == labels[new]) > 0.99


@pytest.mark.parametrize("learner", ["pn", "rr", "lda", "auto"])
def test_cross_validation_foretells_accuracy_and_confidence_is_calibrated(learner):
    features, labels = clusters([540] * 8, noise=2.2)
    known = np.arange(len(labels)) % 540 < 40
    fitted = shotgap.fit((features[known], labels[known]), learner=learner)
    predictions = shotgap.predict(fitted, features[~known]).predictions
    accuracy = balanced_accuracy_score(labels[~known], [row.label for row in predictions])
    assert fitted.accuracy.low < accuracy < fitted.accuracy.high < 0.9
    assert np.mean([row.confidence for row in predictions]) == pytest.approx(accuracy, abs=0.06)

    scored = shotgap.evaluate((features, labels), model=fitted)  # which leaves out what the model was fitted on
    assert (scored.data.images, scored.results[0].accuracy.mean) == (4000, pytest.approx(accuracy))
    (strict,) = (row for row in scored.abstention if row.min_confidence == 0.8)
    assert shotgap.predict(fitted, features[~known], min_confidence=0.8).abstained == round(
        4000 * (1 - strict.answered)
    )
    assert strict.accuracy > 0.8


def test_unfamiliar_flags_other_classes_and_few_known_images():
    features, labels = clusters([100] * 8, width=32, noise=0.5)
    known = (np.arange(800) < 500) & (np.arange(800) % 2 == 0)
    flagged = shotgap.evaluate((features, labels), model=shotgap.fit((features[known], labels[known]))).unfamiliar
    assert flagged["known_classes"] < 0.06
    assert flagged["other_classes"] > 0.95


def test_a_prediction_never_depends_on_its_batch_mates(photos, run):
    fitted, images = shotgap.fit(photos, encoder=run), [picture(kind, 50, noise=90) for kind in range(6)]
    for image, together in zip(images, shotgap.predict(fitted, images, top=3).predictions, strict=True):
        (alone,) = shotgap.predict(fitted, [image], top=3).predictions
        assert (alone.label, alone.confidence) == (together.label, pytest.approx(together.confidence, abs=1e-5))
        assert len(alone.runners_up) == 2


@pytest.mark.slow
def test_predict_streams(tmp_path):
    fitted = shotgap.fit(write_classes(tmp_path / "photos", 2, 2), encoder="pixels")
    content, peaks = write_image(tmp_path / "one.png").read_bytes(), []
    for folders in (range(2), range(2, 6)):
        for folder in folders:
            (tmp_path / "new" / str(folder)).mkdir(parents=True)
            for number in range(550):
                (tmp_path / "new" / str(folder) / f"{number}.png").write_bytes(content)
        tracemalloc.start()
        shotgap.predict(fitted, tmp_path / "new", out=tmp_path / "out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(rows_of(tmp_path / "out.csv")) == 3300
    assert peaks[1] < 1.25 * peaks[0]


def test_transductive_predictions_are_better_and_marked(tmp_path):
    features, labels = clusters([60] * 5, noise=1.0)
    known = np.arange(300) % 60 == 0
    fitted, right = shotgap.fit((features[known], labels[known])), []
    for transductive in (False, True):
        shotgap.predict(fitted, features[~known], out=tmp_path / "out.csv", transductive=transductive)
        rows = rows_of(tmp_path / "out.csv")
        assert ("transductive" in rows[0]) == transductive
        right.append(np.mean([row["label"] for row in rows] == labels[~known]))
    assert right[1] > right[0] + 0.05
    plain, longer = (shotgap.predict(fitted, size * features[~known], transductive=True) for size in (1, 8))
    assert plain.predictions == longer.predictions


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["backbone", "adapter with mirror"])
def test_onnxruntime_agrees_with_predict(photos, run, tmp_path, kind):
    encoder = (
        run
        if kind == "backbone"
        else shotgap.train(photos, encoder=run, mirror=True, out=tmp_path / "run", config=QUICK)
    )
    fitted = shotgap.fit(photos, encoder=encoder, out=tmp_path / "model")
    shotgap.export(tmp_path / "model", out=tmp_path / "out" / "model.onnx")
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["model.onnx"]
    assert b"site-packages" not in (tmp_path / "out" / "model.onnx").read_bytes()

    session = onnxruntime.InferenceSession(tmp_path / "out" / "model.onnx")
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    images = [Image.fromarray(picture(kind, 60, size=40, noise=150)) for kind in range(7)]
    rule = metadata["resize"]
    assert (rule["resize"], rule["interpolation"]) == ("squash", "bicubic")
    pixels = np.stack([image.resize((rule["size"],) * 2, Image.Resampling.BICUBIC) for image in images])
    for count in (1, 7):
        (probabilities,) = session.run(None, {"pixels": pixels[:count]})
        for row, prediction in zip(
            probabilities, shotgap.predict(fitted, images[:count], top=20).predictions, strict=True
        ):
            assert metadata["classes"][row.argmax()] == prediction.label
            expected = {guess.label: guess.confidence for guess in [prediction, *prediction.runners_up]}
            assert dict(zip(metadata["classes"], row.tolist(), strict=True)) == pytest.approx(expected, abs=1e-4)


def test_a_model_is_not_replaced_unasked(tmp_path):
    shotgap.fit(clusters([3, 3]), out=tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="overwrite=True"):
        shotgap.fit(clusters([3, 3, 3]), out=tmp_path)
    shotgap.fit(clusters([3, 3, 3]), out=tmp_path, overwrite=True)
    assert len(shotgap.load(tmp_path).classes) == 3
    assert (tmp_path / "notes.txt").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_estimator_passes_scikit_learns_checks():
    assert {check["status"] for check in check_estimator(shotgap.FewShotClassifier())} <= {"passed", "skipped"}


def test_suggestions_cover_the_classes_and_go_straight_to_fit(tmp_path, cli):
    write_classes(tmp_path / "pool", 6, 8)
    table, options = tmp_path / "work" / "first.csv", ["--encoder", "pixels"]
    cli("suggest", tmp_path / "pool", "--count", 6, "--out", table, *options)
    rows = rows_of(table)
    assert len({row["path"].split("/")[-2] for row in rows}) == 6
    assert {row["label"] for row in rows} == {""}
    table.write_text("path,label\n" + "".join(f"{row['path']},{row['path'].split('/')[-2]}\n" for row in rows))
    assert cli("fit", table, "--out", tmp_path / "model", "--json", *options).json["data"]["classes"] == 6
    assert "has changed since" in cli("suggest", tmp_path / "pool", "--count", 6, "--out", table, *options).err

    done = {str((table.parent / row["path"]).resolve()) for row in rows}
    for extra in (["--exclude", table, *options], ["--exclude", table, "--random"], ["--model", tmp_path / "model"]):
        paths = cli("suggest", tmp_path / "pool", "--count", 99, "--json", *extra).json["paths"]
        assert len(set(paths) - done) == len(paths) == 42


def test_suggestions_for_a_feature_file_name_its_rows(tmp_path):
    features, labels = clusters([30] * 4, noise=0.3)
    np.savez(tmp_path / "pool.npz", features=features)
    rows = shotgap.suggest(tmp_path / "pool.npz", count=4).paths
    (tmp_path / "labels.csv").write_text("path,label\n" + "".join(f"{row},{labels[int(row)]}\n" for row in rows))
    fitted = shotgap.fit([tmp_path / "pool.npz", tmp_path / "labels.csv"])
    assert [row.label for row in shotgap.predict(fitted, tmp_path / "pool.npz").predictions] == labels.tolist()
    assert not set(rows) & set(shotgap.suggest(tmp_path / "pool.npz", count=116, exclude=tmp_path / "labels.csv").paths)


def test_a_model_steers_suggestions_to_what_it_has_not_seen():
    features, labels = clusters([50] * 4, noise=0.3)
    known = (np.arange(200) < 150) & (np.arange(200) % 5 == 0)
    picked = shotgap.suggest(features, count=4, model=shotgap.fit((features[known], labels[known]))).paths
    assert sum(int(row) >= 150 for row in picked) >= 3
