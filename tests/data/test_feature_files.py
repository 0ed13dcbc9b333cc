import json

import numpy as np
import pyarrow
import pytest
import torch
from pyarrow import parquet
from safetensors.numpy import save_file
from samples import QUICK, clusters, picture, read

import shotgap
from shotgap import InputError

FEATURES, NAMES = clusters([4, 4, 4])
NUMBERS = np.repeat([7, 10, 200], 4)

WRITERS = {
    "text.npz": (lambda path: np.savez(path, features=FEATURES, labels=NAMES), NAMES),
    "bytes.npz": (lambda path: np.savez(path, features=FEATURES.astype(float), labels=NAMES.astype("S")), NAMES),
    "numbers.npz": (lambda path: np.savez_compressed(path, features=FEATURES, labels=NUMBERS), NUMBERS),
    "numbers.safetensors": (lambda path: save_file({"features": FEATURES, "labels": NUMBERS}, path), NUMBERS),
    "text.safetensors": (
        lambda path: save_file({"features": FEATURES}, path, {"labels": json.dumps(NAMES.tolist())}),
        NAMES,
    ),
    "text.pt": (lambda path: torch.save({"features": torch.tensor(FEATURES), "labels": NAMES.tolist()}, path), NAMES),
    "easyfsl.parquet.gzip": (
        lambda path: parquet.write_table(pyarrow.table({"embedding": list(FEATURES), "class_name": NAMES}), path),
        NAMES,
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_kinds_of_feature_file(tmp_path, name):
    write, labels = WRITERS[name]
    write(tmp_path / name)
    data, _ = read(tmp_path / name)
    np.testing.assert_array_equal(data.matrix, FEATURES)
    assert data.labels.tolist() == labels.astype(str).tolist()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            {"features": np.where(np.isin(np.arange(12), [2, 9])[:, None], np.nan, FEATURES), "labels": NAMES},
            "2 rows: 2, 9",
        ),
        ({"features": FEATURES + np.inf, "labels": NAMES}, "12 rows"),
        ({"features": FEATURES, "labels": NAMES[:5]}, "12 rows but 5 labels"),
        ({"features": FEATURES[0], "labels": NAMES}, "shape"),
        ({"x": FEATURES, "y": NAMES}, "no `features`; it holds x, y"),
        ({"features": FEATURES}, "No image has a label"),
        ({"features": FEATURES, "labels": NAMES.astype(object)}, "Python objects"),
        ({"features": FEATURES, "labels": NAMES, "meta": '{"format": 99}'}, "Upgrade"),
        ({"features": np.zeros((2, 70_000)), "labels": [0, 1]}, "the limit is 65,536"),
    ],
)
def test_bad_feature_files(tmp_path, content, cause):
    np.savez(tmp_path / "bad.npz", **content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "bad.npz")


@pytest.mark.parametrize("suffix", ["npz", "npy", "pt", "safetensors", "parquet"])
@pytest.mark.parametrize("content", [b"", b"junk" * 9])
def test_damaged_feature_files(tmp_path, suffix, content):
    (tmp_path / f"bad.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match="bad"):
        read(tmp_path / f"bad.{suffix}")


LABELS_IN_ORDER = {
    "labels.npy": lambda path: np.save(path, NAMES),
    "lines.txt": lambda path: path.write_text("\n".join(NAMES) + "\n"),
    "column.csv": lambda path: path.write_text("\n".join(["label", *NAMES])),
    "named.csv": lambda path: path.write_text(
        "path,label\n" + "".join(f"{9 - i}.jpg,{n}\n" for i, n in enumerate(NAMES))
    ),
    "numbered.csv": lambda path: path.write_text(
        "path,label\n" + "".join(f"{i},{NAMES[i]}\n" for i in range(12)[::-1])
    ),
}


@pytest.mark.parametrize("name", LABELS_IN_ORDER)
def test_a_npy_file_takes_its_labels_from_a_second_file(tmp_path, name):
    np.save(tmp_path / "f.npy", FEATURES)
    np.save(tmp_path / "short.npy", FEATURES[:5])
    LABELS_IN_ORDER[name](tmp_path / name)
    data, _ = read([tmp_path / "f.npy", tmp_path / name])
    np.testing.assert_array_equal(data.matrix, FEATURES)
    assert data.labels.tolist() == NAMES.tolist()
    with pytest.raises(InputError, match=r"5 rows|rows that the feature file lacks"):
        read([tmp_path / "short.npy", tmp_path / name])


def test_a_npy_file_of_images(tmp_path):
    np.save(tmp_path / "x.npy", np.stack([picture(0, 0), picture(1, 0)]))
    np.save(tmp_path / "y.npy", [3, 4])
    data, _ = read([tmp_path / "x.npy", tmp_path / "y.npy"])
    np.testing.assert_array_equal(data.images.open(1), picture(1, 0))
    assert data.classes == ["3", "4"]


@pytest.mark.slow
@pytest.mark.parametrize("scale", [2.0**64, 2.0**600, 2.0**-100])
def test_the_size_of_features_changes_nothing(scale):
    features, labels = clusters([10] * 4, noise=2)
    expected = shotgap.diagnose((features, labels), episodes=20)
    assert shotgap.diagnose((features.astype(float) * scale, labels), episodes=20).results == expected.results


@pytest.mark.slow
def test_measuring_the_file_equals_measuring_the_images(photos, run, tmp_path):
    reading = {"group_by": r"(\d\d\d)\.png"}
    shotgap.embed(photos, encoder=run, out=tmp_path / "f.npz", **reading)
    from_images = shotgap.diagnose(photos, encoder=run, learner="pn", episodes=20, **reading).to_dict()
    from_file = shotgap.diagnose(tmp_path / "f.npz", learner="pn", episodes=20).to_dict()
    assert from_file | {"next_command": None} == from_images | {"next_command": None}


@pytest.mark.slow
def test_features_from_another_encoder_are_refused(photos, tmp_path):
    for name, resize in (("one", "squash"), ("other", "pad")):
        shotgap.embed(photos, encoder="pixels", image_size=4, resize=resize, out=tmp_path / f"{name}.npz")
    run = shotgap.train(tmp_path / "one.npz", out=tmp_path / "run", config=QUICK)
    model = shotgap.fit(tmp_path / "one.npz", encoder=run)
    assert shotgap.predict(model, tmp_path / "one.npz").images == 240
    for refused in (
        lambda: shotgap.evaluate(tmp_path / "other.npz", encoder=run),
        lambda: shotgap.predict(model, tmp_path / "other.npz"),
        lambda: shotgap.predict(model, FEATURES),
        lambda: shotgap.predict(model, photos),
    ):
        with pytest.raises(InputError, match=r"expects|takes features"):
            refused()
