"""What earlier releases stored must still open, and give the same answers. Never regenerate these samples."""

import json
import shutil

import numpy as np
import pytest
import transformers
from make_stored import FAMILIES, LABELLED, NEW, TRAINING, interrupting
from places import STORED
from safetensors.torch import load_file
from samples import QUICK, picture, read

import shotgap
from shotgap import InputError
from shotgap._utils.storage.tensor_files import read_tensors
from shotgap.encoders.backbones import built_in_network
from shotgap.encoders.transformers_models import rebuild_transformers

IMAGES = [picture(kind, 99, noise=0) for kind in range(3)]


def expected_in(folder):
    return json.loads((folder / "expected.json").read_text())


def assert_same_answers(model, inputs, expected):
    rows = shotgap.predict(model, inputs).predictions
    assert [[row.label, pytest.approx(row.confidence, abs=1e-3), row.unfamiliar] for row in rows] == expected


@pytest.fixture
def stored():
    return STORED / "format-1", expected_in(STORED / "format-1")


@pytest.fixture(
    params=sorted(STORED.glob("*/transformers-5*")), ids=lambda folder: f"{folder.parent.name}-{folder.name}"
)
def by_transformers(request):
    """Samples written under one version of transformers, which name and order their weights as it did."""
    return request.param


def test_a_stored_run_gives_the_same_features(stored):
    folder, expected = stored
    np.testing.assert_allclose(shotgap.embed(IMAGES, encoder=folder / "run").features, expected["features"], atol=1e-5)


@pytest.mark.parametrize("name", ["model", "transformers-model"])
def test_a_stored_model_gives_the_same_predictions(stored, name):
    folder, expected = stored
    assert_same_answers(folder / name, IMAGES, expected[name])


def test_a_stored_feature_file_still_fits_its_run(stored, tmp_path):
    folder, expected = stored
    result = shotgap.evaluate(
        folder / "features.npz", encoder=folder / "run", shot=2, episodes=10
    )  # which needs them all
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


@pytest.mark.parametrize("version", [2, 3])
def test_later_formats_give_the_same_answers(version):
    folder = STORED / f"format-{version}"
    expected = expected_in(folder)
    np.testing.assert_allclose(shotgap.embed(NEW, encoder=folder / "run").features, expected["run"], atol=1e-5)
    for name in ("model", "blend"):
        assert_same_answers(folder / name, NEW, expected[name])
    assert_same_answers(folder / "model.onnx", NEW, expected["model"])


@pytest.mark.parametrize("name", ["1/model", "1/transformers-model", "2/model", "2/blend", "2/model.onnx", "3/blend"])
def test_every_stored_model_gives_a_heat_map(name):
    heat = shotgap.load(STORED / f"format-{name}").heat_map(NEW[0].resize((30, 20)))
    assert heat.shape == (20, 30) and np.ptp(heat) > 0


@pytest.mark.parametrize("name", ["detector", "detector.onnx", "classifier"])
def test_stored_patches_give_the_same_answers_and_scores(name):
    folder = STORED / "format-3" / "inspection"
    expected, kind = expected_in(folder), name.removesuffix(".onnx")
    assert_same_answers(folder / name, NEW, expected[kind])
    np.testing.assert_allclose(shotgap.load(folder / name).anomaly_score(NEW), expected[f"{kind} scores"], rtol=1e-3)


@pytest.mark.parametrize("name", ["multi-label", "multi-label.onnx", "named"])
def test_stored_models_of_several_labels_and_of_names_give_the_same_answers(name):
    folder = STORED / "format-3" / "labels"
    model, expected = shotgap.load(folder / name), expected_in(folder)
    np.testing.assert_allclose(model.predict_proba(NEW), expected[name.removesuffix(".onnx")], atol=1e-3)
    assert name == "named" or model.predict(NEW) == expected["labels"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format-2/model", "format-2/remembering", "format-3/model"])
def test_a_stored_model_can_be_updated(name):
    old = shotgap.load(STORED / name)
    result = shotgap.fit(old, ([picture(9, number) for number in range(6)], ["new"] * 6))
    assert result.classes == [*old.classes, "new"]
    assert result.model.predict([picture(9, 50), *NEW]) == ["new", *old.predict(NEW)]


@pytest.mark.slow
def test_a_fine_tuned_backbone_is_kept_and_only_photos_that_it_never_saw_are_scored():
    folder = STORED / "format-2" / "tuned"
    assert_same_answers(folder, NEW, expected_in(folder))
    new = [picture(kind, number) for kind in (5, 6) for number in range(6)], ["five"] * 6 + ["six"] * 6
    result = shotgap.fit(folder, new)
    assert (result.data.images, result.scored_images, result.encoder) == (42, 12, "dinov2 + dinov2 (tuned)")
    assert "backbone stays as it was" in str(result)


@pytest.mark.parametrize("repository", ["FEAT", "rfs", "MetaOptNet"])
def test_a_model_of_a_checkpoint_gives_the_same_features(repository):
    folder = STORED / "format-2" / "checkpoints"
    features = shotgap.embed(NEW, encoder=shotgap.load(folder / repository).encoder).features
    np.testing.assert_allclose(features, expected_in(folder)[repository], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_outlives_its_transformers(by_transformers, family, tmp_path):
    expected, model = expected_in(by_transformers)[family], shotgap.load(by_transformers / family / "model")
    assert_same_answers(model, NEW, expected)
    assert_same_answers(model.save(tmp_path), NEW, expected)
    for feature_file in STORED.glob(f"*/transformers-5*/{family}/features.npz"):
        assert_same_answers(model, feature_file, expected)


def test_a_model_of_features_takes_them_from_any_version(by_transformers, tmp_path):
    folder = by_transformers / "vit"
    shotgap.embed(NEW, encoder=folder / "source", out=tmp_path / "today.npz")
    assert_same_answers(folder / "model-of-features", tmp_path / "today.npz", expected_in(by_transformers)["vit"])
    assert len(read([folder / "features.npz", tmp_path / "today.npz"], labels=list("aabbcc"))[0]) == 6
    with pytest.raises(InputError, match="other weights"):
        shotgap.predict(folder / "model-of-features", by_transformers / "beit" / "features.npz")


@pytest.mark.slow
def test_a_run_outlives_its_transformers(by_transformers):
    run = by_transformers / "vit" / "run"
    np.testing.assert_allclose(shotgap.embed(NEW, encoder=run).features, expected_in(by_transformers)["run"], atol=1e-4)
    end_of_phase_1 = next(one for one in json.loads((run / "run.json").read_text())["candidates"] if one["phase"] == 1)
    borrowed = shotgap.train(LABELLED, init=run, config=TRAINING).candidates[0]
    assert borrowed["validation_accuracy"] == pytest.approx(end_of_phase_1["validation_accuracy"])


@pytest.mark.slow
def test_an_unfinished_run_resumes_under_another_transformers(by_transformers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(by_transformers / "vit" / "source", "vit")
    shutil.copytree(by_transformers / "vit" / "unfinished-run", "run")
    before = read_tensors(tmp_path / "run" / "checkpoint.safetensors")[1]
    options = {"encoder": "vit", "finetune": True, "config": TRAINING, "discrepancy": interrupting(99)}
    # The tiles pass for copies, and the stored run began with them apart.
    resumed, whole = (
        shotgap.train(LABELLED, out="run", **options),
        shotgap.train(LABELLED, separate_copies=True, **options),
    )
    assert resumed.candidates[:2] == before["metrics"]
    assert [one.get("loss", 0) for one in resumed.candidates] == pytest.approx(
        [one.get("loss", 0) for one in whole.candidates], rel=1e-3
    )


def test_weights_are_saved_under_the_names_of_checkpoints(tmp_path):
    """Those that the hub's own files have, which every version of the library loads."""
    model = shotgap.load(STORED / "format-1" / "transformers-5.27" / "dinov2" / "model").save(tmp_path)
    name = "encoders.0.encoder.backbone.network.model.encoder.layer.0.attention.attention.query.weight"
    assert name in read_tensors(model / "weights.safetensors")[0]


@pytest.mark.parametrize("file", ["model/weights", "run/weights", "run/phase1"])
def test_one_changed_byte_in_the_weights_is_noticed(tmp_path, file):
    shutil.copytree(STORED / "format-2", tmp_path, dirs_exist_ok=True)
    path = tmp_path / f"{file}.safetensors"
    content = bytearray(path.read_bytes())
    content[-5] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"{path.name} does not match its checksum"):
        shotgap.train(LABELLED, init=path.parent) if "phase1" in file else shotgap.load(path.parent)


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize(
    ("key", "value"), [("scale", None), ("scale", float("nan")), ("classes", "abc"), ("calibrated", [])]
)
def test_a_wrong_value_in_the_document_is_named(tmp_path, version, key, value):
    file = shutil.copytree(STORED / f"format-{version}" / "model", tmp_path / "model") / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {key: value}))
    with pytest.raises(InputError, match=f"model.json is damaged, at `{key}`"):
        shotgap.load(file.parent)


def test_a_family_outside_the_tables_is_saved_under_its_checkpoints_names(tmp_path):
    settings = {
        "depths": [1],
        "sr_ratios": [1],
        "hidden_sizes": [4],
        "num_attention_heads": [1],
        "num_encoder_blocks": 1,
    }
    source = transformers.SegformerModel(transformers.SegformerConfig(**settings))
    source.save_pretrained(tmp_path)
    # As format 1 stored it: under the names that it has in memory.
    rebuilt = rebuild_transformers({"config": source.config.to_dict()}, source.state_dict())
    assert rebuilt.to_checkpoint(rebuilt.model.state_dict()).keys() == load_file(tmp_path / "model.safetensors").keys()
