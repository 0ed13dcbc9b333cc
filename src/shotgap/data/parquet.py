"""Parquet files, which may hold features, images, or only labels. pyarrow is slow to import, so it comes late."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shotgap._utils.extras import needing_full_install
from shotgap._utils.messages import InputError, cause_of
from shotgap.data.stand_ins import refuse_stand_in


def is_parquet(path: Path) -> bool:
    return path.name.lower().endswith((".parquet", ".parquet.gzip")) and path.is_file()


def holds_features(path: Path) -> bool:
    with _opened(path) as file:
        return "embedding" in file.schema_arrow.names


def holds_images(path: Path) -> bool:
    """Bytes, alone or as Hugging Face wraps them. Where their features are there too, those are read."""
    with _opened(path) as file:
        has_bytes = any("binary" in str(column.type) for column in file.schema_arrow)
    return has_bytes and not holds_features(path)


def read_parquet(path: Path) -> Any:
    with _opened(path) as file:
        return file.read()


def class_names_in(table: Any) -> dict[str, Sequence[str]]:
    """For each column of an Arrow table that Hugging Face has numbered, the names of its classes."""
    described = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    kinds = {column: kind.get("feature", kind) for column, kind in described.items() if isinstance(kind, dict)}
    return {column: kind["names"] for column, kind in kinds.items() if "names" in kind}


def with_class_names(
    cells: Mapping[str, Sequence[Any]], names: Mapping[str, Sequence[str]]
) -> dict[str, Sequence[Any]]:
    """A number without a name is no label: Hugging Face gives -1 to a test image whose label is kept back."""
    by_number = {column: dict(enumerate(classes)) for column, classes in names.items() if column in cells}

    def named(cell: Any, name_of: Mapping[int, str]) -> Any:
        return list(map(name_of.get, cell)) if isinstance(cell, list) else name_of.get(cell)

    return {**cells, **{column: [named(one, own) for one in cells[column]] for column, own in by_number.items()}}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with needing_full_install("A Parquet file"):
        from pyarrow import ArrowException, parquet

    refuse_stand_in(path)
    try:
        with parquet.ParquetFile(path) as file:
            yield file
    except (ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet ({cause_of(error)}). Save or fetch it again.") from error
