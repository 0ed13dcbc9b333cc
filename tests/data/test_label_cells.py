"""What a cell of the label column means."""

import json

import numpy as np
import pandas as pd
import pyarrow
import pytest
from pyarrow import parquet
from samples import read, write_tree

from shotgap import InputError
from shotgap._utils.options.read import ReadOptions
from shotgap.data.load import load


def write_table(folder, labels, name="t.csv"):
    """With an image for each label."""
    files = [f"{row:02}.png" for row in range(len(labels))]
    rows = (f'{file},"{label.replace(chr(34), 2 * chr(34))}"\n' for file, label in zip(files, labels, strict=True))
    (write_tree(folder, files) / name).write_text("path,label\n" + "".join(rows), encoding="utf-8")
    return folder / name


@pytest.mark.parametrize("spelling", ["(none of these)", "(None of these)", "none of these", "[NONE OF  THESE]"])
def test_images_of_no_class_are_left_out(tmp_path, spelling):
    table = write_table(tmp_path, ["bolt", spelling, "none"])
    data, _ = read(table)
    assert data.classes == ["bolt", "none"]
    assert read((np.eye(3), ["bolt", spelling, "none"]))[0].classes == ["bolt", "none"]


def test_a_table_of_nothing_but_images_of_no_class(tmp_path):
    table = write_table(tmp_path, ["(none of these)"] * 2)
    with pytest.raises(InputError, match="Every label is"):
        read(table)
    assert len(load(table, ReadOptions(), "optional")) == 0


def labels_of(data, **reading):
    return load(data, ReadOptions(**reading), "optional").labels.tolist()


NO_VALUE = ["#N/A", "#REF!", "#DIV/0!", "#NAME?", "#WERT!", "#¡VALOR!", "Err:502", "<NA>", "\\N", "NULL", "nan", "n/a"]
LABELS = ["NA", "none", "missing", "unknown", "#ff0000", "#1", "Nan", "[bolt]", "(1, 2)", "Smith, John", "nut, wing"]
MEANINGS = {
    **dict.fromkeys([*NO_VALUE, "(blank)", "[]", "{}", '{"part": ""}', "[null]"], ""),
    **dict.fromkeys(['["bolt"]', "['bolt']", "('bolt',)", '{"part": "bolt"}', '{"part": {"bolt": true}}'], "bolt"),
    **{label: label for label in [*LABELS, "nut"]},
}


def test_what_each_cell_means(tmp_path):
    assert dict(zip(MEANINGS, labels_of(write_table(tmp_path, list(MEANINGS))), strict=True)) == MEANINGS
    frame = pd.DataFrame({"path": sorted(map(str, tmp_path.glob("*.png"))), "label": list(MEANINGS)})
    assert labels_of(frame) == list(MEANINGS.values())


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        *((word, "could be a class") for word in ("None", "null", "undefined", "-", "?", "-1", "unlabeled")),
        *((cell, r"\(bolt and nut\)") for cell in ("bolt;nut", "bolt, nut", "bolt|nut", "['bolt' 'nut']")),
    ],
)
def test_an_unclear_cell_is_named_or_left_out(tmp_path, cell, cause):
    table = write_table(tmp_path, ["bolt", "nut", cell])
    with pytest.raises(InputError, match=f"{cause}.*skip_bad=True"):
        read(table)
    assert labels_of(table, skip_bad=True) == ["bolt", "nut", ""]


@pytest.mark.parametrize("labels", [["0", "1", "2", "-1"], ["Dent", "Scratch", "None"], ["0", "1", "?"]])
def test_a_word_for_no_value_is_unclear_among_classes_of_any_spelling(tmp_path, labels):
    with pytest.raises(InputError, match="could be a class"):
        read(write_table(tmp_path, labels))


def test_a_sign_that_joins_also_joins_a_class_that_never_stands_alone(tmp_path):
    assert labels_of(write_table(tmp_path, ["a", "b", "a;b", "c;d"]), skip_bad=True) == ["a", "b", "", ""]


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        (["-1", "1"], ""),
        (["-1", "0", "1"], ""),
        (["+", "-"], ""),
        (["labelled", "unlabelled"], ""),
        (["A+", "A-", "C", "C++", "1.5", "15"], ""),
        (["1", "1,1"], ""),
        ([*"0123456789", ".", "-"], ""),
        (["bolt", "bolt."], "bolt and bolt."),
        (["nut", "\uff4e\uff55\uff54"], "nut and \uff4e\uff55\uff54"),
        (["wing nut", "wing_nut"], "wing nut and wing_nut"),
    ],
)
def test_labels_that_stay_classes(tmp_path, labels, warning):
    data, warnings = read(write_table(tmp_path, labels))
    assert data.labels.tolist() == labels
    assert warning in warnings if warning else not warnings


@pytest.mark.parametrize("header", ["path,label,was", "path,label,confidence,unfamiliar"])
def test_a_table_that_shotgap_wrote_holds_only_classes(tmp_path, header):
    labels = ["None", "N/A", "a", "b", "a;b", "[]"]
    table = write_table(tmp_path, labels)
    table.write_text(table.read_text().replace("path,label", header))
    assert labels_of(table) == labels


def test_a_folder_vouches_for_its_name(tmp_path):
    write_tree(tmp_path, ["None/1.png", "dent/2.png"])
    (tmp_path / "t.csv").write_text("path,label\nNone/1.png,None\ndent/2.png,dent")
    assert labels_of(tmp_path / "t.csv") == ["None", "dent"]


def test_one_of_several_attributes_is_chosen(tmp_path):
    table = write_table(tmp_path, ['{"part": "bolt", "view": "top"}', '{"view": "side"}', '{"part": "nut"}'])
    with pytest.raises(InputError, match=r"attributes part, view.*`label_column`"):
        read(table)
    assert labels_of(table, label_column="part") == ["bolt", "", "nut"]


def test_a_part_that_has_only_minus_one_is_unlabelled(tmp_path):
    write_tree(tmp_path, ["a.png", "b.png", "c.png"])
    (tmp_path / "train.csv").write_text("path,label\na.png,0\nb.png,1")
    (tmp_path / "test.csv").write_text("path,label\nc.png,-1")
    frame = pd.DataFrame({"path": ["a", "b", "c"], "label": [0, 1, -1], "split": ["train", "train", "test"]})
    for data in (tmp_path, [tmp_path / "train.csv", tmp_path / "test.csv"], frame):
        assert read(data, images=tmp_path)[0].labels.tolist() == ["0", "1"]


def test_parquet_of_paths_names_its_classes(tmp_path):
    table = pyarrow.table({"image": ["a.png", "b.png", "c.png"], "label": [1, 0, -1]})
    described = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["None", "dent"]}}}})}
    parquet.write_table(table.replace_schema_metadata(described), tmp_path / "t.parquet")
    assert labels_of(write_tree(tmp_path, table["image"].to_pylist())) == ["dent", "None", ""]


@pytest.mark.parametrize(
    ("numbers", "name", "text", "expected"),
    [
        ("01", "labels.txt", "bolt\nnut\nwasher\n", ["bolt", "nut"]),
        ("12", "obj.names", "bolt\nnut", ["bolt", "nut"]),
        ("01", "classes.txt", "2 euro\n5 euro", ["2 euro", "5 euro"]),
        ("21", "classes.txt", "1 bolt\n2 nut\n3 washer", ["nut", "bolt"]),
        ("01", "categories.csv", "name,id\nnut,1\nbolt,0", ["bolt", "nut"]),
        ("01", "label_map.json", '{"1": "nut", "0": "bolt"}', ["bolt", "nut"]),
        ("01", "class_indices.json", '{"nut": 1, "bolt": 0}', ["bolt", "nut"]),
        ("12", "labels.txt", "bolt\nnut\nwasher", ["1", "2"]),  # which line is 1?
        ("05", "labels.txt", "bolt\nnut", ["0", "5"]),
        ("01", "README.txt", "Parts\nby us", ["0", "1"]),
    ],
)
def test_numbered_classes_take_the_names_of_a_list(tmp_path, numbers, name, text, expected):
    table = write_table(tmp_path, numbers)
    (tmp_path / name).write_text(text)
    assert labels_of(table) == labels_of(tmp_path) == expected
