"""A folder with label files among its images. They outrank the folder names."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from shotgap.data import folders, tables
from shotgap.data.class_names import without_decimals
from shotgap.data.collection import UNLABELLED, Collection
from shotgap.data.folder_classes import FolderClasses, Meaning, folder_classes
from shotgap.data.folder_names import part_of_file, part_of_folder
from shotgap.data.label_files.entries import NoLabelColumnError, NotALabelFileError
from shotgap.data.layouts.class_folders import with_class_lists
from shotgap.data.layouts.place import Place
from shotgap.data.sources import EncodedImages
from shotgap.data.splits import PARTS
from shotgap.messages import InputError, count, first_few, note, option, warn

Meanings = dict[Path, Meaning]  # by image

_DEEPEST = 4  # as in splits/mine/fold1/train.csv
_SIDECARS = 100  # files of one kind in one folder: so many describe one image each
_MADE_UP = re.compile(r"submission", re.IGNORECASE)  # Kaggle's sample gives every test image some label
_PLAINLY_TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".jsonl")


@dataclass(frozen=True)
class _Table:
    file: Path
    layout: str
    part: str  # that its name or folder gives
    meanings: Meanings


def read(place: Place) -> Collection | None:
    if place.labels == "ignored" or not (candidates := list(_candidates(place))):
        return None
    by_folder = _by_folder(place)
    has_classes = len({meaning.label for meaning in by_folder.values()} - {""}) > 1
    if has_classes and place.reading.class_level is not None and not place.reading.label_column:
        return None
    if not (label_files := _read_tables(candidates, place, has_classes)):
        return None
    named = _joined(label_files, place)
    if has_classes:
        named = _beside_class_folders(named, by_folder, place)
        if named == by_folder:
            return None
    files = list(dict.fromkeys([*place.images, *named]))
    if not has_classes:  # in the order that each table gives alone
        rank = {file: PARTS.index(table.part) for table in label_files if table.part for file in table.meanings}
        files.sort(key=lambda file: (rank.get(file, 0), str(file)))
    meanings = [named.get(file, Meaning()) for file in files]
    folders.warn_of_other_files(place.others)
    names = first_few(dict.fromkeys(table.file.name for table in label_files), 3)
    data = Collection.of(
        EncodedImages(files),
        f"{label_files[0].layout} ({names})",
        [meaning.label for meaning in meanings],
        paths=map(place.shown, files),
        splits=[meaning.part for meaning in meanings],
        groups=[meaning.group for meaning in meanings],
    )
    data = replace(data, skipped=len(place.others) - len(label_files))
    return with_class_lists(data, place) if has_classes else data


def _candidates(place: Place) -> Iterator[Path]:
    files = [file for file in place.others if len(file.parts) - len(place.path.parts) <= _DEEPEST]
    files = [file for file in files if tables.is_label_file(file) and not _MADE_UP.search(file.name)]
    kinds = Counter((file.parent, file.suffix) for file in files)
    return (file for file in files if kinds[file.parent, file.suffix] < _SIDECARS)


def _by_folder(place: Place) -> Meanings:
    """What the folder names alone would say of each image."""
    try:
        classes = folder_classes(place.image_folders.values(), place.reading)
    except InputError:  # it is raised again if no table turns out to say more
        classes = FolderClasses({})
    return {image: classes.of(place.image_folders[image.parent]) for image in place.images}


def _read_tables(candidates: Sequence[Path], place: Place, has_classes: bool) -> list[_Table]:
    """Those that label some image. The others are passed over, unless nothing else could give labels."""
    listed = {_identity(image): image for image in place.images}
    may_be_predicted = len(candidates) == 1 and not has_classes
    read_tables, passed_over = [], {}
    for file in candidates:
        try:
            read_tables.append(_read_table(file, place, listed, may_be_predicted))
        except NotALabelFileError as error:
            passed_over[file] = error
        except InputError as error:
            if not has_classes:
                raise
            raise InputError(f"{error} Or take the folder names, with {option('class_level')}.") from error
    label_files = [table for table in read_tables if any(meaning.label for meaning in table.meanings.values())]
    _report_passed_over(passed_over, place, has_classes=has_classes, has_tables=bool(label_files))
    return label_files


def _report_passed_over(
    passed_over: Mapping[Path, NotALabelFileError], place: Place, *, has_classes: bool, has_tables: bool
) -> None:
    # A test table seldom has labels, so what is wrong with another says more.
    files = sorted(passed_over, key=lambda file: part_of_file(file.stem) == "test")
    causes = [passed_over[file] for file in files if file.suffix.lower() in _PLAINLY_TABLES]
    needs_a_table = bool(place.reading.label_column) or (not has_classes and place.labels == "required")
    if needs_a_table and not has_tables:
        if causes:
            raise causes[0]
        causes = [passed_over[file] for file in files if file.suffix.lower() == ".json"]
    for cause in causes[:3]:
        if isinstance(cause, NoLabelColumnError) and has_classes and not has_tables:
            warn(f"The folder names are taken as the classes, though a table may know better. {cause}")
        else:
            note(f"Took no labels from this file: {cause}")


def _read_table(file: Path, place: Place, listed: Mapping[str, Path], may_be_predicted: bool) -> _Table:
    labels = tables.read_label_file(file, place.reading)
    if labels.is_predicted and not may_be_predicted:
        raise NotALabelFileError(f"{file} holds predictions. To learn from them, give it as DATA.")
    part = part_of_file(file.stem) or _part_around(file, place)
    entries = tables.checked_entries(labels, file, place.reading, part)
    file_at = tables.files_in(labels, file, place.reading, place.path, part)
    images = [listed.get(_identity(file_at[entry.path]), file_at[entry.path]) for entry in entries]
    parts = [entry.split for entry in entries]
    if file.stem == "metadata" and not any(parts):  # Hugging Face takes the parts from the images' folders
        parts = [_part_around(image, place) for image in images]
        parts = parts if len(set(parts)) > 1 else [""] * len(parts)
    meanings = (Meaning(entry.label, own_part, entry.group) for entry, own_part in zip(entries, parts, strict=True))
    return _Table(file, labels.layout, part, dict(zip(images, meanings, strict=True)))


def _part_around(file: Path, place: Place) -> str:
    names = file.relative_to(place.path).parts[:-1] if file.is_relative_to(place.path) else ()
    return next(filter(None, map(part_of_folder, reversed(names))), "")


def _identity(file: Path) -> str:
    return unicodedata.normalize("NFC", os.path.abspath(file))  # noqa: PTH100 (resolving would follow links)


def _joined(label_files: Sequence[_Table], place: Place) -> Meanings:
    """Tables that are named after a part, or lie in one, make a split."""
    joined: Meanings = {}
    in_two_parts = set()
    for table in label_files:
        for image, meaning in table.meanings.items():
            earlier = joined.get(image, Meaning())
            if earlier.label and meaning.label and without_decimals(earlier.label) != without_decimals(meaning.label):
                rivals = first_few(place.shown(other.file) for other in label_files if image in other.meanings)
                raise InputError(
                    f"{place.shown(image)} is both {earlier.label} and {meaning.label} in {rivals}. "
                    "Give the label file that counts as DATA."
                )
            part = meaning.part or table.part
            if earlier.part and part and earlier.part != part:
                in_two_parts.add(image)
            joined[image] = Meaning(
                earlier.label or meaning.label, earlier.part or part, earlier.group or meaning.group
            )
    if in_two_parts:
        warn(
            f"The label files put {count(len(in_two_parts), 'image')} in more than one part, so no split is used. "
            "To use one, give its files as DATA."
        )
    has_own_split = any(meaning.part for table in label_files for meaning in table.meanings.values())
    if in_two_parts or not (has_own_split or len({table.part for table in label_files}) > 1):
        return {image: replace(meaning, part="") for image, meaning in joined.items()}
    return joined


def _beside_class_folders(named: Meanings, by_folder: Meanings, place: Place) -> Meanings:
    labels = [meaning.label for meaning in named.values() if meaning.label]
    named = _with_folder_names(named, by_folder)
    standing = _standing_classes(named, by_folder)
    if not standing and len(set(labels)) == len(labels) > len({meaning.label for meaning in by_folder.values()}):
        return by_folder  # no two alike: these are captions or checksums
    meanings = {}
    for image in dict.fromkeys([*by_folder, *named]):
        folder, table = by_folder.get(image, Meaning()), named.get(image, Meaning())
        label = table.label or (folder.label if folder.label in standing else UNLABELLED)
        meanings[image] = Meaning(label, table.part or folder.part, table.group or folder.group)
    if changed := [image for image, folder in by_folder.items() if folder.label not in ("", meanings[image].label)]:
        warn(
            f"The label files outrank the folder names, which say otherwise of {count(len(changed), 'image')}: "
            f"{first_few(map(place.shown, changed), 3)}. To take the folder names, give {option('class_level')}."
        )
    return meanings


def _label_pairs(named: Meanings, by_folder: Meanings) -> list[tuple[str, str]]:
    """The table's label and the folder's, for each image that has both."""
    pairs = ((meaning.label, by_folder.get(image, Meaning()).label) for image, meaning in named.items())
    return [pair for pair in pairs if all(pair)]


def _with_folder_names(named: Meanings, by_folder: Meanings) -> Meanings:
    """Numbers that only count the class folders give way to their names."""
    pairs = set(_label_pairs(named, by_folder))
    name_of = dict(pairs)
    if len(pairs) == len(name_of) == len(set(name_of.values())) > 1 and all(map(str.isdigit, name_of)):
        return {image: replace(own, label=name_of.get(own.label, own.label)) for image, own in named.items()}
    return named


def _standing_classes(named: Meanings, by_folder: Meanings) -> set[str]:
    """The folders that stay classes for the images that no table names.

    None does, unless the tables speak of the same classes. Nor does one whose images they mostly deal out to others.
    """
    labels = {meaning.label for meaning in named.values() if meaning.label}
    sizes = Counter(meaning.label for meaning in by_folder.values() if meaning.label)
    if labels.isdisjoint(sizes):
        return set()
    moved = Counter(folder for label, folder in _label_pairs(named, by_folder) if label != folder)
    return {folder for folder, size in sizes.items() if folder in labels or 2 * moved[folder] < size}
