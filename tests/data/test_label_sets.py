"""Every way to give several labels reads as the same label sets."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from samples import picture, read, write_image

from shotgap import InputError
from shotgap._utils.options.read import ReadOptions
from shotgap.data.label_sets import NO_CLASS
from shotgap.data.near_duplicates.groups import group_near_duplicates

TAGS = [["miner", "rust"], ["rust"], [], ["miner"], ["scab", "rust"], []]
SETS = ["miner;rust", "rust", NO_CLASS, "miner", "rust;scab", NO_CLASS]
NAMES = ["miner", "rust", "scab"]
FLAGS = [[int(name in own) for name in NAMES] for own in TAGS]
FILES = [f"{number}.png" for number in range(len(TAGS))]


@pytest.fixture
def folder(tmp_path):
    for number, file in enumerate(FILES):
        write_image(tmp_path / file, number)
    return tmp_path


def table(folder, cells, **more):
    pd.DataFrame({"path": FILES, **({} if cells is None else {"labels": cells}), **more}).to_csv(
        folder / "labels.csv", index=False
    )
    return folder / "labels.csv"


def sets_in(data):
    return read(data, multi_label=True)[0].labels.tolist()


@pytest.mark.parametrize("spelt", [";".join, "; ".join, "|".join, ", ".join, " ".join, json.dumps, str])
def test_a_cell_joins_its_labels(folder, spelt):
    file = table(folder, [spelt(own) for own in TAGS])
    assert sets_in(file) == sets_in(folder) == SETS


def test_columns_of_ones_and_zeros_even_beside_others(folder):
    columns = dict(zip(NAMES, np.array(FLAGS).T, strict=True))
    assert sets_in(table(folder, None, farm=list("abcdef"), **columns)) == SETS


def test_a_row_of_blanks_among_zeros_is_unlabelled(folder):
    columns = {name: [*own[:-1], ""] for name, own in zip(NAMES, np.array(FLAGS).T, strict=True)}
    assert sets_in(table(folder, None, **columns)) == SETS[:-1]


def test_a_row_for_each_label(folder):
    rows = [(file, name) for file, own in zip(FILES, TAGS, strict=True) for name in own or [""]]
    pd.DataFrame(rows, columns=["path", "label"]).to_csv(folder / "labels.csv", index=False)
    assert sets_in(folder / "labels.csv") == SETS
    with pytest.raises(InputError, match="multi_label=True"):
        read(folder / "labels.csv")


def test_an_empty_cell_is_none_of_them_and_says_so(folder):
    data, warnings = read(table(folder, ["a;b", "a", "", "b", "(unlabelled)", "#N/A"]), multi_label=True)
    assert data.labels.tolist() == ["a;b", "a", NO_CLASS, "b"]
    assert "gives no label to 1 image, which is taken to mean that none applies" in warnings
    assert "Left out 2 images with no label yet" in warnings


def test_an_empty_cell_is_unlabelled_where_the_table_has_a_word_for_none(folder):
    assert sets_in(table(folder, ["a;b", "a", "", "b", "None of these", ""])) == ["a;b", "a", "b", NO_CLASS]


def test_a_part_with_no_labels_is_unlabelled(folder):
    file = table(folder, ["a;b", "a", "", "b", "", ""], split=["train"] * 4 + ["test"] * 2)
    assert sets_in(file) == ["a;b", "a", NO_CLASS, "b"]


def test_a_name_keeps_its_comma_and_spaces_beside_a_plainer_sign(folder):
    cells = ["Smith, John;leaf rust", "Smith, John", "leaf rust", "", "", ""]
    assert read(table(folder, cells), multi_label=True)[0].label_names == ["Smith, John", "leaf rust"]


def test_cells_that_may_be_lists_name_the_flag(folder):
    data, warnings = read(table(folder, ["a, b", "b, c", "a, b", "d", "d", "d"]))
    assert data.classes == ["a, b", "b, c", "d"]
    assert "'a, b', 'b, c' could be several labels, or one name that holds ','" in warnings
    assert "multi_label=True" in warnings
    assert read(table(folder, ["Smith, John", "Doe, Jane"] * 3))[1] == ""


def test_numbers_take_their_names_from_a_list(folder):
    (folder / "classes.txt").write_text("\n".join(NAMES))
    assert sets_in(table(folder, [";".join(str(NAMES.index(name)) for name in own) for own in TAGS])) == SETS


def test_exports_tell_none_from_not_looked_at(folder):
    def task(file, own):
        result = [{"from_name": "tags", "value": {"choices": own}}] if own else []
        return {"data": {"image": file}, "annotations": [] if file == FILES[-1] else [{"result": result}]}

    (folder / "studio.json").write_text(json.dumps(list(map(task, FILES, TAGS))))
    (folder / "fiftyone.json").write_text(json.dumps({"labels": dict(zip(FILES, [*TAGS[:-1], None], strict=True))}))
    assert sets_in(folder / "studio.json") == sets_in(folder / "fiftyone.json") == SETS[:-1]


def test_hugging_faces_lists_of_numbers(folder):
    described = {"info": {"features": {"labels": {"feature": {"names": NAMES}, "_type": "List"}}}}
    columns = {"path": FILES, "labels": [[NAMES.index(name) for name in own] for own in TAGS]}
    pq.write_table(pa.table(columns, metadata={"huggingface": json.dumps(described)}), folder / "labels.parquet")
    assert sets_in(folder / "labels.parquet") == SETS


def test_keywords(tmp_path):
    for number, own in enumerate(TAGS):
        items = "".join(f"<li>{name}</li>" for name in own or [NO_CLASS])
        xmp = f'<x xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:subject>{items}</dc:subject></x>'
        Image.fromarray(picture(number, 0)).save(tmp_path / f"{number}.jpg", xmp=xmp.encode())
    assert sets_in(tmp_path) == SETS


def test_a_copy_in_each_of_its_folders(tmp_path):
    for number, own in enumerate(TAGS):
        for name in own or [NO_CLASS]:
            write_image(tmp_path / name / f"{number}.png", number)
    assert sorted(sets_in(tmp_path)) == sorted(SETS)


@pytest.mark.parametrize("labels", [TAGS, list(map(set, TAGS)), SETS, pd.DataFrame(FLAGS, columns=NAMES)])
@pytest.mark.parametrize("inputs", [[picture(number, 0) for number in range(6)], np.eye(6)])
def test_labels_in_memory(inputs, labels):
    assert sets_in((inputs, labels)) == read(inputs, labels=labels, multi_label=True)[0].labels.tolist() == SETS


def test_pairs_frames_and_a_bare_matrix():
    images = [picture(number, 0) for number in range(6)]
    assert (
        sets_in(list(zip(images, TAGS, strict=True))) == sets_in(pd.DataFrame({"image": images, "tags": TAGS})) == SETS
    )
    assert sets_in((np.eye(6), np.array(FLAGS))) == ["0;1", "1", NO_CLASS, "0", "1;2", NO_CLASS]


@pytest.mark.parametrize("labels", [TAGS, SETS, FLAGS])
def test_without_the_flag_they_are_never_taken_for_classes(labels):
    with pytest.raises(InputError, match="multi_label=True"):
        read(np.eye(6), labels=labels)


def test_a_rare_label_goes_and_its_images_stay():
    data = read(np.eye(6), labels=TAGS, multi_label=True, min_images=2)[0]
    assert data.labels.tolist() == [one.removesuffix(";scab") for one in SETS]


@pytest.mark.parametrize(
    "cells",
    [
        ["miner|rust|", "rust|", "[]", "|miner", "scab;rust", "[]"],
        ["miner, rust,", "rust, rust", "", "miner,", "scab,rust", ""],
    ],
)
def test_a_stray_sign_makes_no_label_of_its_own(folder, cells):
    assert sets_in(table(folder, cells)) == SETS


def test_a_list_in_another_sign_is_named(folder):
    assert "'a, b' is taken for one label" in read(table(folder, ["a;b", "a, b"] * 3), multi_label=True)[1]


@pytest.mark.parametrize("more", [{}, {"confidence": 1, "unfamiliar": False, "probability_rust": 1}])
def test_the_word_for_not_looked_at_is_never_a_label(folder, more):
    assert sets_in(table(folder, [*SETS[:4], "(Unlabelled)", "(unlabeled)"], **more)) == SETS[:4]


@pytest.mark.parametrize("first", ["label", "label_1"])
def test_numbered_columns_each_hold_a_label(folder, first):
    columns = dict(zip((first, "label_2"), zip(*([*own, "", ""][:2] for own in TAGS), strict=True), strict=True))
    assert sets_in(table(folder, None, **columns)) == SETS


def test_a_row_of_nan_is_unlabelled():
    assert sets_in((np.eye(3), np.array([[1, 1], [np.nan, np.nan], [0, 0]]))) == ["0;1", NO_CLASS]


def test_a_burst_is_one_group_though_a_second_label_enters_it():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30, 32)).repeat(2, axis=0) + rng.normal(0, 0.01, (60, 32))
    labels = [[name, *extra] for name in rng.choice(["fox", "deer"], 30) for extra in ([], ["bird"])]
    groups = group_near_duplicates(read(rows, labels=labels, multi_label=True)[0], ReadOptions()).group_ids
    assert np.array_equal(groups[::2], groups[1::2]) and len(set(groups)) == 30
