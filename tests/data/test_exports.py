"""Data as other tools export it."""

import io
import json
import pickle
import shutil
from collections import Counter
from contextlib import suppress

import numpy as np
import pyarrow
import pytest
from exports import rows_of, task, write_export
from hypothesis import given, settings, strategies as st
from PIL import Image
from pyarrow import parquet
from samples import picture, read, write_tree

import shotgap
from shotgap import InputError
from shotgap._utils.options.read import ReadOptions
from shotgap.data.tables import read_entries

SPLIT = ["train/1.png", "train/2.png", "test/1.png"]
SPLIT_ROWS = ["test/1.png nut test", "train/1.png bolt train", "train/2.png nut train"]
FLAT, FLAT_ROWS = ["images/1.png", "images/2.png"], ["images/1.png bolt ", "images/2.png nut "]
SORTED, SORTED_ROWS = (
    ["bolt/1.png", "bolt/2.png", "nut/1.png"],
    ["bolt/1.png bolt ", "bolt/2.png bolt ", "nut/1.png nut "],
)

# images, other files, each labelled image with its class and part, and a word of the warning
EXPORTS = {
    "Hugging Face CSV": (
        SPLIT,
        {
            "train/metadata.csv": "file_name,label\n1.png,bolt\n2.png,nut",
            "test/metadata.csv": "file_name,label\n1.png,nut",
        },
        SPLIT_ROWS,
        "",
    ),
    "Hugging Face JSON Lines": (
        FLAT,
        {
            "metadata.jsonl": '{"file_name": "images/1.png", "label": "bolt"}\n\n'
            '{"label": "nut", "file_name": "images/2.png"}\n'
        },
        FLAT_ROWS,
        "",
    ),
    "Hugging Face, one table for all parts": (
        SPLIT,
        {"metadata.csv": "file_name,label\ntrain/1.png,bolt\ntrain/2.png,nut\ntest/1.png,nut"},
        SPLIT_ROWS,
        "",
    ),
    "masks of the same names": ([*FLAT, "masks/1.png"], {"t.csv": "id,label\n1,bolt\n2,nut"}, FLAT_ROWS, "no label"),
    "a label column of another name": (SORTED, {"t.csv": "file,dx\nnut/1.png,x"}, SORTED_ROWS, "`label_column`"),
    "Roboflow": (
        SPLIT,
        {
            "README.roboflow.txt": "Parts - v1\nIt has 3 images.",
            "train/_classes.csv": "filename, bolt, nut\n1.png, 1, 0\n2.png, 0, 1",
            "test/_classes.csv": "filename, bolt, nut\n1.png, 0, 1",
        },
        SPLIT_ROWS,
        "",
    ),
    "Kaggle": (
        ["train_images/1.png", "train_images/2.png", "test_images/1.png"],
        {"trainLabels.csv": "id,label\n1,bolt\n2,nut", "test.csv": "id\n1", "sampleSubmission.csv": "id,label\n1,bolt"},
        ["train_images/1.png bolt ", "train_images/2.png nut "],
        "1 image with no label",
    ),
    "a table for each part": (
        ["images/1.png", "images/2.png", "images/3.png"],
        {"train.csv": "image,label\n1,bolt\n2,nut", "valid.csv": "image,label\n3,nut", "test.csv": "image\n4"},
        ["images/1.png bolt train", "images/2.png nut train", "images/3.png nut val"],
        "",
    ),
    "Tiny ImageNet": (
        ["train/bolt/images/1.png", "train/nut/images/2.png", "val/images/3.png", "test/images/4.png"],
        {
            "wnids.txt": "bolt\nnut",
            "train/bolt/bolt_boxes.txt": "1.png\t0\t0\t5\t5",
            "val/val_annotations.txt": "3.png\tnut\t0\t0\t5\t5",
        },
        ["train/bolt/images/1.png bolt train", "train/nut/images/2.png nut train", "val/images/3.png nut val"],
        "1 image with no label",
    ),
    "FiftyOne": (
        ["train/data/1.png", "train/data/2.png", "test/data/1.png"],
        {
            "train/labels.json": {"classes": ["bolt", "nut"], "labels": {"1": 0.0, "2": {"label": 1, "confidence": 1}}},
            "test/labels.json": {"classes": None, "labels": {"1": "nut"}},
        },
        [row.replace("/", "/data/") for row in SPLIT_ROWS],
        "",
    ),
    "Label Studio": (
        [*FLAT, "images/3.png"],
        {
            "project-3.json": [
                task("/data/upload/3/0a1b2c3d-1.png", "bolt", "bolt"),
                task("s3://bucket/2.png", "nut"),
                task("/data/upload/3/ffffffff-3.png", predictions=task("", "nut")["annotations"]),
            ]
        },
        FLAT_ROWS,
        "1 image with no label",
    ),
    "Label Studio JSON-MIN": (
        FLAT,
        {
            "min.json": [
                {"image": "/data/upload/3/0a1b2c3d-1.png", "choice": "bolt"},
                {"image": "2.png", "choice": "nut"},
            ]
        },
        FLAT_ROWS,
        "",
    ),
    "COCO": (
        FLAT,
        {
            "annotations/all.json": {
                "images": [{"id": 7, "file_name": "1.png"}, {"id": 8, "file_name": "2.png"}],
                "categories": [{"id": 1, "name": "nut"}, {"id": 2, "name": "bolt"}],
                "annotations": [{"image_id": 8, "category_id": 1}, {"image_id": 7, "category_id": 2}],
            }
        },
        FLAT_ROWS,
        "",
    ),
    "a map": (FLAT, {"labels.json": {"1.png": "bolt", "2.png": ["nut"]}, "info.json": {"year": 2024}}, FLAT_ROWS, ""),
    "a table outranks sites": (
        ["north/1.png", "south/2.png", "west/3.png"],
        {"labels.csv": "path,label\nnorth/1.png,bolt\nsouth/2.png,nut"},
        ["north/1.png bolt ", "south/2.png nut "],
        "outrank the folder names",
    ),
    "a table corrects one image": (
        SORTED,
        {"fixes.csv": "path,label\nnut/1.png,bolt"},
        [*SORTED_ROWS[:2], "nut/1.png bolt "],
        "outrank the folder names",
    ),
    "numbers count the folders": (
        SORTED,
        {"train.txt": "bolt/1.png 0\nnut/1.png 1", "test.txt": "bolt/2.png 0"},
        ["bolt/1.png bolt train", "bolt/2.png bolt test", "nut/1.png nut train"],
        "",
    ),
    "folds are no split": (
        SORTED,
        {"train_1.txt": "bolt/1.png bolt\nnut/1.png nut", "test_2.txt": "bolt/1.png bolt"},
        SORTED_ROWS,
        "more than one part",
    ),
    "other files are no labels": (
        SORTED,
        {
            "predictions.csv": "path,label,confidence,unfamiliar\nbolt/1.png,nut,0.6,false",
            "to-label.csv": "path,label\nbolt/1.png,",
            "sizes.txt": "bolt/1.png 16 16",
            "captions.tsv": "bolt/1.png\tone bolt\nbolt/2.png\tanother\nnut/1.png\ta nut",
            "stale.csv": "path,label\ngone.png,x",
            "broken.json": "{",
        },
        SORTED_ROWS,
        "",
    ),
}


@pytest.mark.parametrize(("images", "files", "expected", "warning"), EXPORTS.values(), ids=EXPORTS)
def test_exports(tmp_path, images, files, expected, warning):
    root = write_export(tmp_path / "export", images, files)
    data, warnings = read(root)
    assert rows_of(data, root) == expected
    assert warning in warnings if warning else not warnings
    archive = shutil.make_archive(tmp_path / "packed", "zip", root)
    assert rows_of(read(archive)[0], archive) == expected


def test_a_table_of_one_part_finds_its_own_images(tmp_path):
    images, files, expected, _ = EXPORTS["Kaggle"]
    assert rows_of(read(write_export(tmp_path, images, files) / "trainLabels.csv")[0], tmp_path) == expected


def test_the_folder_names_can_be_asked_for(tmp_path):
    write_export(tmp_path, *EXPORTS["a table outranks sites"][:2])
    assert read(tmp_path, class_level=1)[0].classes == ["north", "south", "west"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.txt": "1.png 0\n2.png 1", "b.tsv": "1.png\tbolt"}, "both 0 and bolt in .*a.txt, .*b.tsv"),
        ({"labels.csv": "file,species\n1.png,bolt"}, "file, species.*`label_column`"),
        ({"test.csv": "code\n3", "train.csv": "code,grade\n1,a"}, r"train\.csv has no header"),
        ({"labels.json": [task("1.png", "bolt", "nut")]}, r"1\.png \(bolt and nut\)"),
        ({"labels.csv": 'image,choice\n1.png,"{""choices"": [""bolt"", ""nut""]}"'}, r"1\.png \(bolt and nut\)"),
        ({"labels.json": {"classes": ["bolt"], "labels": {"1": 5}}}, "format does not allow"),
    ],
)
def test_unclear_exports_name_the_cause(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        read(write_export(tmp_path, FLAT, files))


@pytest.mark.parametrize(
    "spec",
    [
        {
            "label_names": ["bolt", "nut"],
            "image_names": [f"/home/x/{name}" for name in SORTED],
            "image_labels": [0, 0, 1],
        },
        {"class_names": ["bolt", "nut"], "class_roots": ["./data/images/bolt", "./data/images/nut"]},
        {"train": [[name, 0, name.split("/")[0]] for name in SORTED], "val": []},
    ],
    ids=["a file list", "easyfsl", "CoOp"],
)
def test_the_specs_of_few_shot_code(tmp_path, spec):
    write_export(tmp_path, [f"images/{name}" for name in SORTED], {"spec.json": spec})
    rows = rows_of(read(tmp_path / "spec.json")[0], tmp_path / "images")
    assert [row.removesuffix("train") for row in rows] == SORTED_ROWS


def as_fiftyone(pairs):
    classes = sorted({label for _, label in pairs})
    return {"classes": classes, "labels": {path: classes.index(label) for path, label in pairs}}


def as_coco(pairs):
    return {
        "images": [{"id": row, "file_name": path} for row, (path, _) in enumerate(pairs)],
        "categories": [{"id": -row, "name": label} for row, (_, label) in enumerate(pairs)],
        "annotations": [{"image_id": row, "category_id": -row} for row in range(len(pairs))],
    }


def as_file_list(pairs):
    paths, labels = zip(*pairs, strict=True)
    return {"label_names": labels, "image_names": paths, "image_labels": list(range(len(pairs)))}


JSON_WRITERS = [
    dict,
    as_fiftyone,
    as_coco,
    as_file_list,
    lambda pairs: [task(*pair) for pair in pairs],
    lambda pairs: [{"file_name": path, "label": label} for path, label in pairs],
    lambda pairs: {"train": [[path, 0, label] for path, label in pairs]},
]


@pytest.mark.parametrize("write", JSON_WRITERS)
@given(st.lists(st.text("a7é猫\"{:'", min_size=1, max_size=5), min_size=1, max_size=5), st.sampled_from([None, 2]))
def test_any_json_gives_back_the_labels(tmp_path, write, labels, indent):
    pairs = [(f"{row}.png", label) for row, label in enumerate(labels)]
    (tmp_path / "t.json").write_text(json.dumps(write(pairs), indent=indent, ensure_ascii=False), encoding="utf-8")
    assert [(entry.path, entry.label) for entry in read_entries(tmp_path / "t.json", ReadOptions())] == pairs


KEYS = st.sampled_from(["labels", "classes", "data", "annotations", "result", "image", "label", "train", "a.png"])
VALUES = st.none() | st.integers(-1, 2) | st.sampled_from(["a.png", ""])


@settings(max_examples=200)
@given(st.recursive(VALUES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3)))
def test_any_other_json_is_read_or_refused(tmp_path, document):
    (tmp_path / "t.json").write_text(json.dumps(document))
    with suppress(InputError):
        assert all(entry.path for entry in read_entries(tmp_path / "t.json", ReadOptions()))


def encoded(kind, number):
    buffer = io.BytesIO()
    Image.fromarray(picture(kind, number)).save(buffer, "PNG")
    return buffer.getvalue()


def test_parquet_as_the_hub_stores_it(tmp_path):
    features = {"img": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": ["nut", "bolt"]}}
    (tmp_path / "data").mkdir()
    shards = {"train-00000-of-00002": [0, 1], "train-00001-of-00002": [1], "test-00000-of-00001": [0, -1]}
    for number, (name, labels) in enumerate(shards.items()):
        table = pyarrow.table(
            {"img": [{"bytes": encoded(abs(label), number), "path": None} for label in labels], "label": labels}
        )
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        parquet.write_table(table.replace_schema_metadata(metadata), tmp_path / "data" / f"{name}.parquet")
    data, warnings = read(tmp_path)
    assert Counter(zip(data.labels, data.splits, strict=True)) == {
        ("nut", "train"): 1,
        ("bolt", "train"): 2,
        ("nut", "test"): 1,
    }
    assert "1 image with no label" in warnings
    one, _ = read(tmp_path / "data" / "train-00000-of-00002.parquet")
    assert one.labels.tolist() == ["nut", "bolt"]
    np.testing.assert_array_equal(one.images.open(1), picture(1, 0))


def test_parquet_of_paths_is_a_label_table(tmp_path):
    write_tree(tmp_path, FLAT)
    parquet.write_table(pyarrow.table({"file_name": FLAT, "label": ["bolt", "nut"]}), tmp_path / "metadata.parquet")
    assert (
        rows_of(read(tmp_path)[0], tmp_path) == rows_of(read(tmp_path / "metadata.parquet")[0], tmp_path) == FLAT_ROWS
    )


PIXELS = np.stack([picture(kind, number) for kind in range(2) for number in range(2)])


@pytest.mark.parametrize("name", ["mini_test.pkl", "download"])
@pytest.mark.parametrize(
    "content",
    [
        {"image_data": PIXELS, "class_dict": {"bolt": [0, 1], "nut": [2, 3]}},
        {"data": PIXELS, "labels": [5, 5, 9, 9], "catname2label": {"bolt": 5, "nut": 9}},
        {"bolt": PIXELS[:2], "nut": PIXELS[2:]},
    ],
)
def test_a_pickle_is_recognised_by_its_content(tmp_path, name, content):
    (tmp_path / name).write_bytes(pickle.dumps(content))
    data, _ = read(tmp_path / name)
    assert data.labels.tolist() == ["bolt", "bolt", "nut", "nut"]
    np.testing.assert_array_equal([data.images.open(row) for row in range(4)], PIXELS)


def test_a_folder_of_pickles_is_split_by_their_names(tmp_path):
    for part, name in (("train", "bolt"), ("test", "nut")):
        (tmp_path / f"mini_{part}.pkl").write_bytes(pickle.dumps({name: PIXELS}))
    data, _ = read(tmp_path)
    assert dict(zip(data.labels, data.splits, strict=True)) == {"bolt": "train", "nut": "test"}


@pytest.mark.parametrize("name", ["images.tar.gz", "images.zip", "f.npz", "labels.csv", "x.parquet", "x.pkl"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n<!DOCTYPE html><html>Try later", "This is an HTML page"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_failed_download_is_called_one(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


def test_one_of_lakes_runs_is_a_fixed_episode(tmp_path):
    images = ["training/class01.png", "training/class02.png", "test/item01.png", "test/item02.png"]
    pairs = "run01/test/item01.png run01/training/class02.png\nrun01/test/item02.png run01/training/class01.png\n"
    run = write_export(tmp_path / "run01", images, {"class_labels.txt": pairs})
    assert rows_of(read(run)[0], run) == [
        "test/item01.png class02 test",
        "test/item02.png class01 test",
        "training/class01.png class01 train",
        "training/class02.png class02 train",
    ]
    with pytest.raises(InputError, match="one fixed episode"):
        shotgap.diagnose(run, encoder="pixels", learner="pn")
    (score,) = shotgap.evaluate(run, encoder="pixels").results
    assert (score.way, score.shot, score.episodes, score.accuracy.interval) == (2, 1, 1, "queries")
    assert shotgap.evaluate(run, model=shotgap.fit(run, encoder="pixels")).data.images == 2
    shutil.copytree(run, tmp_path / "run02")
    with pytest.raises(InputError, match="several fixed episodes"):
        read(tmp_path)
