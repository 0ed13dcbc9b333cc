"""An ONNX file in other hands: the example program, and worker processes."""

import pickle
import runpy
import shutil
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
from PIL import Image, ImageCms
from places import ROOT, STORED
from samples import picture, write_classes

import shotgap
from shotgap import InputError
from shotgap.data.dataset import Dataset
from shotgap.data.resizing import PAD_COLOUR, ResizeSettings
from shotgap.data.sources import EncodedImages
from shotgap.inference.exported import feed_of

pytestmark = pytest.mark.slow

PROGRAM = ROOT / "examples" / "run_onnx.py"
EXAMPLE = runpy.run_path(str(PROGRAM))


@pytest.fixture(scope="module")
def made(tmp_path_factory, _own_cache):
    folder = tmp_path_factory.mktemp("elsewhere")
    photos = write_classes(folder / "photos", 4, 6, noise=200)
    shotgap.fit(photos, encoder="pixels", resize="pad", effort="quick", out=folder / "model")
    shotgap.export(folder / "model", out=folder / "model.onnx")
    return folder


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder, colour = tmp_path_factory.mktemp("awkward"), picture(1, 0, size=200)[:149]
    photo, turned = Image.fromarray(colour), Image.Exif()
    turned[0x0112] = 6
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    photo.save(folder / "large.jpg")
    photo.save(folder / "turned.jpg", exif=turned)
    photo.save(folder / "srgb.png", icc_profile=srgb)
    photo.save(folder / "profile.png", icc_profile=swapped)
    photo.convert("L").save(folder / "grey.jpg", icc_profile=srgb)
    photo.convert("CMYK").save(folder / "cmyk.jpg")
    photo.quantize(16).save(folder / "palette.png", transparency=3)
    Image.fromarray(np.dstack([colour, (colour[..., 0] > 128) * np.uint8(255)])).save(folder / "cut-out.png")
    Image.fromarray(colour[..., 0] * np.uint16(16)).save(folder / "twelve-bits.png")
    Image.fromarray(colour[..., 0] * np.uint16(257)).save(folder / "sixteen-bits.tif")
    Image.fromarray(colour[..., 0] / np.float32(255)).save(folder / "floats.tif")
    Image.fromarray(colour[..., 0] / np.float32(0.98 * colour[..., 0].max())).save(folder / "past-one.tif")
    Image.fromarray(np.dstack([np.full_like(colour, 255), colour[..., 0]])).save(folder / "white-drawing.png")
    return sorted(folder.iterdir())


def test_the_example_answers_as_predict_does(made, awkward):
    model = shotgap.load(made / "model")
    for photo, expected in zip(awkward, model.predict_proba(awkward), strict=True):
        np.testing.assert_allclose([*EXAMPLE["classify"](made / "model.onnx", photo).values()], expected, atol=1e-4)
    printed = subprocess.check_output([sys.executable, PROGRAM, made / "model.onnx", awkward[0]], text=True)
    assert printed.split() == model.predict(awkward[0])
    Image.new("RGBA", (8, 8)).save(made / "four-bands.tif")
    with pytest.raises(ValueError, match="a fourth band"):
        EXAMPLE["classify"](made / "model.onnx", made / "four-bands.tif")


@pytest.mark.parametrize(
    "resize_settings",
    [
        ResizeSettings(16),
        ResizeSettings(17, "pad", "bilinear", decoding=2),
        ResizeSettings(16, "crop", crop_from=19, value_range=(100, 3000), decoding=2),
        ResizeSettings(16, "crop", "lanczos", crop_from=19, crop_rounds_down=True),
    ],
)
def test_the_example_follows_every_way_to_resize(awkward, resize_settings):
    rule = asdict(resize_settings) | {"pad_colour": PAD_COLOUR}
    expected = feed_of(Dataset.of(EncodedImages(awkward), "files"), [resize_settings])[0]["pixels"]
    for photo, pixels in zip(awkward, expected, strict=True):
        np.testing.assert_array_equal(EXAMPLE["resized"](EXAMPLE["read"](photo, rule), rule), pixels, photo.name)


def test_a_loaded_file_can_be_pickled_and_knows_if_it_was_replaced(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "here"))
    pickled = pickle.dumps(shotgap.load("model.onnx"))
    monkeypatch.chdir(tmp_path)
    assert pickle.loads(pickled).predict([picture(2, 70), picture(9, 0)], reject_unfamiliar=True)[0] == "kind02"
    shutil.copy(STORED / "format-1" / "model.onnx", tmp_path / "here" / "model.onnx")
    with pytest.raises(InputError, match="replaced since it was loaded"):
        pickle.loads(pickled).predict(picture(2, 70))


FORKING = """
import os, signal, sys
import numpy as np, torch
import shotgap

os.environ["OMP_NUM_THREADS"] = "2"
torch.set_num_threads(2)
frames = np.random.default_rng(0).integers(0, 256, (128, 16, 16, 3), np.uint8)
models = [shotgap.load(name) for name in ("model", "model.onnx", "model.onnx")]
expected = [model.predict(frames) for model in models]
if os.fork() == 0:
    signal.alarm(60)  # so that a hang ends
    in_child = [models[0], models[1], shotgap.load("model")]  # and one that it never uses is freed as it exits
    sys.exit([model.predict(frames) for model in in_child] != expected or torch.get_num_threads() != 2)
print(os.wait()[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not fork safely")
def test_a_forked_child_predicts_and_exits(made):
    done = subprocess.run([sys.executable, "-c", FORKING], cwd=made, capture_output=True, text=True, check=False)
    assert done.stdout.strip() == "0", done.stderr
