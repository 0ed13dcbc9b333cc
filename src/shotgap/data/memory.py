"""Data that a Python caller already holds: arrays, lists of images, or a torch Dataset."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from shotgap.data.collection import Collection
from shotgap.data.features import as_names, from_arrays
from shotgap.data.sources import DecodedImages, EncodedImages
from shotgap.messages import require


def from_memory(data: Any) -> Collection:
    if isinstance(data, Collection):
        return data
    if isinstance(data, Mapping):
        return from_arrays(data, "the dictionary")
    if isinstance(data, Image.Image):
        return _collect([data], None)
    if isinstance(data, tuple) and len(data) == 2:
        return _collect(*data)
    require(
        hasattr(data, "__len__") and hasattr(data, "__getitem__"),
        f"A {type(data).__name__} cannot be read as data. Give a path, (images, labels), (features, "
        "labels) or a Dataset.",
    )
    if isinstance(data, torch.utils.data.Dataset) and len(data) and isinstance(data[0], tuple | list):  # type: ignore[arg-type]
        return _collect(_Inputs(data), _labels_of(data))
    return _collect(data, None)


class _Inputs:
    """The first item of each of a Dataset's (input, label) pairs."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, row: int) -> Any:
        return self.dataset[row][0]


def _labels_of(dataset: Any) -> list[object] | None:
    if len(dataset[0]) < 2:
        return None
    labels = [np.asarray(dataset[row][1]).item() for row in range(len(dataset))]
    names = getattr(dataset, "classes", None)  # torchvision's convention
    return [names[label] for label in labels] if names and isinstance(labels[0], int) else labels


def _collect(inputs: Any, labels: Any) -> Collection:
    inputs = inputs.to_numpy() if hasattr(inputs, "to_numpy") else inputs
    require(len(inputs), "The data is empty.")
    first = inputs[0]
    if isinstance(first, str | Path):
        return Collection.of(
            EncodedImages([Path(path) for path in inputs]), "image files", as_names(labels, "labels"), paths=inputs
        )
    if isinstance(first, Image.Image) or np.ndim(first) > 1:
        return Collection.of(DecodedImages(inputs), "images in memory", as_names(labels, "labels"))
    is_matrix = isinstance(inputs, np.ndarray | torch.Tensor)
    rows = inputs if is_matrix else [np.asarray(inputs[row]) for row in range(len(inputs))]
    return from_arrays({"features": rows, "labels": labels}, "the array")
