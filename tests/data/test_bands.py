"""TIFF files of several bands, and the choice among them that a model stores."""

import base64
import io
import json
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image
from samples import picture, read

import shotgap
from shotgap import InputError
from shotgap._utils.messages import collected_warnings, spelling_flags
from shotgap._utils.options.bands import checked_bands
from shotgap.data.images import UnreadableImageError, decode, has_more_pages, upright_size
from shotgap.data.pixel_store import pixels_key
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders.preprocessing import Preprocessing
from shotgap.inference.pictures import Picture

SCENE = np.random.default_rng(0).integers(0, 256, (16, 20, 5), dtype=np.uint8)
PLANES, GREYS = SCENE.transpose(2, 0, 1), {"photometric": "minisblack"}


def tiff(values, **how):
    content = io.BytesIO()
    tifffile.imwrite(content, values, **how)
    return content.getvalue()


@pytest.mark.parametrize(
    ("values", "how", "white"),
    [
        (SCENE, GREYS | {"planarconfig": "contig"}, None),
        (SCENE, GREYS, None),
        (PLANES, GREYS | {"planarconfig": "separate", "compression": "zlib"}, None),
        (PLANES, GREYS | {"metadata": None}, None),
        (SCENE.astype(">u2") * 16, GREYS | {"planarconfig": "contig", "tile": (16, 16), "bigtiff": True}, 4080),
        (PLANES / np.float32(255), GREYS | {"planarconfig": "separate"}, 1),
        (PLANES, {"imagej": True, "metadata": {"axes": "CYX"}}, None),
        (PLANES, {"ome": True, "metadata": {"axes": "CYX"}}, None),
    ],
    ids=["samples", "a page a row", "planar", "pages", "16-bit tiles", "floats", "ImageJ", "OME"],
)
def test_the_chosen_bands_are_shown_however_they_are_stored(values, how, white):
    content, value_range = tiff(values, **how), white and (0, white)
    assert np.array_equal(decode(content, None, value_range, bands=(4, 1, 2)), SCENE[..., [3, 0, 1]])
    assert np.array_equal(decode(content, None, value_range, bands=(5,)), SCENE[..., [4, 4, 4]])
    assert upright_size(content, (5,)) == (20, 16)
    assert not has_more_pages(content, (5,))


def test_a_stack_gives_its_first_plane_upright():
    content = tiff(np.stack([PLANES, 255 - PLANES]), imagej=True, metadata={"axes": "ZCYX"})
    assert np.array_equal(decode(content, bands=(1, 2, 3)), SCENE[..., :3])
    assert has_more_pages(content, (1, 2, 3))
    turned = tiff(SCENE, planarconfig="contig", extratags=[(274, "H", 1, 6)], **GREYS)
    assert np.array_equal(decode(turned, bands=(1, 2, 3)), np.rot90(SCENE[..., :3], -1))
    assert upright_size(turned, (1,)) == (16, 20)


@pytest.mark.parametrize(("kind", "scale"), [(np.float32, 1 / 255), (np.uint16, 16), (np.int16, 16)])
def test_planar_deep_colours_need_no_choice(kind, scale):
    content = tiff(PLANES[:3].astype(kind) * kind(scale), photometric="rgb", planarconfig="separate")
    assert np.array_equal(decode(content, value_range=(0, 255 * scale)), SCENE[..., :3])


@pytest.mark.parametrize(("bands", "photometric"), [(2, "minisblack"), (3, "minisblack"), (5, "rgb")])
def test_no_band_is_left_out_in_silence(bands, photometric):
    content = tiff(PLANES[:bands], photometric=photometric, planarconfig="separate", extrasamples=None)
    with pytest.raises(UnreadableImageError, match=f"{bands} bands.*bands="):
        decode(content)
    with pytest.raises(UnreadableImageError, match="no band 6"):
        decode(content, bands=(6,))


@pytest.mark.parametrize("mark", ["unspecified", "unassalpha"])
def test_the_warning_of_a_fourth_band_names_the_option(mark):
    content = tiff(SCENE[..., :4], photometric="rgb", extrasamples=[mark])
    with spelling_flags(), collected_warnings() as warnings:
        assert np.array_equal(decode(content), SCENE[..., :3])
        assert np.array_equal(decode(content, bands=(4, 1, 2)), SCENE[..., [3, 0, 1]])
    assert len(warnings) == 1 and "--bands 4,1,2" in warnings[0]


def test_a_choice_is_one_band_or_three():
    assert [checked_bands(one) for one in ("4, 1,2", np.array([4, 1, 2]), 3)] == [(4, 1, 2), (4, 1, 2), (3,)]
    for wrong in ("1,2", "0,1,2", "red", "", [1.5], []):
        with pytest.raises(InputError, match="no choice of bands"):
            checked_bands(wrong)


@pytest.fixture
def scenes(tmp_path):
    """Only the last three bands show the class, and `shown` has them as ordinary images."""
    for kind, name in enumerate(["crop", "weed"]):
        for folder in ("all", "shown"):
            (tmp_path / folder / name).mkdir(parents=True)
        for number in range(4):
            values = np.dstack([picture(9, 4 * kind + number)[..., :2], picture(kind, number)])
            (tmp_path / "all" / name / f"{number}.tif").write_bytes(tiff(values, planarconfig="contig", **GREYS))
            Image.fromarray(values[..., [4, 2, 3]]).save(tmp_path / "shown" / name / f"{number}.png")
    return tmp_path


def test_settings_without_bands_keep_their_fingerprint_and_cache_key(scenes):
    plain, (data, _) = ResizeSettings(8), read(scenes / "shown")
    assert "bands" not in json.dumps(Preprocessing(plain).describe()) + repr(plain)
    assert len({pixels_key(data, replace(plain, bands=bands)) for bands in (None, (1,), (2,))}) == 3


def test_pictures_and_features_show_the_chosen_bands(scenes):
    (chosen, _), (shown, _) = read(scenes / "all", bands="5,3,4"), read(scenes / "shown")
    assert Picture.of(chosen, 5, "").jpeg() == Picture.of(shown, 5, "").jpeg() != ""
    for name, folder, bands in (("a", "all", "1,2,3"), ("b", "all", "5,3,4"), ("c", "shown", None)):
        shotgap.embed(scenes / folder, encoder="pixels", bands=bands, out=scenes / f"{name}.npz")
    other, own, expected = (np.load(scenes / f"{name}.npz")["features"] for name in "abc")
    assert np.array_equal(own, expected) and not np.allclose(other, expected)


@pytest.mark.slow
def test_a_model_applies_its_bands_unasked(scenes):
    with spelling_flags(), pytest.raises(InputError, match=r"5 bands.*--bands 5,1,2"):
        shotgap.fit(scenes / "all", encoder="pixels")
    shotgap.fit(scenes / "all", encoder="pixels", bands=(5, 3, 4), out=scenes / "model", thumbnails=True)
    model, file, twin = shotgap.load(scenes / "model"), scenes / "all/weed/0.tif", scenes / "shown/weed/0.png"
    with collected_warnings() as warnings:
        expected = model.predict_proba(twin)
    assert "show those bands already" in warnings[0]
    assert np.array_equal(model.predict_proba(file), expected)
    assert np.array_equal(model.heat_map(file), model.heat_map(twin))
    assert Image.open(io.BytesIO(base64.b64decode(model.exemplars[0].thumbnail))).size == (16, 16)
    scored = shotgap.evaluate(scenes / "all", model=model, include_learned=True)
    assert not scored.confusions and not any("band" in warning for warning in scored.warnings)
    (scenes / "all/weed/9.tif").write_bytes(tiff(SCENE, planarconfig="contig", **GREYS))
    assert shotgap.fit(model, scenes / "all").update.new_images == 9
    shotgap.export(model, out=scenes / "model.onnx")
    assert np.allclose(shotgap.load(scenes / "model.onnx").predict_proba(file), expected, atol=1e-5)


@pytest.mark.slow
def test_the_commands_that_diagnose_suggests_keep_the_bands(scenes):
    diagnosis = shotgap.diagnose(scenes / "all", encoder="pixels", bands=[5, 3, 4], skip_trial=True)
    commands = [one for action in diagnosis.verdict.actions for one in (*action.commands, action.in_browser) if one]
    assert commands and all("--bands 5,3,4" in one for one in commands if "--model" not in one)
