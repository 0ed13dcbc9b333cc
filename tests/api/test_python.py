"""What only Python callers have: data in memory, their own network, and plug-ins."""

import io
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from places import ROOT
from samples import QUICK, clusters, picture, with_nuisance
from scipy.special import softmax
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import normalize
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

import shotgap
from shotgap import InputError


@pytest.fixture
def plugins(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    yield
    sys.modules.pop("plugins", None)


@pytest.mark.slow
def test_every_form_of_the_same_images_gives_the_same_features(photos):
    expected = shotgap.embed(photos, encoder="pixels")
    pixels = np.stack([Image.open(path) for path in expected.paths])
    forms = [
        (pixels, expected.labels),
        (torch.tensor(pixels).permute(0, 3, 1, 2) / 255, expected.labels.tolist()),
        (list(expected.paths), expected.labels),
        ImageFolder(photos),
        ImageFolder(photos, ToTensor()),
    ]
    for form in forms:
        found = shotgap.embed(form, encoder="pixels")
        np.testing.assert_array_equal(found.features, expected.features)
        np.testing.assert_array_equal(found.labels, expected.labels)


def test_a_dataset_of_features():
    features, labels = clusters([8] * 3)
    dataset = torch.utils.data.TensorDataset(torch.tensor(features), torch.arange(24) // 8)
    assert shotgap.evaluate(dataset, episodes=20).results == shotgap.evaluate((features, labels), episodes=20).results


def network():
    return torch.nn.Sequential(torch.nn.Conv2d(3, 8, 4, stride=4), torch.nn.Flatten())


@pytest.mark.slow
def test_the_users_own_network(photos, tmp_path):
    own = network()
    before = own[0].weight.clone()
    image = ToTensor()(Image.open(photos / "kind00" / "000.png"))[None]
    np.testing.assert_allclose(shotgap.embed(image, encoder=own).features, own(image).detach(), atol=1e-6)

    run = shotgap.train(photos, encoder=own, finetune=True, out=tmp_path / "run", config=QUICK)
    assert shotgap.embed(image, encoder=run).width == 128  # the result still has the code that the folder lacks
    assert torch.equal(own[0].weight, before)
    assert own.training
    fitted = shotgap.fit(photos, encoder=shotgap.load(tmp_path / "run", module=network()), out=tmp_path / "model")
    with pytest.raises(InputError, match="module=Sequential"):
        shotgap.predict(tmp_path / "model", image)
    assert (
        shotgap.predict(shotgap.load(tmp_path / "model", module=network()), image).predictions
        == shotgap.predict(fitted, image).predictions
    )


def test_the_example_learner(plugins, tmp_path):
    features, labels = clusters([10] * 4, noise=2)
    shotgap.fit((features, labels), learner="plugins:nearest_mean", out=tmp_path)
    del sys.modules["plugins"]
    predicted = [row.label for row in shotgap.predict(tmp_path, features).predictions]
    shotgap.predict(tmp_path, features, transductive=True)
    assert "plugins" not in sys.modules  # a stored name is never imported
    assert predicted == NearestCentroid().fit(normalize(features), labels).predict(normalize(features)).tolist()


def test_the_example_discrepancy(plugins, tmp_path):
    data = with_nuisance(20, 10)
    run = shotgap.train(
        data, out=tmp_path / "one", learner="plugins:nearest_mean", discrepancy="plugins:logit_distance", config=QUICK
    )
    with_loss, control = (entry["loss"] for entry in run.candidates if entry["phase"] == 2)
    assert with_loss > control
    del sys.modules["plugins"]
    shotgap.train(data, out=tmp_path / "two", init=run, config=QUICK)
    assert "plugins" not in sys.modules


def test_mistakes_in_python_are_named():
    with pytest.raises(InputError, match=r"must return shotgap\.Linear"):
        shotgap.evaluate(clusters([5, 5]), learner=lambda support: support.features)
    with pytest.raises(TypeError, match="'shots'"):
        shotgap.evaluate(clusters([5, 5]), shots=1)
    with pytest.raises(InputError, match="normalises them itself"):
        shotgap.embed(torch.randn(2, 3, 16, 16), encoder="pixels")


def test_every_public_name_loads():
    assert all(callable(getattr(shotgap, name)) for name in shotgap.__all__)


def forms_of_one_image(path):
    image = Image.open(path).resize((50, 40))
    pixels, encoded = np.array(image), io.BytesIO()
    image.save(encoded, "PNG")
    channels_first = torch.tensor(pixels).permute(2, 0, 1)
    return {
        "path": path,
        "text path": str(path),
        "Pillow": image,
        "array": pixels,
        "floats": pixels / 255,
        "with alpha": np.array(image.convert("RGBA")),
        "tensor": channels_first,
        "float tensor": channels_first / 255,
        "tensor with alpha": torch.tensor(np.array(image.convert("RGBA"))).permute(2, 0, 1),
        "channels-first array": channels_first.numpy(),
        "batch of one": pixels[None],
        "bytes": encoded.getvalue(),
        "open file": io.BytesIO(encoded.getvalue()),
        "file just written": encoded,
        "memoryview": memoryview(encoded.getvalue()),
        "bfloat16 tensor": (channels_first / 255).bfloat16(),
        "nested lists": pixels.tolist(),
        "channels-first lists": channels_first.tolist(),
    }


@pytest.fixture(scope="module")
def model(photos, _own_cache):
    return shotgap.fit(photos, encoder="pixels").model


@pytest.mark.slow
def test_one_image_in_any_form_gives_one_prediction(photos, model):
    forms = forms_of_one_image(photos / "kind07" / "000.png")
    assert {name: model.predict(form) for name, form in forms.items()} == {name: ["kind07"] for name in forms}
    assert shotgap.predict(model, forms["array"]).images == 1


@pytest.mark.slow
def test_a_list_may_mix_every_form(photos, model):
    forms = forms_of_one_image(photos / "kind07" / "000.png")
    del forms["batch of one"]
    for form in forms.values():
        assert model.predict([form, *forms.values()]) == ["kind07"] * (1 + len(forms))
    assert model.predict((forms["array"], forms["path"])) == ["kind07"] * 2


def test_grey_images_alone_and_in_stacks():
    grey = np.stack([picture(kind, number)[..., 0] for kind in range(3) for number in range(2)])
    model = shotgap.fit(grey[::2], ["a", "b", "c"], encoder="pixels").model  # three labels, so three images
    one = grey[3]
    for form in (one, one / 255, one.astype(float), one[..., None], torch.tensor(one[None]), one.tolist()):
        assert model.predict(form) == ["b"]
    assert model.predict(grey) == list("aabbcc")
    assert model.predict((grey[0], grey[2])) == ["a", "b"]
    assert model.predict([one * 0.999]) == ["b"]


@pytest.mark.parametrize(
    ("planes", "hold", "reading", "images"),
    [
        (3, np.array, "one colour image", 1),
        (3, torch.tensor, "one colour image", 1),
        (4, np.array, "four grey images", 4),
        (4, torch.tensor, "one colour image", 1),
    ],
)
def test_three_or_four_planes_may_be_channels_or_grey_images(model, planes, hold, reading, images):
    values = hold(np.stack([picture(0, number)[..., 0] for number in range(planes)]))
    unclear, one, several = (shotgap.predict(model, form) for form in (values, [values], list(values)))
    assert (unclear.images, one.images, several.images) == (images, 1, planes)
    assert f"is read as {reading}" in unclear.warnings[0]
    assert not any("is read as" in warning for warning in one.warnings + several.warnings)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.zeros((50, 50, 2), np.uint8), "one image with 2 channels"),
        (np.zeros((50, 50, 5), np.uint8), "one image with 5 channels"),
        (np.zeros((500, 768), np.uint8), "500 flattened images"),
        (np.zeros((9, 784), np.uint8), "9 flattened images"),
        (np.linspace(0, 255, 2000).reshape(40, 50), r"from 0 to 255 could be features.*give \[array\]"),
        (np.random.default_rng(0).exponential(size=(9, 64)), "could be features"),
        (np.random.default_rng(0).random((9, 768)), "could be features"),
        (io.StringIO("x"), "open as text"),
    ],
)
def test_what_may_not_be_one_image_is_refused_with_the_cause(model, values, cause):
    with pytest.raises(InputError, match=cause):
        model.predict(values)


@pytest.mark.slow
def test_a_model_predicts_saves_and_exports(photos, tmp_path):
    embedded = shotgap.embed(photos, encoder="pixels")
    model = shotgap.fit([Image.open(path) for path in embedded.paths], embedded.labels, encoder="pixels").model
    new = np.stack([picture(kind, 70, noise=150) for kind in range(20)])
    probabilities = model.predict_proba(new)
    rows = shotgap.predict(model, new).predictions
    assert isinstance(model, shotgap.Model)
    assert model.predict(new) == [row.label for row in rows] == model.classes
    np.testing.assert_allclose(probabilities.diagonal(), [row.confidence for row in rows], atol=1e-6)
    np.testing.assert_array_equal(shotgap.load(model.save(tmp_path / "model")).predict_proba(new), probabilities)
    session = onnxruntime.InferenceSession(model.export(tmp_path / "model.onnx"))
    np.testing.assert_allclose(session.run(None, {"pixels": new})[0], probabilities, atol=1e-4)
    with pytest.raises(InputError, match="another `path`, or replace it with overwrite=True"):
        model.save(tmp_path / "model")


def test_a_model_warns_of_an_unfamiliar_image_or_rejects_it(model, caplog):
    known, black = picture(3, 70, noise=20), np.zeros((16, 16, 3), np.uint8)
    assert model.predict([known, black], reject_unfamiliar=True) == ["kind03", None]
    assert (model.predict(known), caplog.text) == (["kind03"], "")
    for call in (model.predict, model.predict_proba):
        caplog.clear()
        assert call([known, black])[1] is not None
        assert "1 of 2 images may be of no known class" in caplog.text


def test_arrays_and_tensors_may_be_in_opencvs_order(model, photos):
    file = photos / "kind03" / "000.png"
    rgb = np.array(Image.open(file))
    bgr, grey, alpha = rgb[..., ::-1].copy(), rgb[..., 0], np.full((16, 16, 1), 200, np.uint8)
    pairs = [
        (bgr, rgb),
        (np.stack([bgr, bgr]), [rgb, rgb]),
        (torch.from_numpy(bgr).permute(2, 0, 1)[None] / 255, rgb),
        (np.dstack([bgr, alpha]), np.dstack([rgb, alpha])),
        (grey, grey),
        ([file, Image.open(file), bgr], [rgb] * 3),
        (file.parent, file.parent),
    ]
    for given, meant in pairs:
        ours, expected = shotgap.predict(model, given, channel_order="bgr"), shotgap.predict(model, meant)
        assert [row.distance for row in ours.predictions] == pytest.approx(
            [row.distance for row in expected.predictions]
        )
    assert model.predict(bgr, channel_order="bgr") == ["kind03"]
    assert not np.array_equal(model.predict_proba(bgr, channel_order="bgr"), model.predict_proba(bgr))
    with pytest.raises(InputError, match="Use rgb or bgr"):
        model.predict(bgr, channel_order="hsv")


def test_a_model_names_an_image_that_it_cannot_read(model, tmp_path):
    (tmp_path / "empty.png").touch()
    with pytest.raises(InputError, match=r"empty\.png \(empty\)"):
        model.predict(tmp_path / "empty.png")


def test_probabilities_do_not_depend_on_the_length_of_the_features():
    features, labels = clusters([10] * 3, noise=2)
    model = shotgap.fit(features, labels, learner="lda").model
    linear = model.heads[0].linear
    expected = softmax(normalize(features) @ linear.weight[0].numpy().T + linear.bias[0].numpy(), axis=1)
    for scaled in (features, torch.tensor(100 * features), features.astype(float) / 100):
        np.testing.assert_allclose(model.predict_proba(scaled), expected, atol=1e-5)
    assert model.predict(features[0]) == model.predict(features)[:1]


@pytest.mark.slow
def test_a_run_can_stay_in_memory(photos, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    in_memory = shotgap.train(photos, encoder="convnet64", config=QUICK, device="cpu")
    assert (in_memory.path, in_memory.candidates, list(tmp_path.iterdir())) == (None, run.candidates, [])
    ours, saved = (shotgap.evaluate(photos, encoder=one, episodes=20) for one in (in_memory, run))
    assert (ours.data, ours.results[0].error, ours.warnings) == (saved.data, saved.results[0].error, [])
    assert "--encoder" not in shotgap.diagnose(photos, encoder=in_memory, episodes=20).next_command
    with pytest.raises(InputError, match="trained in memory"):
        shotgap.train(photos, init=in_memory)


def test_an_error_names_the_keyword_in_python_and_the_flag_on_the_command_line(photos, cli):
    with pytest.raises(InputError, match=r"too few images for shot=10(?s:.*)Use shot=9 or less") as caught:
        shotgap.evaluate(photos, encoder="pixels", shot=10)
    assert "--" not in str(caught.value)
    assert "Use --shot 9 or less" in cli("evaluate", photos, "--encoder", "pixels", "--shot", 10).err
