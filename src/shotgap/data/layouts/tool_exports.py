"""What the exports share whose labels lie in no one table: from their entries to a Dataset."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from shotgap._utils.messages import first_few, note
from shotgap.data import folders, tables
from shotgap.data.dataset import Dataset
from shotgap.data.folder_classes import Meaning
from shotgap.data.label_files.entries import LabelFile
from shotgap.data.layouts.found_tables import Table
from shotgap.data.layouts.place import Place
from shotgap.data.layouts.table_or_folders import beside_class_folders
from shotgap.data.sources import EncodedImages

_TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet")


def takes_labels(place: Place) -> bool:
    """False where none are needed, or the user has asked for those of the folders."""
    return place.labels != "ignored" and place.reading.class_level is None


def dataset_of(
    place: Place, labels: LabelFile, used: Collection[Path], embedded: Mapping[Path, bytes] | None = None
) -> Dataset:
    """Each entry's path is that of its image, or a key of `embedded`. `used` are the files that gave the labels."""
    entries = tables.checked_entries(labels, place.shown_as, place.reading)
    named = {Path(entry.path): Meaning(entry.label, entry.split, entry.group) for entry in entries}
    if place.has_class_folders:
        unchecked = frozenset(Path(entry.path) for entry in entries if entry.is_unchecked)
        named = beside_class_folders(named, [Table(place.path, labels.layout, "", named, unchecked, True)], place)
    files = sorted({*place.images, *named})
    meanings = [named.get(file, Meaning()) for file in files]
    parts = [meaning.part or place.part_around(file) for file, meaning in zip(files, meanings, strict=True)]
    skipped = sorted(set(place.others) - set(used))
    folders.warn_of_other_files(skipped)
    if rivals := [place.shown(file) for file in skipped if file.suffix.lower() in _TABLES]:
        note(f"Took no labels from {first_few(rivals, 3)}. To use a table, give it as DATA too.")
    data = Dataset.of(
        EncodedImages([(embedded or {}).get(file, file) for file in files]),
        labels.layout,
        [meaning.label for meaning in meanings],
        paths=map(place.shown, files),
        splits=parts if len(set(parts)) > 1 else None,
        groups=[meaning.group for meaning in meanings],
    )
    return replace(data, skipped=len(skipped))
