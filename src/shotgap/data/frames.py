"""Columns of images or features, with their labels: pandas, Polars, Arrow, and Hugging Face datasets."""

from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from shotgap._utils.messages import first_few, option, require
from shotgap._utils.options.read import ReadOptions
from shotgap.data import tables
from shotgap.data.dataset import Dataset
from shotgap.data.features import from_arrays
from shotgap.data.folder_names import part_of_file
from shotgap.data.label_files import columns
from shotgap.data.label_files.entries import as_text, entry
from shotgap.data.label_files.image_paths import locate
from shotgap.data.label_files.one_hot import one_hot_labels
from shotgap.data.label_files.records import as_cell
from shotgap.data.parquet import class_names_in, with_class_names
from shotgap.data.sources import source_of
from shotgap.data.splits import standard_parts

Columns = Mapping[str, Sequence[Any]]

_VECTOR_NAMES = ("embedding", "embeddings", "features", "vector")


def from_frame(frame: Any, reading: ReadOptions) -> Dataset | None:
    """None for anything that is no frame. None of these libraries is imported for the asking."""
    if hasattr(frame, "with_format") and hasattr(frame, "features"):  # Hugging Face's
        kinds = {column: getattr(kind, "feature", kind) for column, kind in frame.features.items()}  # or of a list
        names = {column: kind.names for column, kind in kinds.items() if hasattr(kind, "names")}
        return from_columns(frame.with_format("arrow")[:].to_pydict(), reading, "the dataset", names)
    if hasattr(frame, "to_pydict"):
        return from_arrow(frame, reading, "the table")
    if hasattr(frame, "to_numpy") and hasattr(frame, "columns"):
        return from_columns({str(name): _cells_of(frame[name]) for name in frame.columns}, reading, "the data frame")
    return None


def from_arrow(table: Any, reading: ReadOptions, origin: str) -> Dataset:
    return from_columns(table.to_pydict(), reading, origin, class_names_in(table))


def _cells_of(series: Any) -> Any:
    """With None or NaN for each of pandas' kinds of blank. Features stay an array: a list would take ten times more."""
    values = series.to_numpy()
    if values.dtype.kind == "f":
        return values.astype(np.float64)
    return series.astype(object).where(series.notna(), None).to_list() if hasattr(series, "notna") else series.to_list()


def from_columns(cells: Columns, reading: ReadOptions, origin: str, names: Columns | None = None) -> Dataset:
    """`names` has those of the classes, for each column that numbers them."""
    cells = with_class_names(cells, names or {})
    header, values = list(cells), list(cells.values())
    require(values and len(values[0]), f"There are no rows in {origin}.")
    inputs = _input_column(cells, reading, origin)
    label = columns.label_column(header, reading, origin)
    split, group = columns.optional_column(header, "split", origin), columns.group_column(header, origin)
    require(
        label is not None or not reading.label_column,
        f"{option('label_column', reading.label_column)} is not in {origin}, which has {first_few(header)}.",
    )
    labels, splits, groups = (None if column is None else values[column] for column in (label, split, group))
    if labels is not None and (header[label or 0] not in (names or {}) or list in map(type, labels)):
        labels = _interpreted(labels, splits, reading, origin)
    if inputs is None or np.ndim(values[inputs][0]) == 1:
        others = [column for index, column in enumerate(values) if index not in (label, split, group)]
        require(inputs is not None or all(isinstance(column[0], Real) for column in others), _no_images(header, origin))
        matrix = np.array(others).T if inputs is None else np.array(values[inputs])
        return from_arrays({"features": matrix, "labels": labels, "split": splits, "groups": groups}, origin)
    if labels is None and reading.labels is None:
        labels = _one_hot_labels(cells, (inputs, split, group), reading, origin)
    require(
        all(item is not None for item in values[inputs]), f"Some rows of {origin} have no {header[inputs]}. Drop them."
    )
    items = [(item.get("bytes") or item["path"]) if isinstance(item, dict) else item for item in values[inputs]]
    if all(isinstance(item, str | int | Path) for item in items):
        items = _files_named(items, reading, origin)
    return Dataset.of(
        source_of(items),
        "a table of images",
        None if labels is None else map(as_text, labels),
        paths=[item if isinstance(item, Path) else f"{origin}#{row}" for row, item in enumerate(items)],
        splits=None if splits is None else standard_parts(list(map(as_text, splits)), origin),
        groups=None if groups is None else map(as_text, groups),
    )


def _interpreted(labels: Sequence[Any], splits: Sequence[Any] | None, reading: ReadOptions, origin: str) -> list[str]:
    """As the same cells would be read in a file."""
    cells = (as_cell(label.tolist() if hasattr(label, "tolist") else label) for label in labels)
    entries = [entry(f"row {row}", [cell], "" if splits is None else splits[row]) for row, cell in enumerate(cells)]
    return tables.labels_of_cells(entries, origin, reading, part_of_file(Path(origin).stem) or "")


def _input_column(cells: Columns, reading: ReadOptions, origin: str) -> int | None:
    """The column of images or feature vectors. None where each feature has a column of its own."""
    header, first_row = list(cells), [column[0] for column in cells.values()]
    if reading.path_column:
        require((chosen := columns.path_column(header, reading, origin)) is not None, _no_images(header, origin))
        return chosen
    if vectors := [index for index, name in enumerate(header) if columns.plain(name) in _VECTOR_NAMES]:
        return vectors[0]
    pictures = [index for index, cell in enumerate(first_row) if _is_picture(cell)]
    if len(pictures) == 1:
        return pictures[0]
    candidates = pictures or [index for index, cell in enumerate(first_row) if not isinstance(cell, float)]
    names = [name if index in candidates else "" for index, name in enumerate(header)]
    return columns.path_column(names, reading, origin)


def _no_images(header: Sequence[str], origin: str) -> str:
    return f"There are columns {first_few(header)} in {origin}. Name the one of images with {option('path_column')}."


def _files_named(names: Sequence[Any], reading: ReadOptions, origin: str) -> list[Path]:
    """Paths start at the working folder, which is not searched: it could be anything."""
    if reading.images:
        entries = [entry(name, ()) for name in names]
        files = locate(entries, Path(origin), reading)
        return [files[one.path] for one in entries]
    paths = [Path(str(name)) for name in names]
    require(
        any(path.is_file() for path in paths),
        f"None of the images in {origin} exists: {first_few(paths, 3)}. Name their folder with {option('images')}.",
    )
    return paths


def _is_picture(cell: Any) -> bool:
    is_wrapped = isinstance(cell, dict) and "bytes" in cell  # as Hugging Face stores one
    return is_wrapped or isinstance(cell, bytes | Image.Image) or getattr(cell, "ndim", 0) > 1


def _one_hot_labels(cells: Columns, taken: Sequence[int | None], reading: ReadOptions, origin: str) -> list[str] | None:
    header = list(cells)
    rows = [
        (number, ["" if column in taken else as_text(cell) for column, cell in enumerate(row)])
        for number, row in enumerate(zip(*cells.values(), strict=True))
    ]
    if (labels := one_hot_labels(header, rows, taken, f"In {origin}, row", reading.multi_label)) is None:
        return None
    return tables.one_label_each({f"row {row}": names for row, names in enumerate(labels)}, origin, reading)
