"""The examples for OpenCV 4 and for a browser give `predict`'s answers."""

import re
import runpy
import shutil
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import cv2
import numpy as np
import pytest
from PIL import Image
from places import ROOT
from samples import picture, write_image
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

import shotgap

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    for number in range(18):
        write_image(folder / f"kind0{number % 3}" / f"{number}.png", number % 3, number, size=96, noise=200)
    return folder


@pytest.fixture(scope="module")
def frames():
    return [picture(number % 3, 50 + number, size=152, noise=200)[:106] for number in range(6)]


@pytest.fixture(scope="module")
def video(frames, tmp_path_factory):
    file = tmp_path_factory.mktemp("video") / "video.avi"
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter_fourcc(*"FFV1"), 5, frames[0].shape[1::-1])  # lossless
    for frame in frames:
        writer.write(frame[..., ::-1])
    writer.release()
    return file


@pytest.mark.parametrize("kind", ["transformer", "detector in tiles"])
def test_opencv_4_labels_the_frames_of_a_video(kind, labelled, patch_encoder, frames, video, tmp_path, monkeypatch):
    assert cv2.__version__.startswith("4.")
    if kind == "transformer":
        model = shotgap.fit(labelled, encoder=patch_encoder, tiles=0).model
    else:
        model = shotgap.fit(labelled / "kind00", encoder=patch_encoder, normal="good", tiles=4).model
    file = shotgap.export(model, out=tmp_path / "model.onnx", opencv=True, all_outputs=True).path
    monkeypatch.syspath_prepend(EXAMPLES)
    example = runpy.run_path(str(EXAMPLES / "run_opencv.py"))
    probabilities, _ = zip(*example["answers"](file, video), strict=True)
    np.testing.assert_allclose(probabilities, model.predict_proba(frames), atol=1e-3)
    expected = shotgap.predict(model, frames).predictions
    printed = subprocess.check_output([sys.executable, EXAMPLES / "run_opencv.py", file, video], text=True)
    assert printed.split() == [one.label for one in expected]

    # A wrong shape there gives wrong numbers, and no error.
    network = cv2.dnn.readNetFromONNX(file)
    network.setInput(model.resize_settings.apply(Image.fromarray(frames[0]))[None])
    assert network.forward("distance").item() == pytest.approx(expected[0].distance, abs=1e-3)
    own = shotgap.predict(file, frames, report=tmp_path / "gallery.html").predictions
    assert [(one.label, one.unfamiliar) for one in own] == [(one.label, one.unfamiliar) for one in expected]


def test_opencv_refuses_int8(tmp_path):
    with pytest.raises(shotgap.InputError, match="OpenCV 4 runs no int8"):
        shotgap.export("model", out=tmp_path / "model.onnx", opencv=True, int8=True)


@pytest.fixture(scope="module")
def example_page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    for name in ("index.html", "classifier.js"):
        shutil.copy(EXAMPLES / "browser" / name, folder)
    words = ["install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--fetch-retries=0", "onnxruntime-web"]
    if not (npm := shutil.which("npm")) or subprocess.run([npm, *words], capture_output=True, check=False).returncode:
        pytest.skip("needs npm, and onnxruntime-web from its registry")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.parametrize("options", [{"resize": "crop"}, {"resize": "pad"}, {"region": "9,3,80,60"}])
def test_a_browser_labels_photos(options, labelled, frames, browser, example_page, tmp_path):
    model = shotgap.fit(labelled, encoder="pixels", image_size=24, effort="quick", **options).model
    photos, turned = (
        [tmp_path / f"{number}.{'png' if number else 'jpg'}" for number in range(len(frames))],
        Image.Exif(),
    )
    turned[0x0112] = 6
    Image.fromarray(np.rot90(picture(1, 70, size=96))).save(photos[0], exif=turned, quality=95)
    for frame, photo in zip(frames[1:], photos[1:], strict=True):
        Image.fromarray(frame).save(photo)
    browser.get(example_page)
    browser.find_element(By.ID, "model").send_keys(str(model.export(tmp_path / "model.onnx")))
    WebDriverWait(browser, 60, 0.05).until(lambda _: browser.find_element(By.ID, "photos").is_enabled())
    browser.find_element(By.ID, "photos").send_keys("\n".join(map(str, photos)))
    WebDriverWait(browser, 60, 0.05).until(lambda _: len(browser.find_elements(By.TAG_NAME, "li")) == len(photos))
    shown = re.findall(r": (\w+) \(([\d.]+)%", browser.find_element(By.ID, "answers").text)
    expected = shotgap.predict(model, photos).predictions
    assert [label for label, _ in shown] == [one.label for one in expected]
    assert [float(own) for _, own in shown[1:]] == pytest.approx(
        [100 * one.confidence for one in expected[1:]], abs=0.2
    )
