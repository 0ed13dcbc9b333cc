"""Data that a Python caller already holds: arrays, lists of images or of pairs, frames, or a torch Dataset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from shotgap._utils.messages import require
from shotgap._utils.options.read import ReadOptions
from shotgap.data.arrays import as_array, is_one_image, is_torch, unnested
from shotgap.data.dataset import Dataset, chained
from shotgap.data.features import from_arrays
from shotgap.data.frames import from_frame
from shotgap.data.given_names import as_labels, is_indicator_matrix, is_one_hot
from shotgap.data.images import SUFFIXES
from shotgap.data.sources import is_file, source_of
from shotgap.data.splits import standard_parts
from shotgap.data.torch_datasets import Inputs, labels_of


def from_memory(data: Any, reading: ReadOptions) -> Dataset:
    """`reading.labels` only tell a stack of grey images from one image in colour; the caller attaches them."""
    if isinstance(data, Dataset):
        return data
    if isinstance(embedded := getattr(data, "collection", None), Dataset):  # what `embed` returns
        return embedded
    if isinstance(data, Mapping):
        return _from_mapping(data, reading)
    if (frame := from_frame(data, reading)) is not None:
        return frame
    if isinstance(data, tuple) and len(data) == 2 and _are_inputs_and_labels(data[0], data[1], reading):
        labels = as_labels(data[1], reading.multi_label)
        return _collect(_as_batch(data[0], labels), labels)
    data = _as_batch(data, reading.labels)
    require(
        hasattr(data, "__len__") and hasattr(data, "__getitem__"),
        f"A {type(data).__name__} cannot be read as data. Give a path, a list of images or of (image, label) pairs, "
        "(images, labels), (features, labels), a data frame or a torch Dataset.",
    )
    if _holds_pairs(data):
        return _collect(Inputs(data), labels_of(data, reading.multi_label))
    return _collect(data, None)


def _from_mapping(data: Mapping[str, Any], reading: ReadOptions) -> Dataset:
    """The arrays of a feature file, or a frame for each part, as in Hugging Face's DatasetDict."""
    frames = [] if "features" in data else [from_frame(value, reading) for value in data.values()]
    parts = [frame for frame in frames if frame is not None]
    if not parts or len(parts) < len(data) or any(part.images is None for part in parts):
        several = {"labels": as_labels(data.get("labels"), True)} if reading.multi_label else {}
        return from_arrays({**data, **several}, "the dictionary")
    if len(parts) == 1:
        return parts[0]
    names = standard_parts(list(data), "The dictionary")
    return chained(
        [
            replace(part, splits=np.full(len(part), name), paths=np.char.replace(part.paths, "#", f"#{name}/"))
            for part, name in zip(parts, names, strict=True)
        ]
    )


def _are_inputs_and_labels(first: Any, second: Any, reading: ReadOptions) -> bool:
    """As against two images, or two (image, label) pairs."""
    if _is_pair(second) or is_file(second) or isinstance(second, Image.Image):
        return False
    shape = tuple(getattr(second, "shape", ()))
    could_be_labels = is_indicator_matrix if reading.multi_label else is_one_hot
    is_image = len(shape) > 2 or (len(shape) == 2 and shape[1] > 1 and not could_be_labels(second))
    is_batch = isinstance(first, list | tuple) or len(getattr(first, "shape", ())) == 4
    return is_batch or not is_image


def _is_pair(item: Any) -> bool:
    """(image, label), as against two labels or two features."""
    if not (isinstance(item, tuple | list) and len(item) == 2):
        return False
    first, second = item
    if isinstance(first, str):
        return Path(first).suffix.lower() in SUFFIXES
    if is_file(first):
        return not isinstance(second, bytes)
    return isinstance(first, Image.Image) or len(getattr(first, "shape", ())) > np.ndim(second)


def _holds_pairs(data: Any) -> bool:
    if isinstance(data, np.ndarray) or is_torch(data) or hasattr(data, "to_numpy") or not len(data):
        return False
    first = data[0]
    if is_torch(data, "utils.data.Dataset"):
        return isinstance(first, tuple | list)
    return _is_pair(first) or (isinstance(first, tuple | list) and len(first) == 2 and isinstance(first[0], str))


def _as_batch(inputs: Any, labels: Sequence[str] | None) -> Any:
    """One image, in whatever form, becomes a batch of one."""
    if is_file(inputs) or isinstance(inputs, Image.Image):
        return [inputs]
    if isinstance(inputs, Iterator):  # such as zip(paths, labels)
        return list(inputs)
    inputs = unnested(inputs)
    if len(getattr(inputs, "shape", ())) != 3 or (labels is not None and len(labels) == len(inputs)):
        return inputs
    return [inputs] if is_one_image(inputs) else inputs


def _collect(inputs: Any, labels: Sequence[str] | None) -> Dataset:
    inputs = inputs.to_numpy() if hasattr(inputs, "to_numpy") else inputs
    require(len(inputs), "The data is empty.")
    first = inputs[0]
    if isinstance(first, str | Path):
        files = [inputs[row] for row in range(len(inputs))]
        paths = (file if isinstance(file, str | Path) else row for row, file in enumerate(files))
        return Dataset.of(source_of(files), "image files", labels, paths=paths)
    if is_file(first) or isinstance(first, Image.Image) or np.ndim(first) > 1:
        return Dataset.of(source_of(inputs), "images in memory", labels)
    is_matrix = isinstance(inputs, np.ndarray) or is_torch(inputs)
    rows = inputs if is_matrix else [as_array(inputs[row]) for row in range(len(inputs))]
    return from_arrays({"features": rows, "labels": labels}, "the array")
