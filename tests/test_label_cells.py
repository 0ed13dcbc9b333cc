"""What a cell of the label column means."""

import numpy as np
import pytest
from samples import read, write_tree

from shotgap import InputError
from shotgap.data.collection import chained
from shotgap.data.load import load
from shotgap.options.reading import ReadOptions


def write_table(folder, labels, name="t.csv"):
    """With an image for each label."""
    files = [f"{row:02}.png" for row in range(len(labels))]
    rows = (f'{file},"{label.replace(chr(34), 2 * chr(34))}"\n' for file, label in zip(files, labels, strict=True))
    (write_tree(folder, files) / name).write_text("path,label\n" + "".join(rows), encoding="utf-8")
    return folder / name


@pytest.mark.parametrize("spelling", ["(none of these)", "(None of these)", "none of these", "[NONE OF  THESE]"])
def test_images_of_no_class_are_left_out_and_remembered(tmp_path, spelling):
    table = write_table(tmp_path, ["bolt", spelling, "none"])
    data, _ = read(table)
    assert data.classes == ["bolt", "none"]
    outsider = load(tmp_path / "01.png", ReadOptions(), "ignored")
    assert chained([outsider, data.select(np.arange(1))]).outsiders.tolist() == outsider.digests.tolist()
    assert read((np.eye(3), ["bolt", spelling, "none"]))[0].classes == ["bolt", "none"]


def test_a_table_of_nothing_but_images_of_no_class(tmp_path):
    table = write_table(tmp_path, ["(none of these)"] * 2)
    with pytest.raises(InputError, match="Every label is"):
        read(table)
    data = load(table, ReadOptions(), "optional")
    assert (len(data), len(data.outsiders)) == (0, 2)
