"""What only Python callers have: data in memory, their own network, and plug-ins."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from samples import QUICK, clusters, with_nuisance
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import normalize
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

import shotgap
from shotgap import InputError


@pytest.fixture
def plugins(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "examples")
    yield
    sys.modules.pop("plugins", None)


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


def test_the_users_own_network(photos, tmp_path):
    own = network()
    before = own[0].weight.clone()
    image = ToTensor()(Image.open(photos / "kind00" / "000.png"))[None]
    np.testing.assert_allclose(shotgap.embed(image, encoder=own).features, own(image).detach(), atol=1e-6)

    shotgap.train(photos, encoder=own, finetune=True, out=tmp_path / "run", config=QUICK)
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
