"""What each class looks like, in words: a table of classes and descriptions, or a dictionary."""

import csv
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from shotgap._utils.messages import first_few, option, require, warn
from shotgap.data.dataset import text_array
from shotgap.data.text import read_text

Descriptions = str | os.PathLike[str] | Mapping[object, str | Sequence[str]]


def read_descriptions(
    source: Descriptions | None, classes: Sequence[str], encoding: str | None = None
) -> dict[str, list[str]]:
    """By class. A class may have several, or none."""
    if source is None:
        return {}
    if isinstance(source, Mapping):
        pairs = [(label, text) for label, own in source.items() for text in ([own] if isinstance(own, str) else own)]
    else:
        pairs = _table_rows(Path(source), classes, encoding)
    described: dict[str, list[str]] = {}
    for label, (_, text) in zip(text_array(label for label, _ in pairs).tolist(), pairs, strict=True):
        if text.strip():
            described.setdefault(label, []).append(text.strip())
    unknown = [label for label in described if label not in classes]
    require(
        len(unknown) < len(described),
        f"{option('names')} describes none of the classes ({first_few(classes)}). "
        "Give each class as the data spells it, and then its description.",
    )
    if unknown:
        warn(f"{option('names')} describes classes that the data lacks: {first_few(unknown)}.")
    return {label: texts for label, texts in described.items() if label in classes}


def _table_rows(file: Path, classes: Sequence[str], encoding: str | None) -> list[tuple[object, str]]:
    require(file.is_file(), f"{option('names', file)}: there is no such file. Check the path.")
    text = read_text(file, encoding)

    def rows_with(separator: str) -> list[tuple[object, str]]:
        # A description often holds the separator, and is often not quoted.
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        return [(cells[0].strip(), f"{separator} ".join(filter(None, cells[1:]))) for cells in lines if len(cells) > 1]

    rows = max(map(rows_with, ",;\t"), key=lambda rows: sum(label in classes for label, _ in rows))
    has_header = bool(rows) and rows[0][0] not in classes
    return rows[1:] if has_header else rows
