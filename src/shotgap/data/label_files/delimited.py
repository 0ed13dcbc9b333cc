"""CSV and TSV, and lists with no header."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from shotgap._utils.options.read import ReadOptions
from shotgap.data import images
from shotgap.data.label_files.columns import Row, find_header, label_column, no_header, read_columns
from shotgap.data.label_files.entries import Entry, LabelFile, NotALabelFileError, as_text, entry
from shotgap.data.splits import part_named
from shotgap.data.text import read_text, unguard_cell

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".lst", ".list")

_IMAGE_SUFFIX = "|".join(re.escape(suffix) for suffix in sorted(images.SUFFIXES))
_IMAGE_NAME = re.compile(rf".*(?:{_IMAGE_SUFFIX})", re.IGNORECASE)
_SPACED = re.compile(rf"(.*?(?:{_IMAGE_SUFFIX}))(?: +(.*))?", re.IGNORECASE)  # both may hold spaces themselves
_NUMBERS = re.compile(r"[-+.\d]+(?: +[-+.\d]+)*")


def read_delimited(file: Path, reading: ReadOptions) -> LabelFile:
    """The separator is whichever one reveals the columns: guessing from the rows fails on names with commas."""
    text = read_text(file, reading.encoding)
    delimiters = sorted(",;\t", key=text.count, reverse=True)
    headers = [find_header(_rows(file, text, delimiter), reading) for delimiter in delimiters]
    rank, header, rows = max(headers, key=lambda candidate: candidate[0])
    # In a list, a class that is called "photo" or "name" must not pass for a header.
    if rank and not any(_IMAGE_NAME.fullmatch(cell) for cell in header if cell != reading.path_column):
        return read_columns(file, header, rows, reading)
    if not (reading.path_column or reading.label_column):
        for lines in (*(_rows(file, text, delimiter) for delimiter in delimiters), _spaced_rows(text)):
            if listed := _read_list(file, lines, reading):
                return listed
    raise no_header(file, next((line for line in text.splitlines() if line.strip()), ""), reading)


def read_one_column(file: Path, reading: ReadOptions, rows: int) -> list[str] | None:
    text = read_text(file, reading.encoding).rstrip()
    lines = [cells or [""] for _, cells in _rows(file, text, max(",;\t", key=text.count))]
    if not lines or any(len(cells) != 1 for cells in lines):
        return None
    has_header = len(lines) > rows and label_column(lines[0], reading, file) is not None
    return [cells[0] for cells in (lines[1:] if has_header else lines)]


def _rows(file: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [unguard_cell(as_text(cell)) for cell in cells]
    except csv.Error as error:
        raise NotALabelFileError(f"{file}, line {reader.line_num}, is not valid CSV: {error}.") from error


def _spaced_rows(text: str) -> Iterator[Row]:
    for number, line in enumerate(map(as_text, text.splitlines()), 1):
        match = _SPACED.fullmatch(line)
        yield number, [match[1], match[2] or ""] if match else [line]


def _read_list(file: Path, rows: Iterator[Row], reading: ReadOptions) -> LabelFile | None:
    """`path label`, as Caffe has it. A part may come first, as in Vertex AI, and a box last, as in Tiny ImageNet."""
    entries: list[Entry] = []
    for line, cells in rows:
        split = cells.pop(0) if len(cells) > 2 and not _IMAGE_NAME.fullmatch(cells[0]) and _is_part(cells[0]) else ""
        path, label, *rest = (*cells, "", "")
        is_image = _IMAGE_NAME.fullmatch(path) is not None
        if not "".join(cells).strip("`") or (path.startswith("#") and not is_image):
            continue
        if not is_image and not entries:
            return None
        extra = " ".join(rest).strip()
        is_box = bool(_NUMBERS.fullmatch(extra)) and not _NUMBERS.fullmatch(label)
        if not is_image or (extra and not is_box) or (" " in label and _NUMBERS.fullmatch(label)):
            raise NotALabelFileError(
                f"{file} has no header, and line {line} is not an image and one label. "
                "Correct the line, or add a header with `path` and `label`."
            )
        entries.append(entry(path, [label], split if part_named(split) else "", origin=f"line {line}"))
    if not entries:
        return None
    has_labels = any(listed.labels for listed in entries)
    lacks_labels = None if has_labels else no_header(file, entries[0].path, reading)
    return LabelFile("a list of images", entries, lacks_labels, claims_labels=False)


def _is_part(cell: str) -> bool:
    return cell.lower() in ("", "unassigned") or part_named(cell) is not None
