"""The forms in which Python programs hold their data."""

import io

import numpy as np
import pandas as pd
import pyarrow
import pytest
import torch
from PIL import Image
from samples import clusters, picture, read, write_classes
from torch.utils.data import ConcatDataset, Dataset, Subset
from torchvision.datasets import ImageFolder

import shotgap
from shotgap import InputError

LABELS = ["bolt", "bolt", "nut", "nut"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("parts"), ["bolt", "nut"], 2)


class Wrapper(Dataset):
    def __init__(self, inner, relabel=int):
        self.inner, self.relabel = inner, relabel

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, row):
        image, label = self.inner[row]
        return np.asarray(image), self.relabel(label)


class HubDataset:
    """What shotgap uses of datasets.Dataset."""

    def __init__(self, files):
        self.table = pyarrow.table(
            {"image": [{"bytes": None, "path": str(file)} for file in files], "label": [1, 1, 0, 0]}
        )
        self.features = {"image": object(), "label": type("ClassLabel", (), {"names": ["nut", "bolt"]})()}

    def with_format(self, name):
        return {"arrow": self.table}[name]


FORMS = {
    "a frame of paths": lambda files: pd.DataFrame(
        {"Label": LABELS, "path": files, "size": 1.5, "box": [[0, 0, 9, 9]] * 4}, index=[9, 3, 3, 1]
    ),
    "a frame of images": lambda files: pd.DataFrame({"x": map(Image.open, files), "class": pd.Categorical(LABELS)}),
    "a one-hot frame": lambda files: pd.get_dummies(pd.Series(LABELS)).assign(filename=files),
    "two series": lambda files: (pd.Series(files, index=[4, 3, 2, 1]), pd.Series(LABELS, index=[4, 3, 2, 1])),
    "an Arrow table": lambda files: pyarrow.table({"jpg": [file.read_bytes() for file in files], "label": LABELS}),
    "pairs": lambda files: list(zip(map(str, files), LABELS, strict=True)),
    "zipped pairs": lambda files: zip(map(Image.open, files), LABELS, strict=True),
    "a tuple of pairs": lambda files: tuple(zip(map(np.asarray, map(Image.open, files)), LABELS, strict=True)),
    "bytes": lambda files: ([file.read_bytes() for file in files], LABELS),
    "a mixed list": lambda files: ([files[0], Image.open(files[1]), files[2].read_bytes(), str(files[3])], LABELS),
    "open files": lambda files: ([io.BytesIO(file.read_bytes()) for file in files], LABELS),
    "a tuple of images": lambda files: (tuple(map(Image.open, files)), tuple(LABELS)),
    "a Hugging Face dataset": HubDataset,
    "a wrapped Subset": lambda files: Wrapper(Subset(ImageFolder(files[0].parent.parent), range(4))),
    "joined datasets": lambda files: ConcatDataset(
        [Subset(ImageFolder(files[0].parent.parent), rows) for rows in ([0], [1, 2, 3])]
    ),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_images_and_labels(folder, form):
    files = sorted(folder.glob("*/*"))
    data, warnings = read(form(files))
    assert (data.labels.tolist(), warnings) == (LABELS, "")
    np.testing.assert_array_equal([data.images.open(row) for row in data.source_rows], list(map(Image.open, files)))


NUMBERS = [0, 0, 1, 1]
LABEL_FORMS = {
    "a generator": lambda: (number for number in NUMBERS),
    "a dictionary's values": lambda: dict(enumerate(NUMBERS)).values(),
    "0-d tensors": lambda: list(torch.tensor(NUMBERS)),
    "tensors of one": lambda: list(torch.tensor(NUMBERS)[:, None]),
    "one-hot rows": lambda: np.eye(2)[NUMBERS],
    "one-hot lists": lambda: np.eye(2, dtype=int)[NUMBERS].tolist(),
    "a one-hot tensor": lambda: torch.eye(2, dtype=torch.bfloat16)[NUMBERS],
}


@pytest.mark.parametrize("form", LABEL_FORMS.values(), ids=LABEL_FORMS)
def test_every_form_of_labels_gives_the_same_classes(form):
    grey = np.stack([picture(kind, number)[..., 0] for number, kind in enumerate(NUMBERS)])
    for inputs in (grey, list(grey), clusters([2, 2])[0]):
        for data, warnings in (read(inputs, labels=form()), read((inputs, form()))):
            assert (data.labels.tolist(), warnings) == (["0", "0", "1", "1"], "")
    assert read(list(zip(grey, form(), strict=True)))[0].labels.tolist() == ["0", "0", "1", "1"]


def test_one_hot_labels_take_their_columns_names_and_need_one_each(folder):
    files = sorted(folder.glob("*/*"))
    assert read((files, pd.get_dummies(LABELS)))[0].labels.tolist() == LABELS
    with pytest.raises(InputError, match="not one-hot"):
        read((files, np.ones((4, 2))))


def test_two_of_a_kind_are_not_images_and_labels(folder):
    first, *_, last = sorted(folder.glob("*/*"))
    assert read(((first, "bolt"), (last, "nut")))[0].classes == ["bolt", "nut"]
    assert read(([first, last], ["bolt", "nut"]))[0].classes == ["bolt", "nut"]
    assert read((Image.open(first), Image.open(last)), labels=["bolt", "nut"])[0].classes == ["bolt", "nut"]


def test_a_wrapper_that_renumbers_the_classes_does_not_get_their_names(folder):
    assert read(Wrapper(ImageFolder(folder), lambda label: 1 - label))[0].labels.tolist() == ["1", "1", "0", "0"]


def test_a_dataset_for_each_part(folder):
    files = sorted(folder.glob("*/*"))
    data, _ = read({"train": HubDataset(files), "validation": HubDataset(files)})
    assert data.splits.tolist() == ["train"] * 4 + ["val"] * 4


def test_a_frame_with_blanks_groups_and_a_folder_of_images(folder):
    frame = pd.DataFrame(
        {"id": ["bolt/000", "nut/000", "nut/001"], "label": pd.array([7, 8, None]), "group": [1, 1, 2]}
    )
    data, warnings = read(frame, images=folder)
    assert (data.labels.tolist(), data.groups.tolist()) == (["7", "8"], ["1", "1"])
    assert "nut/001.png" in warnings
    for cause, unclear in (
        ("`images`", frame),
        ("`path_column`", frame.rename(columns={"id": "where"})),
        ("several labels", frame.assign(label=[[7, 8]] * 3)),
    ):
        with pytest.raises(InputError, match=cause):
            read(unclear)


def test_frames_of_features():
    features, labels = clusters([3, 3])
    for data, _ in (
        read(pd.DataFrame(features).assign(label=labels)),
        read(pd.DataFrame(features), labels=labels),
        read(pd.DataFrame({"embedding": list(features), "label": labels})),
        read(list(zip(torch.tensor(features), labels, strict=True))),
    ):
        np.testing.assert_array_equal(data.matrix, features)
        assert data.labels.tolist() == labels.tolist()


@pytest.mark.slow
def test_what_embed_returns_serves_as_its_file_does(photos, tmp_path):
    embedded = shotgap.embed(photos, encoder="pixels", group_by=r"\d+", out=tmp_path / "f.npz")
    assert (
        shotgap.evaluate(embedded, episodes=20).to_dict() == shotgap.evaluate(tmp_path / "f.npz", episodes=20).to_dict()
    )
    assert shotgap.fit(photos, encoder="pixels").model.predict(embedded) == embedded.labels.tolist()
