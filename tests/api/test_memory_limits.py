"""Inputs that are within the stated limits take little memory, or are refused before they ask for it."""

import numpy as np
import pytest
import torch
from samples import QUICK, clusters, write_classes

import shotgap
from shotgap import InputError
from shotgap.encoders.batches import StoredInputs, batch_size
from shotgap.research.training import memory, run
from shotgap.research.training.whitening import within_class_whitening


def test_an_adapter_that_cannot_fit_is_never_built(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "machine_bytes", lambda: 16e9)
    monkeypatch.delattr(run, "Adapter")
    with pytest.raises(InputError, match=r"width 65,536 needs about 429 GB.*has 16 GB.*width 12,649 at most"):
        shotgap.train(clusters([10, 10], 65536), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_step_that_cannot_fit_is_never_taken(tmp_path, monkeypatch):
    photos, options = write_classes(tmp_path, 2, 6), {"encoder": "convnet64", "config": QUICK | {"epochs": 1}}
    monkeypatch.setattr(memory, "machine_bytes", lambda: 10**8)
    assert shotgap.train(photos, image_size=16, steps=0, device="cpu", **options).trains == "backbone"
    monkeypatch.delattr(run, "Trainer")
    with pytest.raises(InputError, match=r"images of 256 pixels a side needs .* Lower `image_size`"):
        shotgap.train(photos, image_size=256, device="cpu", **options)


def test_the_count_is_of_activations_alone_and_each_once():
    network = torch.nn.Sequential(torch.nn.Linear(10, 1000), torch.nn.ReLU(), torch.nn.Linear(1000, 500))
    assert memory._bytes_kept_for_backward(network, torch.ones(1, 10)) == 4 * (10 + 1000)


def test_the_largest_images_are_embedded_one_at_a_time():
    assert batch_size(StoredInputs(np.zeros((0, 2048, 2048, 3), np.uint8), torch.device("cpu"))) == 1


@pytest.mark.parametrize("width", [8, 50])
def test_whitening_equals_its_definition_with_few_rows_or_many(width):
    features, targets = clusters([6] * 3, width)[0].astype(np.float64), np.arange(3).repeat(6)
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    covariance = np.mean([np.cov(unit[targets == target].T) for target in range(3)], axis=0)
    shrunk = 0.6 * covariance / np.diag(covariance).mean() + 0.4 * np.eye(width)
    whitening = within_class_whitening(torch.tensor(features).float(), torch.tensor(targets), 0.4)[1].numpy()
    np.testing.assert_allclose(whitening, whitening.T, atol=1e-6)
    np.testing.assert_allclose(whitening @ shrunk @ whitening, np.eye(width), atol=1e-4)
