"""Rows under a header, wherever they come from: which column holds what."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from shotgap._utils.messages import first_few, option, require
from shotgap._utils.options.read import ReadOptions
from shotgap.data.label_files.answers import HEADER
from shotgap.data.label_files.cells import structure_in
from shotgap.data.label_files.entries import (
    Entry,
    LabelFile,
    NoLabelColumnError,
    NotALabelFileError,
    as_text,
    entry,
    is_image_name,
)
from shotgap.data.label_files.one_hot import one_hot_labels
from shotgap.data.label_sets import JOINER, PROBABILITY_OF

Row = tuple[int, list[str]]  # the line number, and the cells

PATH_NAMES = ("path", "filename", "filepath", "image", "imagename", "imagepath", "file")
LABEL_NAMES = ("label", "class", "classname", "category")
_NUMBERED_LABEL = re.compile(r"(?:label|class|category|tag)\d+")
_TITLE_ROWS = 30  # how far down the header may be
_SAMPLE = 100  # rows

# These count only where none of the usual names is there, and the earlier before the later.
_OTHER_PATH_NAMES = (
    *("img", "imgpath", "imgname", "imagefile", "imagefilename", "imgfilename", "fname", "filenames", "images"),
    *("photo", "picture", "imageurl", "url", "imageid", "imgid", "id", "name"),
)
_OTHER_LABEL_NAMES = (
    *("labelname", "categoryname", "labels", "classes", "choice", "target", "tag", "tags"),
    *("classid", "labelid", "categoryid", "objectannotationcategory"),
)
SEQUENCE_NAMES = ("seqid", "sequenceid", "burstid")  # of frames taken in a row, which make a group
_FOLDER_NAME = re.compile(r"(?:image|img|file|sub|relative|rel)?(?:folder|dir|directory|path)(?:name|path)?")
_PLAINLY_LABELS = re.compile(r"label.*|objectannotationcategory|choice")  # `category` may be that of anything
_UNCHECKED = ("predicted", "dubious", "suggested", "unvalidated", "unverified", "unreviewed", "unconfirmed")
_TYPES = {"[t]", "[f]"}  # EcoTaxa's second line says which columns are text, and which numbers


def plain(name: str) -> str:
    return re.sub(r"[\s_\-#]", "", unicodedata.normalize("NFC", name).casefold())


def path_column(header: Sequence[str], reading: ReadOptions, origin: object) -> int | None:
    return _column(header, reading.path_column, PATH_NAMES, _OTHER_PATH_NAMES, origin, option("path_column"))


def label_column(header: Sequence[str], reading: ReadOptions, origin: object) -> int | None:
    return _column(header, reading.label_column, LABEL_NAMES, _OTHER_LABEL_NAMES, origin, option("label_column"))


def optional_column(header: Sequence[str], name: str, origin: object) -> int | None:
    return _column(header, None, (name,), (), origin, "a new name for one")


def group_column(header: Sequence[str], origin: object) -> int | None:
    return _column(header, None, ("group",), SEQUENCE_NAMES, origin, "a new name for one")


def find_header(rows: Iterator[Row], reading: ReadOptions) -> tuple[int, list[str], Iterator[Row]]:
    """How sure the likeliest header is, from 0 to 4; its cells; and the rows under it."""
    top = list(islice(rows, _TITLE_ROWS + 1))
    ranks = [_header_rank(cells, reading) for _, cells in top]
    if not any(ranks):
        return 0, [], iter(top)
    place = ranks.index(max(ranks))
    return ranks[place], top[place][1], chain(top[place + 1 :], rows)


def no_header(file: Path, start: str, reading: ReadOptions) -> NotALabelFileError:
    paths, labels = reading.path_column or first_few(PATH_NAMES), reading.label_column or first_few(LABEL_NAMES)
    return NotALabelFileError(
        f"{file} has no header with a path column ({paths}) and a label column ({labels}). "
        f"It starts with {start[:120]!r}. Name the columns with {option('path_column')} and {option('label_column')}."
    )


def read_columns(file: Path, header: list[str], rows: Iterable[Row], reading: ReadOptions) -> LabelFile:
    header, body = _with_chosen_attribute(header, list(_body(file, header, rows)), reading.label_column)
    folder = _folder_column(header, body, reading)
    path = path_column(["" if column == folder else name for column, name in enumerate(header)], reading, file)
    label, group = label_column(header, reading, file), group_column(header, file)
    split, was = (optional_column(header, name, file) for name in ("split", "was"))
    if path is None or (reading.label_column and label is None):
        raise no_header(file, ",".join(header), reading)
    usual = (*LABEL_NAMES, "labels", "tags") if reading.multi_label else LABEL_NAMES
    is_named = label is not None and (bool(reading.label_column) or plain(header[label]) in usual)
    taken = path, split, group
    one_hot = None if is_named else one_hot_labels(header, body, taken, f"{file}, line", reading.multi_label)

    was = None if one_hot else was
    further = [column for column, name in enumerate(header) if _NUMBERED_LABEL.fullmatch(plain(name))]
    columns = [] if label is None else [label]
    columns += further if reading.multi_label and not reading.label_column else []
    labels_by_row = one_hot or [tuple(cells[column] for column in columns) for _, cells in body]
    is_predicted = {"confidence", "unfamiliar"} <= set(header)
    if is_predicted and any(name.startswith(PROBABILITY_OF) for name in header):
        labels_by_row = [tuple(JOINER.join(own).split(JOINER)) for own in labels_by_row]
    statuses = {column: name for column, name in enumerate(map(plain, header)) if "status" in name and column != label}

    def entry_of(line: int, cells: list[str], whole_path: str, labels: Sequence[str]) -> Entry:
        where = f"line {line}"
        require(
            not re.search(r"[\r\n]", "".join([whole_path, *labels])),
            f"{file} has a line break inside a cell that ends on {where}. Is a quote left open?",
        )
        split_cell, group_cell, was_cell = ("" if column is None else cells[column] for column in (split, group, was))
        is_unchecked = any(_is_unchecked(name, cells[column]) for column, name in statuses.items())
        listed = entry(whole_path, () if is_unchecked else labels, split_cell, group_cell, where)
        return replace(listed, was=was_cell, is_unchecked=is_unchecked)

    paths = _whole_paths(body, folder, path, Path(reading.images or file.parent))
    is_literal = bool(one_hot) or is_predicted or tuple(header) == HEADER
    return LabelFile(
        "a one-hot label table" if one_hot else "a label table",
        [entry_of(*row, path, own) for row, path, own in zip(body, paths, labels_by_row, strict=True)],
        lacks_labels=None if one_hot or columns else _no_label_column(file, header),
        is_predicted=is_predicted,
        is_literal=is_literal,
        says_none=is_literal,
        claims_labels=label is not None and bool(_PLAINLY_LABELS.fullmatch(plain(header[label]))),
    )


def _with_chosen_attribute(header: list[str], body: list[Row], chosen: str | None) -> tuple[list[str], list[Row]]:
    """Where the chosen name is no column but lies inside one, as in `{"part": "bolt"}`, it becomes a column."""
    if not chosen or plain(chosen) in map(plain, header):
        return header, body

    def value_in(cells: Sequence[str]) -> str:
        objects = (one for one in map(structure_in, cells) if isinstance(one, dict))
        value = next((one[name] for one in objects for name in one if plain(str(name)) == plain(chosen)), None)
        return json.dumps({chosen: value}, default=str) if isinstance(value, list | dict) else as_text(value)

    longer = [(line, [*cells[: len(header)], value_in(cells)]) for line, cells in body]
    return ([*header, chosen], longer) if any(cells[-1] for _, cells in longer) else (header, body)


def _folder_column(header: Sequence[str], body: Sequence[Row], reading: ReadOptions) -> int | None:
    """The folders of the images, where another column has their names."""
    names, chosen = [plain(name) for name in header], plain(reading.path_column or "")
    has_files = [any(is_image_name(cells[column]) for _, cells in body[:_SAMPLE]) for column in range(len(header))]
    for column, name in enumerate(names):
        if _FOLDER_NAME.fullmatch(name) and name != chosen and not has_files[column]:
            # A `path` without an extension is a folder only beside a column that is plainly of files.
            beside = (
                other for other, is_plain in zip(names, has_files, strict=True) if is_plain and other in PATH_NAMES
            )
            if chosen or name not in (*PATH_NAMES, *_OTHER_PATH_NAMES) or any(beside):
                return column
    return None


def _whole_paths(body: Sequence[Row], folder: int | None, path: int, base: Path) -> list[str]:
    """With their folders, unless those neither exist nor tell any two images apart."""
    names = [cells[path] for _, cells in body]
    if folder is None or any("/" in name or "\\" in name for name in names):
        return names
    folders = [cells[folder].replace("\\", "/").rstrip("/") for _, cells in body]
    joined = [f"{one}/{name}" if one and name else name for one, name in zip(folders, names, strict=True)]
    is_there = any(os.path.isdir(base / one) for one in set(folders) - {""})  # noqa: PTH112 (it never raises)
    return joined if is_there or len(set(joined)) > len(set(names)) else names


def _is_unchecked(column: str, status: str) -> bool:
    """Whether a row's status says that its label is a tool's guess. EcoTaxa has one word for all that are not."""
    return status.lower() != "validated" if column == "objectannotationstatus" else status.lower() in _UNCHECKED


def _no_label_column(file: Path, header: Sequence[str]) -> NotALabelFileError:
    if len(header) == 1:
        return NotALabelFileError(f"{file} only lists images. Add a column named label.")
    return NoLabelColumnError(
        f"{file} has the columns {first_few(header)}. Name the label's with {option('label_column')}."
    )


def _header_rank(cells: Sequence[str], reading: ReadOptions) -> int:
    names = {plain(cell) for cell in cells}
    usual_paths = {plain(reading.path_column)} if reading.path_column else set(PATH_NAMES)
    usual_labels = {plain(reading.label_column)} if reading.label_column else set(LABEL_NAMES)
    if names & usual_paths and names & usual_labels:
        return 4
    if not names & usual_paths and (reading.path_column or names.isdisjoint(_OTHER_PATH_NAMES)):
        return 0
    if names & (usual_labels | set(_OTHER_LABEL_NAMES)):
        return 3
    return 2 if len(names - {""}) > 1 else 1


def _body(file: Path, header: list[str], rows: Iterable[Row]) -> Iterator[Row]:
    names = [plain(name) for name in header]
    for line, cells in rows:
        if not "".join(cells).strip("`") or [plain(cell) for cell in cells] == names:  # blank, fence or header again
            continue
        if _TYPES.issuperset(filter(None, cells)):
            continue
        require(
            not any(cells[len(header) :]),
            f"{file}, line {line}, has more cells than the header. Put quotes around a name that holds the separator.",
        )
        yield line, cells + [""] * (len(header) - len(cells))


def _column(
    header: Sequence[str], chosen: str | None, usual: Sequence[str], others: Sequence[str], origin: object, way_out: str
) -> int | None:
    for names in [(plain(chosen),)] if chosen else [usual, *((name,) for name in others)]:
        matching = [index for index, name in enumerate(header) if plain(name) in names]
        require(
            len(matching) < 2,
            f"{origin} has columns {first_few(header[index] for index in matching)}. Tell them apart with {way_out}.",
        )
        if matching:
            return matching[0]
    return None
