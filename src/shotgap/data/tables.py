"""Any label file to checked entries."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from shotgap._utils.messages import InputError, count, first_few, note, option, require, warn
from shotgap._utils.options.read import ReadOptions
from shotgap.data import parquet
from shotgap.data.class_names import without_decimals
from shotgap.data.dataset import UNLABELLED
from shotgap.data.folder_names import part_of_file
from shotgap.data.label_files import answers, delimited, json_files, records, spreadsheets, xml_files
from shotgap.data.label_files.cells import interpreted, with_blanks_as_none
from shotgap.data.label_files.entries import MAX_BYTES, Entry, LabelFile, NotALabelFileError
from shotgap.data.label_files.image_paths import locate
from shotgap.data.label_sets import joined, says_not_yet
from shotgap.data.splits import part_named, standard_parts

_READERS: dict[str, Callable[[Path, ReadOptions], LabelFile]] = {
    **dict.fromkeys(delimited.SUFFIXES, delimited.read_delimited),
    **dict.fromkeys(spreadsheets.SUFFIXES, spreadsheets.read_spreadsheet),
    **dict.fromkeys(json_files.SUFFIXES, json_files.read_json),
    **dict.fromkeys(xml_files.SUFFIXES, xml_files.read_xml),
}
SUFFIXES = tuple(_READERS)


def is_label_file(path: Path) -> bool:
    if parquet.is_parquet(path):
        return not (parquet.holds_features(path) or parquet.holds_images(path))
    return path.suffix.lower() in SUFFIXES and path.is_file()


def read_entries(table: Path, reading: ReadOptions) -> list[Entry]:
    return checked_entries(read_label_file(table, reading), table, reading)


def read_label_file(table: Path, reading: ReadOptions, *, needs_labels: bool = True) -> LabelFile:
    """The entries as they stand in the file."""
    if (size := table.stat().st_size) > MAX_BYTES:
        raise NotALabelFileError(
            f"{table} has {size / 1e9:.1f} GB, and the limit for a label file is {MAX_BYTES / 1e9:g} GB. "
            "Keep only the paths and labels, or split it."
        )
    labels = _READERS.get(table.suffix.lower(), records.read_parquet_table)(table, answers.options_for(table, reading))
    if needs_labels and labels.lacks_labels:
        raise labels.lacks_labels
    if not labels.entries:
        raise NotALabelFileError(f"{table} has a header and no rows.")
    if nameless := next((entry for entry in labels.entries if not entry.path), None):
        raise InputError(f"{_where(nameless, table)} has no path. Fill it in, or remove the row.")
    return labels


def read_bare_labels(table: Path, reading: ReadOptions, rows: int) -> list[str] | None:
    """A text file's labels, if it has nothing but a line for each row, under a header or not."""
    if table.suffix.lower() not in delimited.SUFFIXES or table.stat().st_size > MAX_BYTES:
        return None
    if (cells := delimited.read_one_column(table, reading, rows)) is None:
        return None
    return labels_of_cells(
        [Entry(f"row {row}", (cell,) if cell else ()) for row, cell in enumerate(cells)], table, reading
    )


def labels_of_cells(entries: list[Entry], origin: object, reading: ReadOptions, part: str = "") -> list[str]:
    """For a column that comes without a file of its own."""
    entries = with_blanks_as_none(entries, origin) if reading.multi_label else entries
    entries = interpreted(entries, origin, reading, part)
    return one_label_each({one.path: one.labels for one in entries}, origin, reading)


def files_in(
    labels: LabelFile, table: Path, reading: ReadOptions, root: Path | None = None, part: str = ""
) -> dict[str, Path]:
    """The image that each of its paths leads to."""
    part = part or part_of_file(table.stem) or ""
    entries = [replace(one, split=part_named(one.split) or "") if one.split else one for one in labels.entries]
    return locate(entries, table, reading, root, part, is_predicted=labels.is_predicted)


def interpreted_entries(labels: LabelFile, table: Path, reading: ReadOptions, part: str = "") -> list[Entry]:
    """Every row, with the classes that its cell names."""
    if unchecked := sum(entry.is_unchecked for entry in labels.entries):
        note(f"{table} marks {count(unchecked, 'row')} as unchecked. Those count as unlabelled.")
    entries = labels.entries
    if reading.multi_label and not labels.says_none:
        entries = with_blanks_as_none(entries, table)
    if not labels.is_literal:
        entries = interpreted(entries, table, reading, part or part_of_file(table.stem) or "")
    if not reading.multi_label:
        return list(entries)
    looked_at = ([label for label in one.labels if not says_not_yet(label)] for one in entries)
    return [replace(one, labels=(joined(own),) if own else ()) for one, own in zip(entries, looked_at, strict=True)]


def checked_entries(labels: LabelFile, table: Path, reading: ReadOptions, part: str = "") -> list[Entry]:
    """Each image once, with one label at most, and its part under the usual name."""
    by_path: dict[str, Entry] = {}
    entries = interpreted_entries(labels, table, reading, part)
    for entry, own_part in zip(entries, standard_parts([row.split for row in entries], table), strict=True):
        entry = replace(entry, split=own_part)
        earlier = by_path.setdefault(entry.path, entry)
        if reading.multi_label and earlier.labels and entry.labels:  # a row for each label
            by_path[entry.path] = earlier = replace(earlier, labels=(joined(earlier.labels + entry.labels),))
            entry = replace(entry, labels=earlier.labels)
        if earlier.labels and entry.labels and _meaning(earlier) != _meaning(entry):
            several = f", or give {option('multi_label', True)}" * (earlier.labels != entry.labels)
            raise InputError(
                f"{_where(entry, table)} lists {entry.path} again, with another label, split or group. "
                f"Keep one of the rows{several}."
            )
        if not earlier.labels and entry.labels:
            by_path[entry.path] = entry
    if (repeats := len(labels.entries) - len(by_path)) and not reading.multi_label:
        warn(f"{table} repeats {count(repeats, 'row')}; each image is used once.")
    one_label_each({entry.path: entry.labels for entry in by_path.values()}, table, reading)
    return list(by_path.values())


def one_label_each(labels_of: Mapping[Any, tuple[str, ...]], origin: object, reading: ReadOptions) -> list[str]:
    """As a `Dataset` has them. Several are refused, unless the data is multi-label."""
    if reading.multi_label:
        return [joined(labels) if labels else UNLABELLED for labels in labels_of.values()]
    if several := [f"{path} ({' and '.join(labels)})" for path, labels in labels_of.items() if len(labels) > 1]:
        finding = f"{origin} gives several labels to {count(len(several), 'image')}: {first_few(several, 5)}."
        require(
            reading.skip_bad,
            f"{finding} To learn them all, fit with {option('multi_label', True)}. "
            f"Or keep one each, or go on without them with {option('skip_bad', True)}.",
        )
        warn(f"{finding} They count as unlabelled.")
    return [labels[0] if len(labels) == 1 else UNLABELLED for labels in labels_of.values()]


def _where(entry: Entry, table: Path) -> str:
    return f"{table}, {entry.origin}," if entry.origin else str(table)


def _meaning(entry: Entry) -> tuple[set[str], str, str]:
    return set(map(without_decimals, entry.labels)), entry.split, entry.group
