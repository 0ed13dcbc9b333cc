"""`--encoder FILE.pth`: the checkpoints of FEAT, rfs and MetaOptNet."""

import os
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch
from checkpoint_networks import conv4_maps, conv4_weights, prefixed, resnet12_maps, resnet12_weights
from PIL import Image
from samples import QUICK, picture, write_classes
from torchvision import transforms

import shotgap
from shotgap import InputError

IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
MINI = np.array([[120.39586422, 115.59361427, 104.54012653], [70.68188272, 68.27635443, 72.54505529]]) / 255
RFS_CROPPED = np.array([[125.3, 123.0, 113.9], [63.0, 62.1, 66.7]]) / 255
RFS_CIFAR = [0.5071, 0.4867, 0.4408], [0.2675, 0.2565, 0.2761]
METAOPTNET_CIFAR = np.array([[129.37731888, 124.10583864, 112.47758569], [68.20947949, 65.43124043, 70.45866994]]) / 255

ENDINGS = {
    "max": lambda maps: maps.amax(dim=(2, 3)),
    "mean": lambda maps: maps.mean(dim=(2, 3)),
    "flat": lambda maps: maps.flatten(1),
}
SQUARE, SMALL = (Image.fromarray(picture(0, 0, size)) for size in (84, 32))
WIDE = Image.fromarray(picture(1, 0, 160)[:117])


def prepared(image, statistics, crop=None):
    resize_settings = [transforms.Resize(92), transforms.CenterCrop(crop)] if crop else []
    return transforms.Compose([*resize_settings, transforms.ToTensor(), transforms.Normalize(*statistics)])(image)[None]


def assert_features(image, encoder, expected, **options):
    embedded = shotgap.embed([image], encoder=encoder, **options)
    assert expected.std() > 0.01
    np.testing.assert_allclose(embedded.features, expected, rtol=1e-4, atol=1e-4)
    return " ".join(embedded.warnings)


@pytest.fixture
def save(tmp_path):
    def saved(content, **options):
        torch.save(content, tmp_path / "best.pth", **options)
        return str(tmp_path / "best.pth")

    return saved


@pytest.fixture
def feat_file(save):
    return save({"params": prefixed("encoder.", conv4_weights("FEAT"))})


@pytest.mark.parametrize(
    ("repository", "wrapper", "prefix", "pooling", "statistics", "image", "crop"),
    [
        ("FEAT", "params", "encoder.", "max", IMAGENET, WIDE, 84),
        ("FEAT", "params", "encoder.module.", "max", IMAGENET, WIDE, 84),
        ("FEAT", "params", "", "max", IMAGENET, WIDE, 84),
        ("rfs", "model", "", "mean", MINI, SQUARE, None),
        ("MetaOptNet", "embedding", "module.", "flat", MINI, SQUARE, None),
    ],
)
def test_a_conv4_gives_its_own_features(save, repository, wrapper, prefix, pooling, statistics, image, crop):
    weights = conv4_weights(repository)
    content = {wrapper: prefixed(prefix, weights) | {"fc.weight": torch.ones(2, 8)}, "head": {"scale": torch.ones(1)}}
    expected = ENDINGS[pooling](conv4_maps(repository, weights, prepared(image, statistics, crop)))
    warnings = assert_features(image, save(content, _use_new_zipfile_serialization=False), expected)
    assert f"{repository}'s preprocessing for mini-imagenet is assumed" in warnings
    assert "pooling" not in warnings


@pytest.mark.slow
def test_the_wrapping_of_a_resnet12_tells_its_repository(save):
    weights = resnet12_weights()
    file = save({"params": prefixed("encoder.", weights)})
    assert_features(WIDE, file, resnet12_maps(weights, prepared(WIDE, MINI, 84)).mean(dim=(2, 3)))

    expected = resnet12_maps(weights, prepared(SMALL, RFS_CIFAR)).mean(dim=(2, 3))
    assert assert_features(SMALL, save({"model": weights, "opt": Namespace(dataset="CIFAR-FS")}), expected) == ""
    assert "rfs's pooling=mean is assumed" in assert_features(SMALL, f"{save(weights)}:trained-on=fc100", expected)

    file = save({"embedding": prefixed("module.", weights)}) + ":trained-on=cifar-fs"
    assert assert_features(SMALL, file, resnet12_maps(weights, prepared(SMALL, METAOPTNET_CIFAR)).flatten(1)) == ""


def test_the_saved_arguments_say_how_to_prepare_the_images(save):
    weights = conv4_weights("rfs")
    file = save({"model": weights, "opt": Namespace(dataset="miniImageNet", transform="C")})
    expected = conv4_maps("rfs", weights, prepared(WIDE, RFS_CROPPED, 80)).mean(dim=(2, 3))
    assert assert_features(WIDE, file, expected) == ""


def test_logs_and_an_optimiser_beside_the_weights_do_no_harm(save):
    weights = conv4_weights("FEAT")
    content = {
        "args": Namespace(dataset="TieredImagenet", backbone_class="ConvNet", save_path=Path("runs")),
        "state_dict": prefixed("encoder.", weights),
        "trlog": {"val_acc": [np.float64(0.5)], "curve": np.arange(3)},
        "optimizer": torch.optim.Adam([torch.zeros(1)]).state_dict(),
    }
    blue_first = np.asarray(SQUARE)[..., ::-1].copy()  # as tiered-ImageNet's files hold it
    expected = conv4_maps("FEAT", weights, prepared(blue_first, IMAGENET)).amax(dim=(2, 3))
    before = set(torch.serialization.get_safe_globals())
    assert assert_features(SQUARE, save(content), expected) == ""
    assert set(torch.serialization.get_safe_globals()) == before
    with torch.serialization.safe_globals([Namespace]):  # the host's own
        shotgap.embed([SQUARE], encoder=save(content))
        assert Namespace in torch.serialization.get_safe_globals()


def test_what_is_assumed_can_be_changed(tmp_path):
    weights, folder = conv4_weights("FEAT"), tmp_path / ("S_resnet" if os.name == "nt" else "S:resnet_r:a=0.5")
    folder.mkdir()
    torch.save({name: tensor for name, tensor in weights.items() if "tracked" not in name}, folder / "bare.pt")
    maps = conv4_maps("FEAT", weights, prepared(SMALL, ([0.1, 0.2, 0.3], [0.5] * 3)))
    for pooling, ending in ENDINGS.items():  # in one cache, which must keep them apart
        name = f"{folder / 'bare.pt'}:pooling={pooling}:mean=0.1,0.2,0.3:std=0.5"
        assert assert_features(SMALL, name, ending(maps), image_size=32, resize="squash") == ""


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("size=32", "unknown settings: size"),
        ("pooling=avg", "Use mean, max, flat"),
        ("mean=120,115,104", "Divide grey levels by 255"),
        ("mean=0.5,0.5", "or three with commas"),
        ("std=red", "std must be one number"),
        ("std=0", "above 0"),
        ("trained-on=cifar-fs", "Use mini-imagenet, tiered-imagenet, cub"),
    ],
)
def test_a_bad_setting_is_refused(feat_file, setting, message):
    with pytest.raises(InputError, match=message):
        shotgap.embed([SMALL], encoder=f"{feat_file}:{setting}")


@pytest.mark.slow
def test_it_serves_every_command_and_what_they_store_does_without_it(feat_file, tmp_path, cli):
    data = write_classes(tmp_path / "data", 3, 10, noise=10)
    given = ("--encoder", feat_file, "--image-size", 32)
    outcome = cli("evaluate", data, *given, "--shot", 1, "--episodes", 20, "--json")
    assert "read as FEAT's Conv-4: 32 px, crop" in outcome.err
    assert "random weights" not in outcome.err
    assert outcome.json["results"][0]["accuracy"]["mean"] > 0.6
    assert cli("diagnose", data, *given, "--effort", "quick", "--out", tmp_path / "model").status == 0
    options = {"encoder": feat_file, "image_size": 32}
    before = shotgap.embed(data, **options).features
    adapter = shotgap.train(data, out=tmp_path / "adapter", config=QUICK, **options)
    tuned = shotgap.train(data, out=tmp_path / "tuned", config=QUICK, finetune=True, **options)
    assert (adapter.trains, tuned.trains, tuned.recipe["optimizer"]) == ("adapter", "backbone", "adam")

    Path(feat_file).unlink()
    model = shotgap.load(tmp_path / "model")
    np.testing.assert_allclose(shotgap.embed(data, encoder=model.encoder).features, before, atol=1e-5)
    assert model.predict([picture(kind, 99, noise=10) for kind in range(3)]) == ["kind00", "kind01", "kind02"]
    for run in (adapter, tuned):
        stored, in_memory = (shotgap.embed([SMALL], encoder=one).features for one in (run.path, run))
        np.testing.assert_allclose(stored, in_memory, atol=1e-5)


def test_a_size_that_the_network_cannot_take_is_refused(feat_file, photos):
    with pytest.raises(InputError, match="Use 16 or more"):
        shotgap.embed([SMALL], encoder=feat_file, image_size=8)
    with pytest.raises(InputError, match="cannot train at two"):
        shotgap.train(photos, encoder=f"{feat_file}:pooling=flat", finetune=True, config="mini-imagenet-convnet64")


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.makedirs, (self.path,)


@pytest.mark.slow
@pytest.mark.parametrize("is_zip", [True, False])
def test_a_file_that_would_run_code_is_refused_and_runs_none(save, tmp_path, cli, photos, is_zip):
    content = {"model": conv4_weights("rfs"), "opt": Namespace(hook=MakesAFolder(tmp_path / "ran"))}
    outcome = cli("evaluate", photos, "--encoder", save(content, _use_new_zipfile_serialization=is_zip))
    assert (outcome.status, (tmp_path / "ran").exists()) == (2, False)
    assert "opening it would run os.makedirs" in outcome.err
    assert "weights_only" not in outcome.err


def changed(name, value):
    return {key: tensor for key, tensor in (conv4_weights("rfs") | {name: value}).items() if tensor is not None}


def test_a_network_that_has_collapsed_is_not_used_in_silence(save):
    file = save({"model": changed("layer3.1.bias", torch.full([8], -1e4))}) + ":trained-on=cifar-fs"
    embedded = shotgap.embed([SMALL, WIDE], encoder=file)
    np.testing.assert_allclose(*embedded.features)
    assert "same features for very different images" in " ".join(embedded.warnings)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: torch.nn.Linear(1, 1), r"would run torch\.nn\..*Linear.*state_dict\(\)"),
        (lambda: torch.ones(2), "holds a Tensor"),
        (lambda: {"epoch": 3, "net": conv4_weights("rfs")}, "no weights at its top.*It holds epoch, net"),
        (lambda: {"features": torch.ones(2, 2)}, "no network that shotgap knows: it holds features"),
        (lambda: conv4_weights("FEAT", depth=6), "also has 4.0.bias"),
        (lambda: conv4_weights("FEAT", channels=1), r"block 1 has the shape \(8, 1, 3, 3\)"),
        (lambda: resnet12_weights((4, 4, 4, 4)), r"where a ResNet-12 for colour images has \(64, 3, 3, 3\)"),
        (lambda: conv4_weights("rfs") | prefixed("encoder.", conv4_weights("rfs")), "two networks"),
        (lambda: changed("layer2.1.running_var", None), "lacks layer2.1.running_var"),
        (lambda: changed("layer2.0.bias", torch.ones(3)), "misshapen layer2.0.bias"),
        (lambda: changed("layer2.1.bias", torch.full([8], torch.nan)), "NaN or infinite values in layer2.1.bias"),
        (lambda: changed("layer2.1.bias", torch.ones(8, device="meta")), "no plain values in layer2.1.bias"),
    ],
)
def test_other_content_is_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        shotgap.embed([SMALL], encoder=save(content()))


def test_other_files_are_refused(feat_file):
    file = Path(feat_file)
    for content, message in (
        (file.read_bytes()[:3000], "damaged, cut off"),
        (b"", "not a file from torch.save"),
        (b"<html>", "HTML page"),
        (b"\x80\x02\xff", "it is damaged"),
    ):
        file.write_bytes(content)
        with pytest.raises(InputError, match=message):
            shotgap.embed([SMALL], encoder=file)
    with pytest.raises(InputError, match="no such file"):
        shotgap.embed([SMALL], encoder="absent.pth:pooling=max")
