"""`train --lora`, and what a run is said to add to `fit`."""

import numpy as np
import pytest
import timm
import torch
from make_stored import LABELLED, NEW, TRAINING, interrupting, save_source
from samples import QUICK, clusters, read, with_nuisance
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import normalize

import shotgap
from shotgap import InputError
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders.backbones.resnet12 import resnet12
from shotgap.encoders.encoder import Backbone
from shotgap.encoders.preprocessing import Preprocessing
from shotgap.research.training.low_rank import LowRank, tunable_layers


@pytest.mark.parametrize("name", ["test_vit", "test_resnet", "test_convnext"])
def test_merging_changes_each_layer_by_a_low_rank_and_keeps_the_features(name):
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=0)
    before = {key: value.clone() for key, value in network.state_dict().items()}
    backbone, pixels = (
        Backbone(network, {"kind": "timm"}, Preprocessing(ResizeSettings(160))),
        torch.rand(2, 160, 160, 3) * 255,
    )
    body = LowRank(backbone, 2, 0).train()
    with torch.no_grad():
        for weight in body.parameters():
            weight.normal_(0, 0.1)
        tuned = body(pixels)
        body.merge()
        np.testing.assert_allclose(normalize(backbone(pixels)), tuned, atol=1e-4)

    assert network.state_dict().keys() == before.keys()
    changes = {key: value - before[key] for key, value in network.state_dict().items() if not value.equal(before[key])}
    assert {int(torch.linalg.matrix_rank(change.flatten(1), rtol=1e-3)) for change in changes.values()} == {2}
    assert all(".attn." in key for key in changes) == (name == "test_vit")


def test_every_convolution_of_a_resnet12_is_tuned():
    assert len(tunable_layers(resnet12(32))) == 4 * (3 + 1)


@pytest.mark.slow
def test_a_low_rank_run_resumes_and_is_an_ordinary_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_source("dinov2")
    settings = {"encoder": "dinov2", "lora": True, "config": TRAINING, "separate_copies": True}  # the tiles look alike
    # Whatever validates best, the run must ship trained weights for this to show anything.
    scores = iter(np.linspace(0, 1, 100))
    monkeypatch.setattr("shotgap.research.training.validation.Validation.accuracy", lambda *_: float(next(scores)))
    unbroken = shotgap.train(LABELLED, discrepancy=interrupting(0), **settings)
    with pytest.raises(KeyboardInterrupt):
        shotgap.train(LABELLED, out="run", discrepancy=interrupting(1), **settings)
    resumed = shotgap.train(LABELLED, out="run", discrepancy=interrupting(0), **settings)

    features = {name: shotgap.embed(NEW, encoder=name).features for name in ("run", "dinov2")}
    np.testing.assert_allclose(features["run"], shotgap.embed(NEW, encoder=unbroken).features, atol=1e-5)
    assert np.abs(features["run"] - features["dinov2"]).max() > 0.01
    assert (resumed.trains, resumed.over_fit.scored_on) == ("backbone", "test images")
    with pytest.raises(InputError, match="merged into the weights"):
        shotgap.train(LABELLED, init="run")


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"encoder": "pixels", "lora": True}, "an encoder with weights"),
        ({"encoder": "convnet64", "lora": True}, "random weights"),
        ({"encoder": "pixels", "lora": True, "finetune": True}, "Give one"),
        ({"encoder": "pixels", "config": {"rank": 4}}, "Give lora=True"),
    ],
)
def test_what_cannot_be_tuned_is_refused(keywords, cause):
    with pytest.raises(InputError, match=cause):
        shotgap.train(LABELLED, **keywords)


def test_the_gain_over_fit_is_what_two_fits_score_on_the_test_images():
    features, labels = clusters([30] * 4, noise=2.5)
    run = shotgap.train((features, labels), config=QUICK)
    digests = read((features, labels))[0].digests
    is_test = np.isin(digests, run.encoder.history.held_out["test"])
    plain = shotgap.fit(features[~is_test], labels[~is_test]).model.predict(features[is_test])
    assert run.over_fit.without_run == pytest.approx(balanced_accuracy_score(labels[is_test], plain))
    assert run.over_fit.gain.mean == pytest.approx(run.over_fit.with_run - run.over_fit.without_run)
    assert (run.over_fit.scored_images, run.over_fit.labels_per_class) == (24, 24)


def test_a_gain_that_fit_has_anyway_is_not_claimed():
    """Whitening lifts prototypes far, and LDA whitens by itself."""
    run = shotgap.train(with_nuisance(4, 100), config=QUICK)
    assert run.chosen["validation_accuracy"] > run.candidates[0]["validation_accuracy"] + 0.2
    assert run.over_fit.gain.low < 0 <= run.over_fit.gain.high < 0.1
    assert "no clear gain" in " ".join(str(run).split())
