from unittest.mock import Mock

import numpy as np
import onnxruntime
import pytest
import timm
import torch
import transformers
from make_stored import LABELLED, NEW, model_of_two_encoders, save_source
from places import ROOT
from samples import read
from scipy.special import softmax
from sklearn.preprocessing import normalize, scale

import shotgap
from shotgap import InputError
from shotgap.encoders import pooling
from shotgap.encoders.embed import embed
from shotgap.encoders.encoder import Backbone, Encoder
from shotgap.encoders.pooling import POOLINGS, Layer, Pooling
from shotgap.encoders.pretrained import load_pretrained

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pixels_of(images, size):
    return np.stack([image.resize((size, size), 2) for image in images])


@torch.no_grad()
@pytest.mark.parametrize(("family", "other_tokens"), [("dinov2", 1), ("dinov2-registers", 2), ("siglip", 0)])
def test_pooled_features_pool_the_librarys_own_hidden_states(family, other_tokens):
    save_source(family)
    backbone, pixels = load_pretrained(family, 16, "squash").eval(), torch.tensor(pixels_of(NEW, 16))
    vectors = backbone.extract(pixels, ("mean@1", "spread@2", "centre@2"))

    model, images = transformers.AutoModel.from_pretrained(family), (pixels.permute(0, 3, 1, 2) / 255 - 0.5) / 0.5
    output = model(images, output_hidden_states=True, interpolate_pos_encoding=True)
    _, first, second = (scale(state[0].double().numpy(), axis=1) for state in output.hidden_states)
    line = np.exp(-(np.linspace(-1, 1, 4) ** 2) / (2 * 0.4**2))
    expected = {
        "output": output.pooler_output[0].numpy(),
        "mean@1": first[other_tokens:].mean(axis=0),
        "spread@2": second[other_tokens:].std(axis=0),
        "centre@2": np.average(second[other_tokens:], axis=0, weights=np.outer(line, line).ravel()),
    }
    assert {name: pytest.approx(vector[0].numpy(), abs=1e-3) for name, vector in vectors.items()} == expected
    if other_tokens:
        np.testing.assert_allclose(backbone.extract(pixels, ("token@1",))["token@1"][0], first[0], atol=1e-3)
    else:
        with pytest.raises(InputError, match="no feature token@1"):
            backbone.extract(pixels, ("token@1",))


@torch.no_grad()
@pytest.mark.parametrize("name", ["test_vit", "test_resnet", "test_convnext", "test_efficientnet"])
def test_reading_a_timm_models_layers_leaves_its_output_alone(tmp_path, name):
    timm.models._hub.save_for_hf(timm.create_model(name), tmp_path, safe_serialization=True)
    backbone, pixels = load_pretrained(str(tmp_path), 64, "squash").eval(), torch.tensor(pixels_of(NEW, 64))
    vectors = backbone.extract(pixels, ("mean@2",))
    torch.testing.assert_close(vectors["output"], backbone(pixels))
    maps = backbone.network.forward_intermediates(backbone.normalised(pixels), intermediates_only=True)[1]
    expected = torch.nn.functional.layer_norm(maps.movedim(1, 3), maps.shape[1:2]).mean(dim=(1, 2))
    torch.testing.assert_close(vectors["mean@2"], expected)


def test_the_cache_keeps_each_pooled_feature_apart(monkeypatch, empty_cache):
    save_source("vit")
    data, encoder = read(LABELLED)[0], Encoder("vit", load_pretrained("vit", None, "squash"))
    passes, read_pixels = [], Backbone.extract
    monkeypatch.setattr(Backbone, "extract", lambda *arguments: (passes.append(None), read_pixels(*arguments))[1])

    def embedded(*read_outs):
        encoder.backbone.pooled_names = read_outs
        return embed(data, encoder, CPU).pooled, len(passes)

    assert embedded() == ({}, 1)
    both, count = embedded("mean@1", "mean@2")
    assert count == 2
    assert not np.allclose(both["mean@1"], both["mean@2"], atol=0.01)
    one, count = embedded("mean@2")
    assert count == 2
    np.testing.assert_array_equal(one["mean@2"], both["mean@2"])


@pytest.mark.slow
@torch.no_grad()
def test_a_model_with_several_encoders_and_pooled_features(tmp_path):
    model = model_of_two_encoders()
    inputs = {"pixels": pixels_of(NEW, 8), "pixels_2": np.stack([image.resize((2, 2), 3) for image in NEW])}
    blocks = [
        normalize(block)
        for encoder, pixels in zip(model.encoders, inputs.values(), strict=True)
        for block in encoder.extract(torch.tensor(pixels)).values()
    ]
    expected = softmax(np.hstack(blocks) @ model.heads[0].linear.weight[0].T.numpy(), axis=1)
    np.testing.assert_allclose(shotgap.load(model.save("model")).predict_proba(NEW), expected, atol=1e-5)
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(model.export("model.onnx")).run(None, inputs)[0], expected, atol=1e-4
    )
    scored = shotgap.evaluate((NEW, model.classes), model=model)
    assert scored.results[0].accuracy.mean == pytest.approx(np.mean(expected.argmax(axis=1) == [0, 1, 2]))

    # A feature file holds only the first encoder's output, and gets the head that needs no more.
    features = shotgap.embed(NEW, encoder="dinov2", out="features.npz").features
    expected = model.heads[1].linear.logits(torch.tensor(normalize(features))[None])[0].softmax(dim=1)
    np.testing.assert_allclose(model.predict_proba("features.npz"), expected, atol=1e-4)


def test_a_new_pooling_is_one_entry(monkeypatch, tmp_path):
    save_source("vit")
    shotgap.fit(*LABELLED, encoder="vit", effort="quick")  # which fills the cache without it
    monkeypatch.setitem(pooling.POOLINGS, "peak", pooling.Pooling(lambda layer: layer.patches.amax(dim=1), "extremes"))
    fitted = shotgap.fit(*LABELLED, encoder="vit", effort="quick", out=tmp_path / "model")
    assert "extremes" in {candidate.features for candidate in fitted.candidates}
    assert "peak@2" in shotgap.load(tmp_path / "model").encoder.pooled_names
    monkeypatch.delitem(pooling.POOLINGS, "peak")
    with pytest.raises(shotgap.InputError, match="no pooling of that name"):
        shotgap.load(tmp_path / "model")


@pytest.mark.parametrize("name", POOLINGS)
def test_a_pooling_is_finite_of_the_layers_width_and_in_the_guide(name):
    layer = Layer.of(torch.randn(3, 17, 8, generator=torch.Generator().manual_seed(0))).normalised()
    vectors = POOLINGS[name].of(layer)
    assert (vectors.shape, bool(vectors.isfinite().all())) == ((3, 8), True)
    assert f"`{name}`" in (ROOT / "docs" / "guide" / "fit.md").read_text(encoding="utf-8")


def test_a_pooling_under_development_fails_loudly_and_is_never_stale(monkeypatch):
    save_source("vit")

    def fitted_with(pooling):
        monkeypatch.setitem(POOLINGS, "new", Pooling(lambda layer: pooling(layer.patches), "whole frame"))
        fitted = shotgap.fit(LABELLED, encoder="vit", effort="quick", learner="pn")
        assert "new@1" in fitted.pooled_features
        return fitted.model.reference.features

    with pytest.raises(AttributeError, match="return_types"):
        fitted_with(lambda patches: patches.max(dim=1))  # which gives the places too
    with pytest.raises(shotgap.InputError, match="new@1 of vit has NaN"):
        fitted_with(lambda patches: patches.sqrt().mean(dim=1))
    most, least = fitted_with(lambda patches: patches.amax(dim=1)), fitted_with(lambda patches: patches.amin(dim=1))
    assert not torch.equal(most, least)


def test_a_shortage_of_memory_is_not_remembered_as_a_network_without_layers(monkeypatch):
    save_source("vit")
    with monkeypatch.context() as short, pytest.raises(RuntimeError, match="allocate"):
        short.setattr("shotgap.encoders.probe.with_layers", Mock(side_effect=RuntimeError("can't allocate memory")))
        shotgap.fit(LABELLED, encoder="vit", effort="quick", learner="pn")
    assert "mean@1" in shotgap.fit(LABELLED, encoder="vit", effort="quick", learner="pn").pooled_features
