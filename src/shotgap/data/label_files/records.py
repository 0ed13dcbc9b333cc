"""Rows with named fields: JSON objects, XML elements, and Parquet tables."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from shotgap._utils.options.read import ReadOptions
from shotgap.data.label_files.columns import read_columns
from shotgap.data.label_files.entries import LabelFile, as_text
from shotgap.data.parquet import class_names_in, read_parquet, with_class_names


def read_records(file: Path, records: Sequence[Mapping[str, Any]], reading: ReadOptions) -> LabelFile:
    header = list(dict.fromkeys(name for record in records for name in record))
    rows = ((line, [as_cell(record.get(name)) for name in header]) for line, record in enumerate(records, 1))
    return read_columns(file, header, rows, reading)


def read_parquet_table(file: Path, reading: ReadOptions) -> LabelFile:
    table = read_parquet(file)
    names = class_names_in(table)
    columns = with_class_names(table.to_pydict(), names)
    rows = enumerate((list(map(as_cell, row)) for row in zip(*columns.values(), strict=True)), 1)
    labels = read_columns(file, list(columns), rows, reading)
    has_lists = any(isinstance(cell, list) for column in names for cell in columns.get(column, ()))
    return replace(labels, is_literal=True) if names and not has_lists else labels


def as_cell(value: Any) -> str:
    """As a CSV would hold it."""
    return json.dumps(value, default=str) if isinstance(value, list | dict) else as_text(value)
