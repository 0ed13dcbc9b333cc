"""Several paths as one DATA: folders, label files and feature files."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from shotgap._utils.messages import InputError, command, count, first_few, note, require, warn
from shotgap._utils.options.read import ReadOptions
from shotgap.data import features, folders, tables
from shotgap.data.class_names import with_numbers_joined
from shotgap.data.dataset import UNLABELLED, Array, Dataset, chained, concatenate, text_array
from shotgap.data.folder_names import may_be_class
from shotgap.data.given_names import as_names
from shotgap.data.label_files.answers import WAITING
from shotgap.data.label_files.entries import as_text
from shotgap.data.layouts import keywords
from shotgap.data.layouts.place import Labels
from shotgap.data.layouts.recognise import read_path
from shotgap.data.sources import EncodedImages
from shotgap.data.table_paths import comparable_paths

Part = tuple[Path, Dataset]


def read_paths(paths: Sequence[Path], reading: ReadOptions, labels: Labels) -> Dataset:
    for path in paths:
        require(path.exists(), f"{path} does not exist. Check the path.")
    if len(paths) == 1:
        return read_path(paths[0], reading, labels)
    if all(path.is_file() and folders.is_image(path) for path in paths):
        return Dataset.of(EncodedImages(paths), "image files", paths=paths)
    has_rows = any(features.is_feature_file(path) for path in paths)
    label_files = [path for path in paths if has_rows and (tables.is_label_file(path) or _is_label_array(path))]
    require(len(label_files) < len(paths), f"{first_few(paths)} hold only labels. Give their features too.")
    parts = [(path, read_path(path, reading, labels, is_alone=False)) for path in paths if path not in label_files]
    if labels == "required":
        parts = _with_new_classes(parts, reading)
    data = _merged(parts, reading)
    for file in label_files:
        data = _relabelled(data, file, reading)
    return data


def _with_new_classes(parts: Sequence[Part], reading: ReadOptions) -> list[Part]:
    """Beside other data, a folder of nothing but images is a class, unless it is a pool that a table labels."""
    in_tables = {digest for _, part in parts if not part.from_folders for digest in part.digests.tolist()}
    corrected = set().union(*(_corrected_labels(path, reading) for path, _ in parts))

    def is_pool(path: Path, part: Dataset) -> bool:
        return path.name not in corrected and not in_tables.isdisjoint(part.digests.tolist())

    return [(path, part if is_pool(path, part) else as_one_class(part, path)) for path, part in parts]


def as_one_class(data: Dataset, folder: Path) -> Dataset:
    """With the folder's name as every label, if its images lie directly in it and it may name a class."""
    name = as_text(folder.resolve().name if folder.name in ("", "..") else folder.name)
    has_keywords = data.layout == keywords.LAYOUT
    if (data.classes and not has_keywords) or not (folder.is_dir() and data.from_folders and may_be_class(name)):
        return data
    is_inside = np.array([len(Path(path).parts) == len(folder.parts) + 1 for path in data.paths.tolist()])
    if is_inside.any():
        note(f"{folder} holds no class folders, so it is read as the class {name}.")
    if has_keywords:
        if not is_inside.any():
            return data
        keywords.warn_of_unused(data.classes)
    return replace(data, layout="class folders", labels=np.where(is_inside, name, UNLABELLED))


def _merged(given: Sequence[Part], reading: ReadOptions) -> Dataset:
    parts = [part for _, part in given]
    with_images = sum(part.images is not None for part in parts)
    require(
        with_images in (0, len(parts)),
        f"Images and features cannot be mixed. Run {command('embed')} on the images first.",
    )
    if with_images:
        ranks = np.repeat([_rank(path, reading) for path, _ in given], [len(part) for part in parts])
        return _once_each(with_numbers_joined(chained(parts)), ranks)
    names = [features.fingerprints_in(part.encoder) for part in parts]
    fullest = max(range(len(parts)), key=lambda index: len(names[index]))
    require(
        len({part.matrix.shape[1] for part in parts}) == 1
        and all(own == names[fullest] or own & names[fullest] for own in names),
        "The feature files come from different encoders. Embed all the images with one.",
    )
    return replace(concatenate(parts, None), encoder=parts[fullest].encoder)


def _rank(path: Path, reading: ReadOptions) -> int:
    """Whose label counts: a table's over a folder's, and that of a table of corrections over both."""
    if not tables.is_label_file(path) or tables.read_label_file(path, reading, needs_labels=False).is_predicted:
        return 0
    return 2 if _corrected_labels(path, reading) else 1


def _corrected_labels(path: Path, reading: ReadOptions) -> set[str]:
    """Those in a table's `was` column."""
    entries = tables.read_label_file(path, reading, needs_labels=False).entries if tables.is_label_file(path) else []
    return {entry.was for entry in entries if entry.was} - {WAITING}


def _once_each(data: Dataset, ranks: Array) -> Dataset:
    """One file may be reached through both a folder and a table. Its row with a label is the one to keep."""
    rows_of: dict[tuple[str, int], list[int]] = defaultdict(list)
    for row, (path, digest) in enumerate(zip(data.paths.tolist(), data.digests.tolist(), strict=True)):
        rows_of[os.path.realpath(path), digest].append(row)
    labels, kept, corrected = data.labels.copy(), [], []
    for rows in rows_of.values():
        with_label = [row for row in rows if data.labels[row]] or rows
        first, highest = with_label[0], max(ranks[row] for row in with_label)
        label, *rivals = dict.fromkeys(data.labels[row] for row in with_label if ranks[row] == highest)
        if rivals:
            raise InputError(f"{data.paths[first]} is given as both {label} and {rivals[0]}. Keep one label.")
        if any(data.labels[row] != label for row in with_label):
            corrected.append(data.paths[first])
        labels[first] = label  # the row itself stays, with its part and its group
        kept.append(first)
    if corrected:
        warn(f"The table corrects the label of {count(len(corrected), 'image')}: {first_few(corrected, 3)}.")
    return replace(data, labels=labels).select(np.sort(kept))


def _is_label_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy" and features.read_npy(path).shape[1:] in ((), (1,))


def _relabelled(data: Dataset, table: Path, reading: ReadOptions) -> Dataset:
    """A table beside a feature file labels the rows that it names, as the table from `suggest` does."""
    if (in_order := _labels_in_order(data, table, reading)) is not None:
        require(len(in_order) == len(data), f"There are {len(data):,} rows, but {table} has {len(in_order):,} labels.")
        note(f"The rows have no names, so they take the labels of {table} in order.")
        return replace(data, labels=text_array(in_order))
    label_of = {entry.path: entry.label for entry in tables.read_entries(table, reading) if entry.label}
    paths = comparable_paths(data.paths)
    unknown = sorted(label_of.keys() - set(paths))
    ambiguous = sorted(path for path, times in Counter(paths).items() if times > 1 and path in label_of)
    require(
        not ambiguous,
        f"{table} names rows that are in several feature files: {first_few(ambiguous)}. "
        "Give each file its own `paths`.",
    )
    if changed := [
        path for path, label in zip(paths, data.labels, strict=True) if label and label_of.get(path, label) != label
    ]:
        warn(f"{table} changes the label of {count(len(changed), 'row')}: {first_few(changed)}.")
    require(not unknown, f"{table} names rows that the feature file lacks: {first_few(unknown)}.")
    return replace(
        data, labels=text_array(label_of.get(path, label) for path, label in zip(paths, data.labels, strict=True))
    )


def _labels_in_order(data: Dataset, table: Path, reading: ReadOptions) -> list[str] | None:
    """For rows that have only their numbers, such as those of a .npy file. None if the table goes by those."""
    if _is_label_array(table):
        return as_names(features.read_npy(table), "labels")
    if data.classes or not np.char.isdigit(data.paths).all():
        return None
    if (column := tables.read_bare_labels(table, reading, len(data))) is not None:
        return column
    entries = tables.interpreted_entries(tables.read_label_file(table, reading), table, reading)
    return None if all(entry.path.isdigit() for entry in entries) else [entry.label for entry in entries]
