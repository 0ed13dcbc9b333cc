"""The benchmarks' own file layouts, `download` and `reproduce`, on small files built here."""

import functools
import hashlib
import http.server
import io
import json
import pickle
import re
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from samples import QUICK, picture, read, write_class_split, write_image

import shotgap
from shotgap import InputError
from shotgap.data.splits import BENCHMARKS, PARTS, published_split
from shotgap.research import download
from shotgap.research.paper.published import published

EACH = 8


def dump(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(content, protocol=2))


def part_arrays(part, classes=5):
    labels = np.repeat(np.arange(classes), EACH)
    return np.stack([picture(10 * PARTS.index(part) + label, row) for row, label in enumerate(labels)]), labels


def png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def write_part(layout, folder, part):
    pixels, labels = part_arrays(part)
    names = [f"{part}{label}" for label in range(5)]
    if layout in ("CIFAR_FS_{}.pickle", "{}.pickle"):
        dump(folder / layout.format(part), {b"data": pixels, b"labels": (7 * labels + PARTS.index(part)).tolist()})
    elif layout == "category split":
        name = "train_phase_train" if part == "train" else part
        dump(folder / f"miniImageNet_category_split_{name}.pickle", {"data": pixels, "labels": labels})
        dump(
            folder / f"miniImageNet_category_split_train_phase_{part.replace('train', 'val')}.pickle",
            {"data": pixels[:1], "labels": [0]},
        )
    elif layout == "cache":
        rows = {name: np.flatnonzero(labels == label).tolist() for label, name in enumerate(names)}
        dump(
            folder / f"mini-imagenet-cache-{part.replace('val', 'validation')}.pkl",
            {"image_data": pixels, "class_dict": rows},
        )
    elif layout == "csv":
        (folder / "images").mkdir(exist_ok=True)
        for row, image in enumerate(pixels):
            (folder / "images" / f"{part}{row:02}.jpg").write_bytes(png(image))
        (folder / f"{part}.csv").write_text(
            "filename,label\n" + "".join(f"{part}{row:02}.jpg,{names[label]}\n" for row, label in enumerate(labels))
        )
    elif layout == "tiered png":
        dump(folder / f"{part}_images_png.pkl", [np.frombuffer(png(image), np.uint8)[:, None] for image in pixels])
        dump(folder / f"{part}_labels.pkl", {"label_specific": labels, "label_specific_str": names})
    else:
        np.savez_compressed(folder / f"{part}_images.npz", images=pixels[..., ::-1])
        dump(folder / f"{part}_labels.pkl", {"labels": labels})


def write_benchmark(layout, folder):
    folder.mkdir(exist_ok=True)
    for part in PARTS:
        write_part(layout, folder, part)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "layout", ["CIFAR_FS_{}.pickle", "{}.pickle", "category split", "cache", "csv", "tiered png", "tiered npz"]
)
def test_every_layout_gives_the_same_pixels_and_split(tmp_path, layout):
    data, _ = read(write_benchmark(layout, tmp_path))
    assert (data.has_class_split, len(data.classes)) == (True, 15)
    for part in PARTS:
        own, (pixels, labels) = data.select(data.splits == part), part_arrays(part)
        np.testing.assert_array_equal([own.images.open(row) for row in own.source_rows], pixels)
        assert len(set(zip(own.labels, labels, strict=True))) == len(own.classes) == 5


def write_cifar100(folder):
    names = sorted(name for listed in published_split("cifar-fs").values() for name in listed)
    dump(folder / "cifar-100-python" / "meta", {b"fine_label_names": [name.encode() for name in names]})
    for number, batch in enumerate(("train", "test")):
        planar = np.stack([picture(kind, number, size=32).transpose(2, 0, 1).ravel() for kind in range(100)])
        dump(folder / "cifar-100-python" / batch, {b"data": planar, b"fine_labels": list(range(100))})
    return folder


@pytest.mark.parametrize(("benchmark", "sizes"), [("cifar-fs", [128, 32, 40]), ("fc100", [120, 40, 40])])
def test_cifar100_is_planar_and_split_by_class(tmp_path, benchmark, sizes):
    data, _ = read(write_cifar100(tmp_path), benchmark=benchmark)
    assert [(data.splits == part).sum() for part in PARTS] == sizes
    np.testing.assert_array_equal(data.images.open(101), picture(1, 1, size=32))
    assert data.labels[101] == "aquarium_fish"


def test_the_published_splits_have_their_sizes():
    sizes = [[len(set(published_split(name)[part])) for part in PARTS] for name in BENCHMARKS]
    assert sizes == [[64, 16, 20], [60, 20, 20], [64, 16, 20], [1028, 172, 423], [351, 97, 160]]


def test_a_python_2_pickle_is_read(tmp_path):
    # Python 2 wrote bytes as `str`, and NumPy's module was numpy.core.
    pixels = np.full((1, 2, 2, 3), 200, np.uint8)
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01(K\x01K\x02K\x02K\x03t"
    array += b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R\x89U\x0c" + pixels.tobytes() + b"tb"
    (tmp_path / "test.pickle").write_bytes(b"\x80\x02}(U\x04data" + array + b"U\x06labels]K\x05au.")
    np.testing.assert_array_equal(read(tmp_path / "test.pickle")[0].images.open(0), pixels[0])


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_bad_pickles_are_refused(tmp_path):
    cases = {
        pickle.dumps({"data": Touches(tmp_path / "ran")}): "tries to run",
        b"<!DOCTYPE html><title>Quota exceeded</title>": "HTML page",
        pickle.dumps({"data": np.zeros(99)})[:60]: "Download it again",
        pickle.dumps({"images": 1}): "has no `labels`",
    }
    for content, cause in cases.items():
        (tmp_path / "train.pickle").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            read(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def server(tmp_path, monkeypatch, empty_cache):
    """Serves small stand-ins for the real archives on loopback, and makes their checksums the expected ones."""
    served = tmp_path / "served"
    shutil.make_archive(served / "cifar-100-python", "gztar", write_cifar100(tmp_path / "cifar"))
    alphabet = {
        part: [name for name in names if name.endswith("01")][:3] for part, names in published_split("omniglot").items()
    }
    for half, part in (("background", "train"), ("evaluation", "test")):
        for kind, name in enumerate(alphabet[part]):
            write_image(tmp_path / half / f"images_{half}" / name / "1.png", kind, len(half) + len(part))
        shutil.make_archive(served / f"images_{half}", "zip", tmp_path / half)
    httpd = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    )
    threading.Thread(target=httpd.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{httpd.server_port}"

    def stand_in(source):
        name = source.url.rsplit("/")[-1]
        return download.Source(f"{url}/{name}", "md5:" + hashlib.md5((served / name).read_bytes()).hexdigest())

    monkeypatch.setattr(
        download, "SOURCES", {name: list(map(stand_in, sources)) for name, sources in download.SOURCES.items()}
    )
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield url
    httpd.shutdown()
    httpd.server_close()


@pytest.mark.slow
@pytest.mark.parametrize(("benchmark", "test_classes"), [("cifar-fs", 20), ("fc100", 20), ("omniglot", 3)])
def test_a_download_is_ready_to_use(server, tmp_path, cli, benchmark, test_classes):
    assert cli("download", benchmark, "--out", tmp_path / "out").status == 0
    data, _ = read(tmp_path / "out")
    found = set(data.labels[data.splits == "test"])
    assert len(found) == test_classes
    assert all(name.endswith(tuple(published_split(benchmark)["test"])) for name in found)


def test_a_failed_download_leaves_nothing(server, tmp_path):
    with pytest.raises(InputError, match="cannot be fetched"):
        shotgap.download("fc100", out=tmp_path / "out", mirror_url=f"{server}/nowhere")
    (tmp_path / "served" / "cifar-100-python.tar.gz").write_text("<html>")
    with pytest.raises(InputError, match="not the expected file"):
        shotgap.download("fc100", out=tmp_path / "out")
    with pytest.raises(InputError, match=r"image-net\.org"):
        shotgap.download("mini-imagenet", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_papers_figures_belong_to_one_backbone():
    assert published("accuracy", "cifar-fs", "convnet64", "pn", "kl", 1) == 68.62
    assert published("accuracy", "mini-imagenet", "resnet12", "rr", "mse", 5) == 80.94
    assert published("discrepancy", "mini-imagenet", "resnet12", "pn", "phase1", 1) == 39.32
    for quantity in ("floor", "discrepancy"):
        assert published(quantity, "mini-imagenet", "convnet64", "pn", "phase1", 1) is None
    assert published("accuracy", "cifar-fs", "convnet64", "pn", "control", 1) is None


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["tiered png", "tiered npz"])
def test_reproduce_runs_a_subset_and_resumes(tmp_path, cli, layout):
    data, out = write_benchmark(layout, tmp_path / "data"), tmp_path / "out"
    (tmp_path / "quick.toml").write_text(
        "".join(f"{name} = {value}\n" for name, value in (QUICK | {"epochs": 1}).items())
    )
    words = [
        "reproduce",
        data,
        "--out",
        out,
        "--config",
        tmp_path / "quick.toml",
        "--episodes",
        10,
        "--learner",
        "pn",
        "--json",
    ]
    assert [item["name"] for item in cli(*words, "--variant", "kl", "--dry-run").json["remaining"]] == [
        "phase 1",
        "kl-pn-seed0",
    ]
    assert not out.exists()

    cli(*words, "--variant", "phase1")
    assert "| learner | shot | phase 1 | dis_KL's control | dis_KL |" in (out / "tables.md").read_text()
    first = (out / "cells" / "phase1-pn-seed0.safetensors").stat().st_mtime_ns
    result = cli(*words, "--variant", "phase1,control,kl", "--seeds", "0,1" if "npz" in layout else "0").json
    assert (out / "cells" / "phase1-pn-seed0.safetensors").stat().st_mtime_ns == first
    assert result["cells"] == json.loads((out / "results.json").read_text())["cells"]

    def accuracy(variant):
        return np.mean(
            [cell["held-out"]["1"]["accuracy"]["mean"] for cell in result["cells"] if cell["variant"] == variant]
        )

    (paired,) = (
        row for row in result["differences"] if (row["variant"], row["baseline"], row["shot"]) == ("kl", "control", 1)
    )
    assert paired["accuracy"]["mean"] == pytest.approx(accuracy("kl") - accuracy("control"), abs=1e-6)
    assert "| LR | 1 | not run | not run | not run | not run |" in (out / "tables.md").read_text()
    assert r"dis\_KL" in (out / "tables.tex").read_text()
    assert Image.open(out / "figure1.png").width > 1000
    without_config = [word for word in words if word not in ("--config", tmp_path / "quick.toml")]
    assert cli(*without_config, "--variant", "kl", "--dry-run").json["settings"] == result["settings"]
    assert "other settings (recipes" in cli(*without_config, "--config", "paper").err
    assert "other settings (episodes" in cli(*words, "--episodes", 11).err


@pytest.mark.slow
@pytest.mark.parametrize(("encoder", "weight_decay"), [("convnet64", 2e-4), ("resnet12", 5e-4)])
def test_tiered_imagenet_takes_its_own_recipe(tmp_path, encoder, weight_decay):
    rng = np.random.default_rng(0)
    for part, names in published_split("tiered-imagenet").items():
        labels = np.arange(len(names)).repeat(EACH if part == "test" else 2)
        dump(tmp_path / "data" / f"{part}_labels.pkl", {"labels": labels})
        np.savez(tmp_path / "data" / f"{part}_images.npz", images=rng.integers(0, 256, (len(labels), 16, 16, 3), "u1"))
    options = {"benchmark": "tiered-imagenet", "encoder": encoder, "variant": "phase1", "episodes": 10}
    settings = shotgap.reproduce(tmp_path / "data", out=tmp_path / "grid", dry_run=True, **options).settings
    recipe = settings["recipes"]["phase1"]
    assert settings["benchmark"] == "tiered-imagenet"
    assert (recipe["batch_size"], recipe["weight_decay"]) == (128, weight_decay)


@pytest.mark.slow
def test_each_phase_names_the_hardware_that_trained_it(tmp_path, monkeypatch):
    data = write_class_split(tmp_path / "data")
    (tmp_path / "quick.toml").write_text("epochs = 1\nsteps = 1\nvalidations = 1\nvalidation_episodes = 20\n")
    options = {"encoder": "convnet64", "config": tmp_path / "quick.toml"}
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"cpu_name": "Server"})
    shotgap.train(data, out=tmp_path / "base", steps=0, device="cpu", **options)
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"cpu_name": "Laptop"})
    options |= {"learner": "pn", "variant": "phase1,kl", "episodes": 10, "device": "cpu"}
    shotgap.reproduce(data, out=tmp_path / "grid", init=tmp_path / "base", **options)
    costs = re.findall(r"(\d) took [\d.]+ hours on (\w+)", (tmp_path / "grid" / "tables.md").read_text())
    assert costs == [("1", "Server"), ("2", "Laptop")]


@pytest.mark.slow
def test_two_backbones_are_compared_on_the_same_episodes(tmp_path):
    write_class_split(tmp_path / "data")
    (tmp_path / "untrained.toml").write_text("epochs = 0\nvalidation_episodes = 20\n")
    options = {"config": tmp_path / "untrained.toml", "learner": "pn", "variant": "phase1", "episodes": 10}
    narrow = shotgap.reproduce(tmp_path / "data", out=tmp_path / "narrow", **options)
    options |= {"out": tmp_path / "wide", "encoder": "resnet12", "beside": tmp_path / "narrow"}
    with pytest.raises(InputError, match=r"other test episodes \(seed"):
        shotgap.reproduce(tmp_path / "data", seed=1, **options)
    wide = shotgap.reproduce(tmp_path / "data", **options)

    first, second = (one.cells[0]["held-out"]["1"]["discrepancy"]["mean"] for one in (wide, narrow))
    assert wide.differences[0]["discrepancy"]["mean"] == pytest.approx(first - second, abs=1e-6)
    verdicts = [claim.verdict for one in (narrow, wide) for claim in one.claims if claim.claim.startswith("Wider")]
    assert [verdict == "not tested" for verdict in verdicts] == [True, False]
