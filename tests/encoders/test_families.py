"""Each family on a tiny random model, against what transformers itself makes of the same photos."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers as hf
from families import FAMILIES, SQUARE, save
from make_stored import LABELLED, TRAINING
from samples import picture

import shotgap
from shotgap import InputError
from shotgap._utils.messages import collected_warnings
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders import pretrained, transformers_files
from shotgap.encoders.dinov2 import Dinov2
from shotgap.encoders.encoder import Backbone
from shotgap.encoders.preprocessing import Preprocessing
from shotgap.encoders.pretrained import load_pretrained
from shotgap.encoders.processor_check import matched_to
from shotgap.encoders.transformers_models import PooledTransformer

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_gives_its_own_librarys_feature_when_new_known_and_stored(tmp_path, family):
    photos, expected = save(family, tmp_path / "source")
    options = {"encoder": tmp_path / "source", "resize": "crop"}
    new = shotgap.embed(photos[:1], **options)
    known = shotgap.embed(photos, **options).features
    model = shotgap.load(shotgap.fit(LABELLED, learner="pn", effort="quick", **options).model.save(tmp_path / "model"))
    stored = shotgap.embed(photos, encoder=model.encoder).features
    assert not new.warnings
    # Resizing in torchvision and in Pillow can differ by one grey level.
    np.testing.assert_allclose(known, expected, atol=0.03 * np.abs(expected[0] - expected[1]).max())
    pixels = torch.tensor(
        np.stack([model.encoder.backbone.preprocessing.resize_settings.apply(photo) for photo in photos])
    )
    np.testing.assert_allclose(model.encoder(pixels).detach(), known, atol=1e-4 * np.abs(known).max())
    np.testing.assert_allclose(stored, known, atol=1e-4 * np.abs(known).max())


@torch.no_grad()
def test_a_masked_autoencoders_patches_stay_in_place(tmp_path):
    save("vit-mae", tmp_path)
    backbone, pixels = load_pretrained(str(tmp_path), None, "squash").eval(), torch.tensor(picture(0, 0, size=32))[None]
    first, second = (backbone.extract(pixels, ("core@1",))["core@1"] for _ in range(2))
    assert torch.equal(first, second)


@pytest.mark.parametrize("size", [32, 56, 70])
@torch.no_grad()
def test_our_dinov2_is_the_librarys(tmp_path, size):
    save("dinov2-classifier", tmp_path)
    ours = load_pretrained(str(tmp_path), size, "squash").eval()
    theirs = Backbone(PooledTransformer(hf.AutoModel.from_pretrained(tmp_path)), ours.architecture, ours.preprocessing)
    assert isinstance(ours.network, Dinov2)
    pixels, names = torch.tensor(picture(0, 0, size=72)[:size, :size])[None], ("token@1", "core@1", "spread@2")
    torch.testing.assert_close(ours.extract(pixels, names), theirs.eval().extract(pixels, names), atol=1e-4, rtol=0)
    torch.testing.assert_close(ours(pixels), theirs(pixels), atol=1e-4, rtol=0)
    assert (ours.fingerprint(), ours.aliases()) == (theirs.fingerprint(), theirs.aliases())


@pytest.mark.slow
@pytest.mark.parametrize("family", ["efficientnet", "mobilevit", "ijepa", "data2vec", "levit"])
def test_what_was_made_under_an_earlier_rule_keeps_it_and_shares_no_features(tmp_path, monkeypatch, family):
    photos, expected = save(family, tmp_path / "source")
    options = {"encoder": tmp_path / "source", "resize": "crop"}
    with monkeypatch.context() as earlier:  # it believed the settings, and took the first token
        earlier.setattr("shotgap.encoders.probe_cache._RULES", 0)
        earlier.setattr(pretrained, "matched_to", lambda _, declared: (declared, None))
        earlier.setattr(transformers_files, "_pooling_layer", lambda _: None)
        earlier.setattr(transformers_files, "_lacks_class_token", lambda _: False)
        wrong = shotgap.embed(photos, **options, out=tmp_path / "wrong.npz").features
        model = shotgap.fit(LABELLED, learner="pn", effort="quick", out=tmp_path / "model", **options).model
        answers = model.predict_proba(photos)
    document = json.loads((tmp_path / "model" / "model.json").read_text())
    del document["encoders"][0]["architecture"]["pooling"], document["encoders"][0]["preprocessing"]["bgr"]
    (tmp_path / "model" / "model.json").write_text(json.dumps(document))

    np.testing.assert_allclose(shotgap.load(tmp_path / "model").predict_proba(photos), answers, atol=1e-5)
    right = shotgap.embed(photos, **options).features
    assert np.abs(right - expected).max() < 0.2 * np.abs(wrong - expected).max()
    with pytest.raises(InputError, match="other weights or preprocessing"):
        shotgap.predict(shotgap.fit(LABELLED, learner="pn", effort="quick", **options), tmp_path / "wrong.npz")


@pytest.mark.slow
def test_what_was_made_with_masking_on_says_so_and_shares_no_features(tmp_path):
    save("vit-mae", tmp_path / "source")
    today = load_pretrained(str(tmp_path / "source"), None, "squash")
    earlier = Backbone(today.network, today.architecture | {"identity": "transformers/vit_mae"}, today.preprocessing)
    assert not {today.fingerprint(), *today.aliases()} & {earlier.fingerprint(), *earlier.aliases()}
    shotgap.fit(LABELLED, encoder=tmp_path / "source", learner="pn", effort="quick", out=tmp_path / "model")
    file = tmp_path / "model" / "model.json"
    file.write_text(file.read_text().replace('"mask_ratio": 0.0', '"mask_ratio": 0.75'))
    with collected_warnings() as warnings:
        shotgap.load(tmp_path / "model")
    assert "partly random" in warnings[0]


def test_a_model_that_does_not_repeat_itself_is_refused(tmp_path, monkeypatch):
    save("ijepa", tmp_path)
    monkeypatch.setattr(hf.IJepaModel, "train", lambda self, _=True: torch.nn.Module.train(self))
    file = tmp_path / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"hidden_dropout_prob": 0.1}))
    with pytest.raises(InputError, match="other features each time"):
        shotgap.embed(SQUARE, encoder=tmp_path)


def test_a_processor_that_cannot_be_matched_is_named_every_time(tmp_path):
    save("efficientnet", tmp_path)
    hf.ViTImageProcessor(size={"height": 32, "width": 48}).save_pretrained(tmp_path)
    for _ in range(2):
        assert "48 by 32 pixels" in shotgap.embed(SQUARE, encoder=tmp_path).warnings[0]


@pytest.mark.parametrize(
    ("change", "difference"), [(np.sqrt, "changes colours"), (lambda values: values[:, ::-1], "frames images")]
)
def test_the_check_notices_what_it_cannot_follow(change, difference):
    plain = Preprocessing(ResizeSettings(32, "crop", crop_from=32), (0, 0, 0), (1, 1, 1))

    def process(image):
        return change(np.moveaxis(plain.resize_settings.apply(image), 2, 0) / 255)

    assert matched_to(process, plain)[1].startswith(difference)


def test_the_check_notices_a_processor_that_keeps_each_size():
    declared = Preprocessing(ResizeSettings(32))
    matched, difference = matched_to(lambda image: np.moveaxis(np.asarray(image), 2, 0) / 255, declared)
    assert matched == Preprocessing(ResizeSettings(32), (0, 0, 0), (1, 1, 1))
    assert difference.startswith("frames images")


@pytest.mark.slow
def test_a_fixed_size_is_named_for_a_model_its_run_and_a_module(tmp_path):
    save("aimv2", tmp_path / "source")
    timm.models._hub.save_for_hf(timm.create_model("test_vit3"), tmp_path / "timm", safe_serialization=True)
    encoders = [tmp_path / "source"]
    for name in ("source", "timm"):
        options = {"image_size": 32, "config": TRAINING, "separate_copies": True}
        encoders.append(shotgap.train(LABELLED, encoder=tmp_path / name, out=tmp_path / f"{name}-run", **options).path)
    for encoder in encoders:
        with pytest.raises(InputError, match=r"cannot take image_size=48 .* own 32 pixels"):
            shotgap.embed(SQUARE, encoder=encoder, image_size=48)
    with pytest.raises(InputError, match="cannot take image_size=48"):
        shotgap.embed(SQUARE, encoder=torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(12, 2)), image_size=48)
