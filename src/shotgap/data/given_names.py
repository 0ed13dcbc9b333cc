"""Labels, paths and groups of any type, as text."""

from collections.abc import Iterator, ValuesView
from itertools import compress
from typing import Any

import numpy as np

from shotgap._utils.messages import option, require
from shotgap.data.arrays import is_torch
from shotgap.data.dataset import UNLABELLED, Array, text_array
from shotgap.data.label_sets import joined

_SEVERAL = (list, tuple, set, frozenset)


def as_names(values: Any, what: str) -> list[str] | None:
    """None and NaN mean that there is none."""
    if values is None:
        return None
    cells = _cells_of(values)
    cells = cells[:, 0] if cells.shape[1:] == (1,) else cells
    require(cells.ndim == 1, f"The {what} have shape {cells.shape}. Give a list, with one for each row.")
    return [str(text) for text in text_array(map(_name, cells.tolist()))]


def as_labels(values: Any, multi_label: bool = False) -> list[str] | None:
    """Like `as_names`, but rows of ones and zeros give their columns: the names in a data frame, and else numbers."""
    if values is None:
        return None
    cells = _cells_of(values)
    if is_indicator_matrix(cells):
        columns = as_names(list(getattr(values, "columns", range(cells.shape[1]))), "labels") or []
        rows = [[None] if np.isnan(row[0]) else list(compress(columns, row)) for row in cells.tolist()]
    else:
        rows = [list(row) if isinstance(row, _SEVERAL) else [row] for row in cells.tolist()] if cells.ndim else []
    if multi_label and rows:
        names = (as_names(row, "labels") or [] for row in rows)
        return [UNLABELLED if own == [UNLABELLED] else joined(own) for own in names]
    require(
        all(len(row) == 1 for row in rows),
        "Some rows of the labels are not one-hot, or list several labels or none. "
        f"Give each row one, or give {option('multi_label', True)}.",
    )
    return as_names([row[0] for row in rows] if rows else cells, "labels")


def is_indicator_matrix(values: Any) -> bool:
    """A row of NaN has not been looked at."""
    cells = _cells_of(values)
    if cells.ndim != 2 or cells.shape[1] < 2:
        return False
    return bool((((cells == 0) | (cells == 1)).all(axis=1) | (cells != cells).all(axis=1)).all())


def is_one_hot(values: Any) -> bool:
    cells = _cells_of(values)
    return is_indicator_matrix(cells) and bool((cells.sum(axis=1) == 1).all())


def _cells_of(values: Any) -> Array:
    """With Python's own numbers in place of tensors, which would print as `tensor(0)`."""
    if isinstance(values, list | tuple | Iterator | ValuesView):
        values = [value.tolist() if is_torch(value) or isinstance(value, np.ndarray) else value for value in values]
    return np.asarray(values.tolist() if is_torch(values) else values, dtype=object)


def _name(value: object) -> object:
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return UNLABELLED
    return int(value) if isinstance(value, float) and value.is_integer() else value
