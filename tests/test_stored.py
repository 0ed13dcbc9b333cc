"""What earlier releases stored must still open, and give the same answers. Never regenerate these samples."""

import json
from pathlib import Path

import numpy as np
import pytest
from samples import QUICK, picture

import shotgap
from shotgap.encoders.stored import built_in_network

SAMPLES = sorted((Path(__file__).parent / "stored").iterdir())
IMAGES = [picture(kind, 99, noise=0) for kind in range(3)]


@pytest.fixture(params=SAMPLES, ids=lambda folder: folder.name)
def stored(request):
    return request.param, json.loads((request.param / "expected.json").read_text())


def test_a_stored_run_gives_the_same_features(stored):
    folder, expected = stored
    np.testing.assert_allclose(shotgap.embed(IMAGES, encoder=folder / "run").features, expected["features"], atol=1e-5)


@pytest.mark.parametrize("name", ["model", "transformers-model"])
def test_a_stored_model_gives_the_same_predictions(stored, name):
    folder, expected = stored
    found = [
        [row.label, pytest.approx(row.confidence, abs=1e-3), row.unfamiliar]
        for row in shotgap.predict(folder / name, IMAGES).predictions
    ]
    assert found == expected[name]


def test_a_stored_feature_file_still_fits_its_run(stored, tmp_path):
    folder, expected = stored
    result = shotgap.evaluate(folder / "features.npz", encoder=folder / "run", episodes=10)
    assert (result.data.images, result.data.fingerprint) == (expected["unlearned"], expected["fingerprint"])
    assert (
        shotgap.train(folder / "features.npz", init=folder / "run", out=tmp_path, config=QUICK).candidates[0]["start"]
        == "init"
    )


@pytest.mark.parametrize("kind", ["convnet64", "resnet12"])
def test_backbones_too_large_to_store_keep_their_weights_names_and_shapes(stored, kind):
    assert {name: list(tensor.shape) for name, tensor in built_in_network(kind, 32).state_dict().items()} == stored[1][
        kind
    ]
