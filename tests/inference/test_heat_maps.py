"""Heat maps lie on the evidence, in the photo's own coordinates, from a model and from its ONNX file."""

import runpy

import numpy as np
import pytest
from PIL import Image
from places import ROOT
from plates import place_of, plate, plates, write_plates
from samples import read

import shotgap
from shotgap import InputError
from shotgap.data.resizing import ResizeSettings
from shotgap.inference.exported import feed_of
from shotgap.inference.heat_maps import HeatMap

WIDE = {"size": (160, 96)}


def hottest(heat):
    return np.array(np.unravel_index(heat.argmax(), heat.shape))[::-1]


@pytest.fixture(scope="module")
def detector(patch_encoder):
    return shotgap.fit(plates(["good"], range(8), **WIDE), encoder=patch_encoder, tiles=16).model


@pytest.mark.parametrize("region", [None, (30, 10, 150, 100)])
@pytest.mark.parametrize(("resize", "crop_from"), [("squash", None), ("pad", None), ("crop", 72)])
def test_a_map_goes_back_to_where_its_pixels_came_from(resize, crop_from, region):
    image, settings = Image.new("RGB", (200, 120)), ResizeSettings(64, resize, crop_from=crop_from, region=region)
    image.paste("white", (118, 38, 123, 43))
    grid = settings.apply(image)[..., 0].astype(np.float32)
    heat = HeatMap(np.where(grid == 128, 0, grid), settings).values(image.size)
    assert heat.shape == (120, 200) and np.abs(hottest(heat) - (120, 40)).max() <= 2


def test_a_detectors_hottest_point_is_the_speck(detector):
    for number in range(5):
        heat = detector.heat_map(plate("ink", number, **WIDE))
        assert heat.shape == (96, 160) and np.abs(hottest(heat) - place_of("ink", number, **WIDE) - 1).max() <= 4


def test_a_map_is_of_the_upright_photo_in_any_form(detector, tmp_path):
    image, exif = plate("rust", 0, speck=6, **WIDE), Image.Exif()
    exif[274] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.jpg", exif=exif, quality=95)
    expected = detector.heat_map(image)
    np.testing.assert_allclose(
        detector.heat_map(np.asarray(image)[..., ::-1], channel_order="bgr"), expected, atol=1e-4
    )
    assert np.abs(hottest(detector.heat_map(tmp_path / "turned.jpg")) - hottest(expected)).max() <= 4
    with pytest.raises(InputError, match="takes one image"):
        detector.heat_map([image, image])


@pytest.mark.parametrize("shows_layers", [True, False])
def test_an_ordinary_classifier_points_at_its_evidence(shows_layers, patch_encoder):
    """By its patches, or else by occlusion."""
    options = {"encoder": patch_encoder, "tiles": 0} if shows_layers else {"encoder": "pixels", "image_size": 8}
    place = {"speck": 40, "place": (80, 10)}
    model = shotgap.fit(plates(["rust", "ink"], range(8), **place), effort="quick", **options).model
    for kind in ("rust", "ink"):
        assert np.abs(hottest(model.heat_map(plate(kind, 20, **place))) - (100, 30)).max() <= 22


def test_predict_draws_each_map_beside_its_photos_name(detector, tmp_path):
    new = write_plates(tmp_path / "new", ["good", "ink"], [30], **WIDE)
    (new / "broken.png").write_text("no image")
    for _ in range(2):
        result = shotgap.predict(detector, new, heat_maps=tmp_path / "maps", report=tmp_path / "gallery.html")
    files = [tmp_path / "maps" / kind / "30.png" for kind in ("good", "ink")]
    assert sorted((tmp_path / "maps").rglob("*.png")) == files
    assert [row.heat_map for row in result.predictions] == [None, *map(str, files)]
    changes = [
        np.abs(np.asarray(Image.open(file), int) - Image.open(new / file.parent.name / file.name)).sum(axis=2)
        for file in files
    ]
    left, top = place_of("ink", 30, **WIDE)
    assert changes[1][top + 1, left + 1] > 200 and (changes[0] > 30).mean() < 0.02
    assert (tmp_path / "gallery.html").read_text().count('alt="its heat map"') == 2
    shotgap.predict(detector, list(new.glob("*/*.png")), heat_maps=tmp_path / "listed", out=tmp_path / "table.csv")
    cells = sorted(line.rpartition(",")[2] for line in (tmp_path / "table.csv").read_text().splitlines())
    assert cells == ["heat_map", "listed/good/30.png", "listed/ink/30.png"]
    assert shotgap.fit(tmp_path / "table.csv", encoder="pixels").classes == ["anomaly", "good"]
    with pytest.raises(InputError, match="would be read as new photos"):
        shotgap.predict(detector, new, heat_maps=new / "maps")


def test_the_report_shows_where_the_model_looks(patch_encoder, tmp_path):
    shotgap.diagnose(
        plates(["good", "ink"], range(8)), encoder=patch_encoder, skip_trial=True, report=tmp_path / "r.html"
    )
    section = (tmp_path / "r.html").read_text().partition("Where the model looks")[2].partition("<h2>")[0]
    assert section.count("<img") == 12


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kinds", "options"),
    [
        (["good"], {"tiles": 16, "region": (8, 8, 140, 80)}),
        (["good", "ink", "rust", "mould"], {"recall": {"ink": 0.8}}),
        (["ink", "rust"], {"tiles": 0}),
    ],
)
def test_an_onnx_file_gives_the_models_own_answers(kinds, options, patch_encoder, tmp_path):
    model = shotgap.fit(plates(kinds, range(8), **WIDE), encoder=patch_encoder, **options).model
    file = shotgap.export(model, out=tmp_path / "model.onnx", all_outputs=True).path
    exported, new = shotgap.load(file), plates(["good", "ink", "mould"], range(30, 34), **WIDE)[0]
    for own, other in zip(*(shotgap.predict(one, new).predictions for one in (model, exported)), strict=True):
        assert (own.label, own.unfamiliar) == (other.label, other.unfamiliar)
        assert own.anomaly_score == pytest.approx(other.anomaly_score, abs=1e-3)
    np.testing.assert_allclose(exported.heat_map(new[5]), model.heat_map(new[5]), atol=1e-3, rtol=1e-3)

    flags = exported.run(feed_of(read((new, ["any"] * 12))[0], exported.description.resize_by_input)[0])["unfamiliar"]
    assert flags.tolist() == [row.unfamiliar for row in shotgap.predict(model, new).predictions]
    new[5].save(tmp_path / "photo.png")
    by_class = runpy.run_path(ROOT / "examples" / "run_onnx.py")["classify"](file, tmp_path / "photo.png")
    np.testing.assert_allclose(list(by_class.values()), model.predict_proba(new[5])[0], atol=1e-3)
