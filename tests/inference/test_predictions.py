"""The `unfamiliar` flag, sorted folders and galleries."""

import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from disk import before_each_change, left_by_kills
from PIL import Image
from places import STORED
from samples import AWKWARD_NAMES, clusters, picture, read, with_nuisance, write_classes, write_image
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

import shotgap
from shotgap import InputError
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureSet
from shotgap.inference.sorter import class_folders
from shotgap.model import mahalanobis
from shotgap.model.ood import NearestExemplarDetector
from shotgap.report import gallery

OLD_MODEL = STORED / "format-1" / "model"


@pytest.mark.parametrize("width", [6, 90])
def test_the_distance_is_mahalanobiss(width):
    features, labels = clusters([20] * 3, width)
    targets, new = np.unique(labels, return_inverse=True)[1], clusters([5], width, seed=1)[0]
    means = np.stack([features[targets == kind].mean(axis=0) for kind in range(3)])
    scatter = np.cov((features - means[targets]).T.astype(float))
    floor = mahalanobis._SHRINKAGE * np.trace(scatter)
    expected = cdist(new, means, "mahalanobis", VI=floor * np.linalg.inv(scatter + floor * np.eye(width))).min(axis=1)
    space = mahalanobis.Whitening.of([torch.from_numpy(features)], torch.from_numpy(targets))
    ours = space.distances_to_nearest(torch.from_numpy(new))[0][:, 0] / space.scales[0]
    np.testing.assert_allclose(ours, expected, rtol=1e-3)


def test_unfamiliar_sees_through_what_varies_within_every_class():
    features, labels = with_nuisance(8, 60)
    known = (np.arange(480) < 300) & (np.arange(480) % 3 == 0)
    model = shotgap.fit(features[known], labels[known]).model
    ours, nearest = (
        roc_auc_score(
            np.flatnonzero(~known) >= 300, [row.distance for row in shotgap.predict(one, features[~known]).predictions]
        )
        for one in (model, replace(model, detector=NearestExemplarDetector(model.reference.features.float(), 0.0)))
    )
    assert ours > 0.99 > 0.95 > nearest


def test_the_rate_of_false_alarms_is_the_one_asked_for():
    features, labels = clusters([700] * 4, noise=1.0)
    known = np.arange(2800) % 700 < 150
    model = shotgap.fit(features[known], labels[known], learner="pn").model
    for asked, expected in ((None, 0.025), (0.1, 0.1), (0.3, 0.3)):
        result = shotgap.predict(model, features[~known], false_alarms=asked, reject_unfamiliar=True)
        assert result.unfamiliar / 2200 == pytest.approx(expected, abs=0.012 + 0.12 * expected)
        assert [row.label is None for row in result.predictions] == [row.unfamiliar for row in result.predictions]
        assert (result.rejected, result.abstained) == (result.unfamiliar, 0)
        scored = shotgap.evaluate((features, labels), model=model, false_alarms=asked)
        assert scored.unfamiliar["known_classes"] == result.unfamiliar / 2200
    assert (
        "lowest false-positive rate is about 0.0017" in shotgap.predict(model, features, false_alarms=1e-4).warnings[0]
    )
    with pytest.raises(InputError, match="false_alarms=5 is out of range"):
        shotgap.predict(model, features, false_alarms=5)
    with pytest.raises(InputError, match="one fixed threshold"):
        shotgap.predict(OLD_MODEL, picture(0, 0), false_alarms=0.1)


@pytest.fixture(scope="module")
def made(tmp_path_factory, _own_cache):
    """A model with thumbnails, and new photos: of its six classes, of a seventh, and a broken file."""
    folder = tmp_path_factory.mktemp("using")
    photos = write_classes(folder / "photos", AWKWARD_NAMES, 8)
    shotgap.fit(photos, encoder="pixels", effort="quick", thumbnails=True, out=folder / "model")
    shutil.rmtree(folder / "photos")
    write_classes(folder / "new", [*AWKWARD_NAMES, "other"], 2, first=50, noise=20)
    (folder / "new" / "broken.png").write_text("x")
    return folder


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_sorting_copies_each_photo_once_and_overwrites_nothing(made, tmp_path, cli):
    mine, new = write_image(tmp_path / "sorted" / "_under" / "050.png", 9).read_bytes(), files_in(made / "new")
    outcome = cli("predict", made / "model", made / "new", "--sort-into", tmp_path / "sorted")
    assert "Copied 14 photos" in outcome.err and len(outcome.out.splitlines()) == 16
    copies = files_in(tmp_path / "sorted")
    assert (copies["_under/050.png"], copies["_under/050 (2).png"]) == (mine, new["_under/050.png"])
    assert (copies["猫 ねこ/051.png"], copies["_unfamiliar/050.png"]) == (new["猫 ねこ/051.png"], new["other/050.png"])
    assert len(copies) == 15 and files_in(made / "new") == new

    again = shotgap.predict(made / "model", made / "new", sort_into=tmp_path / "sorted").sorted
    assert (again.already_there, again.sure, files_in(tmp_path / "sorted")) == (14, 0, copies)
    doubted = shotgap.predict(made / "model", made / "new" / "_under", sort_into=tmp_path / "d", min_confidence=1)
    assert (doubted.sorted.doubtful, set(files_in(tmp_path / "d"))) == (
        2,
        {f"_doubtful/_under/05{n}.png" for n in "01"},
    )


def test_sorting_takes_archives_and_pixels_and_refuses_what_it_cannot_do(made, tmp_path):
    with zipfile.ZipFile(tmp_path / "new.zip", "w") as archive:
        archive.write(made / "new" / "_under" / "050.png", "a.png")
    for inputs in (tmp_path / "new.zip", [picture(3, 60, noise=20)]):
        shotgap.predict(made / "model", inputs, sort_into=tmp_path / "sorted")
    assert set(files_in(tmp_path / "sorted")) == {"_under/a.png", "_under/0.png"}
    assert (np.asarray(Image.open(tmp_path / "sorted" / "_under" / "0.png")) == picture(3, 60, noise=20)).all()
    with pytest.raises(InputError, match="would be read as new photos"):
        shotgap.predict(made / "model", made / "new", sort_into=made / "new" / "sorted")
    with pytest.raises(InputError, match="these are features"):
        shotgap.predict(shotgap.fit(clusters([3, 3])), clusters([3])[0], sort_into=tmp_path / "features")


@pytest.mark.parametrize("has_links", [True, False])
def test_sorting_survives_a_kill_or_a_second_run_at_any_moment(made, tmp_path, monkeypatch, has_links):
    model, photos = shotgap.load(made / "model"), made / "new" / "_under"
    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", mock.Mock(side_effect=PermissionError))

    def sorted_into(folder):
        shotgap.predict(model, photos, sort_into=folder)
        return {name: content for name, content in files_in(folder).items() if not Path(name).name.startswith(".")}

    expected = {f"_under/{name}": content for name, content in files_in(photos).items()}
    killed = left_by_kills(tmp_path / "sorted", lambda: sorted_into(tmp_path / "sorted"))
    assert killed and all(sorted_into(folder) == expected for folder in killed)
    with before_each_change(tmp_path / "both", lambda event, *_: event == "open" and sorted_into(tmp_path / "both")):
        sorted_into(tmp_path / "both")
    assert files_in(tmp_path / "both") == expected


def test_fit_finds_the_photos_of_a_table_of_predictions_wherever_it_lies(made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(Path("new"), AWKWARD_NAMES[:2], 2, first=60)
    shotgap.predict(made / "model", "new", out="out/labels.csv")
    assert Path("out/labels.csv").read_text(encoding="utf-8").splitlines()[1].startswith("../new/")
    monkeypatch.chdir(made)
    assert len(read(tmp_path / "out" / "labels.csv")[0]) == 4


def test_a_name_of_many_bytes_has_room_for_its_number(made, tmp_path):
    for number in "01":
        (tmp_path / number).mkdir()
        shutil.copy(made / "new" / "_under" / f"05{number}.png", tmp_path / number / f"{'猫' * 83}.png")
    assert (
        shotgap.predict(made / "model", [tmp_path / "0", tmp_path / "1"], sort_into=tmp_path / "out").sorted.sure == 2
    )


def test_every_class_has_a_folder_of_its_own_inside_the_destination():
    names = [
        "../up",
        "/root",
        "..",
        "a",
        "A",
        "a:b",
        "a_b",
        "fruit/apple",
        "_doubtful",
        "_doubtful/a",
        "NUL",
        "é" * 300,
    ]
    folders = class_folders(names)
    assert len({str(folder).casefold() for folder in folders.values()}) == len(names)
    assert folders["fruit/apple"].parts == ("fruit", "apple")
    for folder in folders.values():
        assert not folder.is_absolute() and folder.parts[0] not in ("_doubtful", "NUL")
        assert all(part[0] != "." and ":" not in part and len(part.encode()) < 255 for part in folder.parts)


def test_a_gallery_keeps_the_most_doubtful_and_replaces_only_a_gallery(tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_SHOWN", 3)
    features, labels = clusters([100] * 2, noise=3)
    model, page = shotgap.fit(features[::2], labels[::2]).model, tmp_path / "page.html"
    page.write_text("<p>mine")
    with pytest.raises(InputError, match="shotgap did not write it"):
        shotgap.predict(model, features, report=page)
    page.unlink()
    for _ in range(2):
        rows = shotgap.predict(model, features, report=page).predictions
    least_sure = sorted((row for row in rows if not row.unfamiliar), key=lambda row: row.confidence)
    assert re.findall(r'"path quiet">(\d+)<', page.read_text())[:3] == [row.path for row in least_sure[:3]]
    assert "These are the first 3 of" in page.read_text()


def test_each_card_has_a_runner_up_and_the_nearest_photo_of_the_predicted_class(tmp_path):
    features, labels = clusters([60] * 6, noise=3)
    model, page = shotgap.fit(features[::6], labels[::6]).model, tmp_path / "page.html"
    assert shotgap.predict(model, features, report=page).predictions[0].runners_up == []
    for card in page.read_text().split("<article>")[1:]:
        guess, runner_up = re.search(r'"guess">(\w+).*Or (\w+)', card, re.DOTALL).groups()
        assert runner_up != guess in re.findall(r"<figcaption>(\w+)", card)

    asked = FeatureSet.of({OUTPUT_KEY: torch.from_numpy(features)})
    vectors = model.detector.comparable(asked.output).numpy()
    order, logits = cdist(vectors, vectors[::6], "cosine").argsort(axis=1), model.logits(asked)
    is_predicted = np.unique(labels[::6], return_inverse=True)[1][order] == logits.argmax(dim=1, keepdim=True).numpy()
    third = np.maximum(2, is_predicted.argmax(axis=1))
    assert (third > 2).any()
    expected = np.column_stack([order[:, :2], order[np.arange(len(order)), third]])
    assert (model.nearest(asked, logits).numpy() == expected).mean() > 0.99  # the model's own are in half precision


def test_a_gallerys_mistakes_are_those_that_the_accuracy_counts(tmp_path):
    features, labels = clusters([20] * 2, noise=0.3)
    model, given = shotgap.fit(features[::2], labels[::2]).model, labels[1::2].tolist()
    given[:4] = [given[-1], "other", "other", "other"]
    shotgap.evaluate((features[1::2], given), model=model, report=tmp_path / "page.html")
    sizes = dict(re.findall(r'href="#(\w+)">\w+ <b>(\d+)', (tmp_path / "page.html").read_text()))
    assert (sizes["wrong"], sizes["missed"]) == ("1", "3")


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1200])
def test_the_gallery_in_a_browser(made, tmp_path, browser, width):
    labelled = shutil.copytree(made / "new", tmp_path / "new", ignore=shutil.ignore_patterns("broken.png"))
    (labelled / AWKWARD_NAMES[0] / "050.png").rename(labelled / AWKWARD_NAMES[1] / "mislabelled.png")
    shotgap.evaluate(labelled, model=made / "model", report=tmp_path / "page.html")
    metrics = {"width": width, "height": 740, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get((tmp_path / "page.html").as_uri())

    def each(selector, value):
        return browser.execute_script(f"return [...document.querySelectorAll('{selector}')].map(one => {value})")

    assert each("html", "one.scrollWidth")[0] <= width
    assert browser.title.startswith("shotgap: ")
    assert each("section", "one.id") == ["wrong", "unfamiliar", "sure"]
    assert each("#wrong strong", "one.textContent") == AWKWARD_NAMES[:2]
    assert each("#wrong figcaption", "one.textContent") == [AWKWARD_NAMES[0]] * 3
    assert set(each("#sure .guess", "one.textContent")) == set(AWKWARD_NAMES)
    assert each("img", "one.naturalWidth") == [16] * 14
    assert each(".known", "getComputedStyle(one).backgroundImage.slice(0, 20)") == ['url("data:image/jpeg'] * 42
