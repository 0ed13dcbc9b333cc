import copy
import json
import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
import timm
import torch
import transformers
from cache_writer import write_rows
from samples import QUICK, picture, write_classes, write_image
from tiny_models import FAMILIES, PHOTOS, save_family

import shotgap
from shotgap import InputError
from shotgap._utils.storage.tensor_files import read_tensors
from shotgap.encoders import batches
from shotgap.encoders.cache import open_cache
from shotgap.encoders.encoder import Backbone


def downloaded(load):
    try:
        return load()
    except Exception as error:
        pytest.skip(f"the model cannot be downloaded here: {type(error).__name__}")


def assert_same_features(ours, theirs):
    # Resizing in torchvision and in Pillow can differ by one grey level.
    assert np.abs(ours - theirs.numpy()).max() < 0.02 * theirs.abs().max()
    assert torch.cosine_similarity(torch.tensor(ours), theirs).min() > 0.9999


@pytest.mark.slow
@torch.no_grad()
def test_dinov2_equals_its_documented_path(model_hub):
    name = "facebook/dinov2-small"
    model, processor = downloaded(
        lambda: (transformers.AutoModel.from_pretrained(name), transformers.AutoImageProcessor.from_pretrained(name))
    )
    assert_same_features(
        shotgap.embed(PHOTOS, encoder=name, resize="crop").features,
        model(**processor(PHOTOS, return_tensors="pt")).pooler_output,
    )


@torch.no_grad()
def test_timm_resnet18_equals_its_documented_path(model_hub):
    model = downloaded(lambda: timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    ours = shotgap.embed(PHOTOS, encoder="timm/resnet18.a1_in1k", resize="crop").features
    np.testing.assert_allclose(ours, model(torch.stack([transform(photo) for photo in PHOTOS])), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_its_documented_feature_and_survives_without_its_source(tmp_path, photos, family):
    source = tmp_path / "source"
    expected = save_family(family, source)
    assert_same_features(
        shotgap.embed(PHOTOS, encoder=source, resize="squash" if family == "vit" else "crop").features, expected
    )
    fitted = shotgap.fit(photos, encoder=source, image_size=16, learner="pn", out=tmp_path / "model")
    shutil.rmtree(source)
    assert shotgap.predict(tmp_path / "model", PHOTOS).predictions == shotgap.predict(fitted, PHOTOS).predictions


@pytest.mark.slow
def test_a_local_timm_model_at_another_size(tmp_path, photos):
    network = timm.create_model("test_vit")
    timm.models._hub.save_for_hf(network, tmp_path / "source", safe_serialization=True)
    fitted = shotgap.fit(photos, encoder=tmp_path / "source", image_size=32, learner="pn", out=tmp_path / "model")
    assert shotgap.predict(tmp_path / "model", PHOTOS).predictions == shotgap.predict(fitted, PHOTOS).predictions


@pytest.mark.slow
def test_finetune_trains_the_backbone_and_the_default_leaves_it_alone(tmp_path, photos):
    save_family("dinov2", tmp_path / "source")
    options = {"encoder": tmp_path / "source", "image_size": 16, "config": QUICK}
    runs = [
        shotgap.train(photos, out=tmp_path / str(finetune), finetune=finetune, **options) for finetune in (False, True)
    ]
    assert [run.trains for run in runs] == ["adapter", "backbone"]
    frozen = shotgap.load(runs[0]).backbone
    tuned = read_tensors(tmp_path / "True" / "phase1.safetensors")[0]
    source = transformers.AutoModel.from_pretrained(tmp_path / "source").layernorm.weight
    assert torch.equal(frozen.network.model.layernorm.weight, source)
    assert not torch.equal(tuned["body.network.model.layernorm.weight"], source)


def test_code_in_a_model_folder_is_never_run(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}))
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="never runs"):
        shotgap.embed(PHOTOS, encoder=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["someone/absent", "no_such_timm_model"])
def test_a_model_that_cannot_be_had_names_what_works_offline(monkeypatch, name):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="work offline: pixels"):
        shotgap.embed(PHOTOS, encoder=name)


def test_mirror_averages_the_two_views():
    image = picture(0, 0)
    plain = shotgap.embed([image, image[:, ::-1]], encoder="convnet64").features
    np.testing.assert_allclose(
        shotgap.embed([image], encoder="convnet64", mirror=True).features[0], plain.mean(axis=0), atol=1e-6
    )


@pytest.fixture
def encoded(monkeypatch, empty_cache):
    """The size of each batch that reached an encoder."""
    sizes, read = [], Backbone.extract
    monkeypatch.setattr(
        Backbone, "extract", lambda self, pixels, *names: (sizes.append(len(pixels)), read(self, pixels, *names))[1]
    )
    return sizes


def test_the_cache_embeds_only_what_is_new_and_is_never_stale(tmp_path, run, encoded, cli):
    folder, encoder = write_classes(tmp_path / "photos", 2, 5), shotgap.load(run)

    def embedded(encoder=encoder, **options):
        encoded.clear()
        shotgap.embed(folder, encoder=encoder, **options)
        return sum(encoded)

    assert [embedded(), embedded()] == [10, 0]
    write_classes(folder, 2, 5, first=5)
    (folder / "kind00" / "000.png").rename(folder / "kind01" / "moved.png")
    assert embedded() == 10
    write_image(folder / "kind00" / "001.png", 7, 7)
    assert embedded() == 1
    retrained = copy.deepcopy(encoder)
    next(retrained.parameters()).data += 1e-3
    assert [embedded(retrained), embedded(resize="pad"), embedded(mirror=True), embedded()] == [20, 20, 20, 0]
    assert cli("cache", "--json").json["bytes"]["features"] > 0
    cli("cache", "--clear")
    assert embedded() == 20


def test_an_interrupted_embedding_keeps_its_work(photos, encoded, monkeypatch):
    monkeypatch.setattr(batches, "batch_size", lambda *_: 100)
    with monkeypatch.context() as patch:
        read = Backbone.extract
        patch.setattr(Backbone, "extract", lambda *arguments: signal_interrupt() if encoded else read(*arguments))
        with pytest.raises(KeyboardInterrupt):
            shotgap.embed(photos, encoder="pixels")
    shotgap.embed(photos, encoder="pixels")
    assert encoded == [100, 100, 40]


def signal_interrupt():
    raise KeyboardInterrupt


@pytest.mark.slow
def test_two_processes_share_the_cache(empty_cache):
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        list(pool.map(write_rows, [0, 50]))
    with open_cache("shared") as cache:
        assert cache.has(np.arange(200)).tolist() == [True] * 150 + [False] * 50
        assert cache.read(np.arange(150))["output"][:, 0].tolist() == list(range(150))
