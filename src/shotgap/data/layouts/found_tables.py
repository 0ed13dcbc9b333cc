"""Which of the files among a folder's images label them, and what to say of those that might."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from shotgap._utils.messages import InputError, first_few, note, option, warn
from shotgap.data import tables
from shotgap.data.folder_classes import Meaning
from shotgap.data.folder_names import part_of_file
from shotgap.data.label_files.entries import LabelFile, MarksRegionsError, NoLabelColumnError, NotALabelFileError
from shotgap.data.label_files.mentions import mentions, mentions_in, words_for
from shotgap.data.layouts import keywords
from shotgap.data.layouts.place import Meanings, Place
from shotgap.data.text import EncodingError

_DEEPEST = 4  # as in splits/mine/fold1/train.csv
_SIDECARS = 100  # files of one kind in one folder: so many describe one image each
_MADE_UP = re.compile(r"submission", re.IGNORECASE)  # Kaggle's sample gives every test image some label
_PLAINLY_TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".jsonl")
_EXPORTS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xml")  # in which a name can be sought as it stands
_NAMED_AS_LABELS = re.compile(r"label|class|annot|truth|answer", re.IGNORECASE)
_FIELD_OF_LABELS = re.compile(rb'(?:["<]|^)(?:label|class|categor|flags|tags?\b|object>)', re.IGNORECASE | re.MULTILINE)
_SMALL, _BYTES_AN_IMAGE = 10**6, 1000  # a file that is longer than both allow is hardly about these images


@dataclass(frozen=True, eq=False)
class Table:
    file: Path
    layout: str
    part: str  # that its name or folder gives
    meanings: Meanings
    unchecked: frozenset[Path]  # the images of which it has only a tool's guess
    claims_labels: bool  # by its own name, that of its column, or the tool that wrote it


class _PredictionsError(NotALabelFileError):
    """They name the images, and yet are no rival to anyone's labels."""


def tables_in(place: Place) -> list[Table]:
    """Those that label some image. The others are passed over, unless nothing else could give labels."""
    reading = place.reading
    if not place.others or (reading.class_level is not None and not reading.label_column and place.has_class_folders):
        return []
    candidates = _candidates(place)
    listed = {_identity(image): image for image in place.images} if candidates else {}
    words = cache(lambda: words_for(place.images))
    found, passed_over = [], {}
    for file in candidates:
        try:
            _refuse_if_about_other_things(file, place, words)
            found.append(_read_table(file, place, listed, is_alone=len(candidates) == 1))
        except NotALabelFileError as error:
            passed_over[file] = error
        except InputError as error:
            if not place.has_class_folders:
                raise
            raise InputError(f"{error} Or take the folder names, with {option('class_level')}.") from error
    found = [table for table in found if table.unchecked or any(one.label for one in table.meanings.values())]
    if found or not keywords.are_asked_for(reading):
        _report(passed_over, place, words, has_tables=bool(found))
    return found


def _candidates(place: Place) -> list[Path]:
    files = [file for file in place.others if len(file.parts) - len(place.path.parts) <= _DEEPEST]
    files = [file for file in files if tables.is_label_file(file) and not _MADE_UP.search(file.name)]
    kinds = Counter((file.parent, file.suffix) for file in files)
    return [file for file in files if kinds[file.parent, file.suffix] < _SIDECARS]


def _is_outsized(file: Path, place: Place) -> bool:
    return file.stat().st_size > _SMALL + _BYTES_AN_IMAGE * len(place.images)


def _refuse_if_about_other_things(file: Path, place: Place, words: Callable[[], set[bytes]]) -> None:
    """Parsing a large file takes long, so it is first searched for the name of any image."""
    can_be_judged = file.suffix.lower() in (*_EXPORTS, ".txt") and place.images and not place.reading.images
    if not (can_be_judged and _is_outsized(file, place)):
        return
    folders = words_for({image.parent for image in place.images})
    if not (mentions_in(file, words(), folders) if place.has_class_folders else mentions(file, words(), 1)):
        raise NotALabelFileError(f"{file} names none of the images beside it. If it labels some, give it as DATA.")


def _read_table(file: Path, place: Place, listed: Mapping[str, Path], *, is_alone: bool) -> Table:
    labels = _read_label_file(file, place)
    if labels.is_predicted and (place.has_class_folders or not is_alone):
        raise _PredictionsError(f"{file} holds predictions. To learn from them, give it as DATA.")
    part = part_of_file(file.stem) or place.part_around(file)
    file_at = tables.files_in(labels, file, place.reading, place.path, part)
    entries = tables.checked_entries(labels, file, place.reading, part)
    images = [listed.get(_identity(file_at[entry.path]), file_at[entry.path]) for entry in entries]
    parts = [entry.split for entry in entries]
    if file.stem == "metadata" and not any(parts):  # Hugging Face takes the parts from the images' folders
        parts = [place.part_around(image) for image in images]
        parts = parts if len(set(parts)) > 1 else [""] * len(parts)
    meanings = (Meaning(entry.label, own_part, entry.group) for entry, own_part in zip(entries, parts, strict=True))
    return Table(
        file,
        labels.layout,
        part,
        dict(zip(images, meanings, strict=True)),
        frozenset(image for image, entry in zip(images, entries, strict=True) if entry.is_unchecked),
        labels.claims_labels or bool(_NAMED_AS_LABELS.search(file.stem) or part_of_file(file.stem)),
    )


def _read_label_file(file: Path, place: Place) -> LabelFile:
    """An unknown encoding is an error only in what would be a label file in any."""
    try:
        return tables.read_label_file(file, place.reading)
    except EncodingError as error:
        try:
            tables.read_label_file(file, replace(place.reading, encoding="latin-1"))
        except NotALabelFileError:
            raise NotALabelFileError(str(error)) from error
        raise


def _identity(file: Path) -> str:
    return unicodedata.normalize("NFC", os.path.abspath(file))  # noqa: PTH100 (resolving would follow links)


def _report(
    passed_over: Mapping[Path, NotALabelFileError], place: Place, words: Callable[[], set[bytes]], *, has_tables: bool
) -> None:
    """The folders are the labels without a word only where nothing beside them may hold others."""

    def is_rival(file: Path) -> bool:
        if isinstance(passed_over[file], NoLabelColumnError | MarksRegionsError):
            return True
        is_export = file.suffix.lower() in _EXPORTS and not isinstance(passed_over[file], _PredictionsError)
        return is_export and not _is_outsized(file, place) and mentions(file, words(), 2)

    # A test table seldom has labels, so what is wrong with another says more.
    files = sorted(passed_over, key=lambda file: part_of_file(file.stem) == "test")
    worth_a_note = [file for file in files if file.suffix.lower() in _PLAINLY_TABLES]
    rival = None if has_tables else next(filter(is_rival, files), None)
    needs_a_table = place.reading.label_column or (not place.has_class_folders and place.labels == "required")
    if needs_a_table and not has_tables:
        if cause := next(iter(worth_a_note), rival if place.is_alone else None):
            raise passed_over[cause]
        worth_a_note = [file for file in files if file.suffix.lower() in (".json", ".xml")]
    doubt = "The folder names are taken as the classes, though" if place.has_class_folders else "Took no labels, though"
    if rival and place.has_class_folders:
        warn(f"{doubt} a file beside them may know better. {passed_over[rival]}")
        worth_a_note = [file for file in worth_a_note if file != rival]
    elif not has_tables and (sidecars := _sidecars_with_labels(place)):
        warn(f"{doubt} files that shotgap does not read may hold labels: {first_few(sidecars, 3)}.")
    for file in worth_a_note[:3]:
        note(f"Took no labels from this file: {passed_over[file]}")


def _sidecars_with_labels(place: Place) -> Sequence[Path]:
    """A few of the files that are named after one image each, if they have a field for a label."""
    names = {name for image in place.images for name in (image.name, image.stem)}
    kinds = (".json", ".xml", ".yaml", ".yml", ".cls")
    few = [file for file in place.others if file.stem in names and file.suffix.lower() in kinds and file.is_file()][:3]

    def has_label(file: Path) -> bool:
        with file.open("rb") as content:
            return file.suffix == ".cls" or bool(_FIELD_OF_LABELS.search(content.read(_SMALL)))

    return [place.shown(file) for file in few if has_label(file)]
