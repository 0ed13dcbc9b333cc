"""Labels, paths and groups of any type, as text."""

from collections.abc import Iterator, ValuesView
from typing import Any

import numpy as np

from shotgap._utils.messages import require
from shotgap.data.arrays import is_torch
from shotgap.data.dataset import UNLABELLED, Array, text_array


def as_names(values: Any, what: str) -> list[str] | None:
    """None and NaN mean that there is none."""
    if values is None:
        return None
    cells = _cells_of(values)
    cells = cells[:, 0] if cells.shape[1:] == (1,) else cells
    require(cells.ndim == 1, f"The {what} have shape {cells.shape}. Give a list, with one for each row.")
    return [str(text) for text in text_array(map(_name, cells.tolist()))]


def as_labels(values: Any) -> list[str] | None:
    """Like `as_names`, but one-hot rows give their column: its name in a data frame, and else its number."""
    if values is None:
        return None
    cells = _cells_of(values)
    if cells.ndim != 2 or cells.shape[1] == 1:
        return as_names(cells, "labels")
    require(
        is_one_hot(cells),
        f"The labels have shape {cells.shape}, and are not one-hot: some row has no 1, or several. Give each row one.",
    )
    columns = list(getattr(values, "columns", range(cells.shape[1])))
    return as_names([columns[column] for column in cells.argmax(axis=1)], "labels")


def is_one_hot(values: Any) -> bool:
    cells = _cells_of(values)
    return cells.ndim == 2 and bool(((cells == 0) | (cells == 1)).all() and (cells.sum(axis=1) == 1).all())


def _cells_of(values: Any) -> Array:
    """With Python's own numbers in place of tensors, which would print as `tensor(0)`."""
    if isinstance(values, list | tuple | Iterator | ValuesView):
        values = [value.tolist() if is_torch(value) or isinstance(value, np.ndarray) else value for value in values]
    return np.asarray(values.tolist() if is_torch(values) else values, dtype=object)


def _name(value: object) -> object:
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return UNLABELLED
    return int(value) if isinstance(value, float) and value.is_integer() else value
