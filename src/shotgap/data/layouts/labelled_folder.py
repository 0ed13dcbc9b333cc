"""A folder with label files among its images."""

from collections.abc import Sequence
from dataclasses import replace

from shotgap._utils.messages import InputError, count, first_few, warn
from shotgap.data import folders
from shotgap.data.class_names import without_decimals
from shotgap.data.dataset import Dataset
from shotgap.data.folder_classes import Meaning
from shotgap.data.label_files.class_numbers import are_numbers, listed_names
from shotgap.data.layouts.class_folders import with_class_lists
from shotgap.data.layouts.found_tables import Table, tables_in
from shotgap.data.layouts.place import Meanings, Place
from shotgap.data.layouts.table_or_folders import beside_class_folders, numbered_folders
from shotgap.data.sources import EncodedImages
from shotgap.data.splits import PARTS


def read(place: Place) -> Dataset | None:
    if place.labels == "ignored" or not (label_files := tables_in(place)):
        return None
    label_files = _with_class_names(label_files, place)
    named = _joined(label_files, place)
    if place.has_class_folders:
        named = beside_class_folders(named, label_files, place)
        if named == place.by_folder:
            return None
    files = list(dict.fromkeys([*place.images, *named]))
    if not place.has_class_folders:  # in the order that each table gives alone
        rank = {file: PARTS.index(table.part) for table in label_files if table.part for file in table.meanings}
        files.sort(key=lambda file: (rank.get(file, 0), str(file)))
    meanings = [named.get(file, Meaning()) for file in files]
    folders.warn_of_other_files(place.others)
    names = first_few(dict.fromkeys(table.file.name for table in label_files), 3)
    data = Dataset.of(
        EncodedImages(files),
        f"{label_files[0].layout} ({names})",
        [meaning.label for meaning in meanings],
        paths=map(place.shown, files),
        splits=[meaning.part for meaning in meanings],
        groups=[meaning.group for meaning in meanings],
    )
    data = replace(data, skipped=len(place.others) - len(label_files))
    return with_class_lists(data, place) if place.has_class_folders else data


def _with_class_names(label_files: Sequence[Table], place: Place) -> list[Table]:
    """Numbers give way to the names of the class folders that they count, or to those of a list."""
    numbered = [table for table in label_files if are_numbers(meaning.label for meaning in table.meanings.values())]
    meanings = {image: meaning for table in numbered for image, meaning in table.meanings.items()}
    near = {place.path, *(table.file.parent for table in numbered)}
    lists = {file for file in place.others if file.parent in near} - {table.file for table in label_files}
    names = numbered_folders(meanings, place.by_folder) or listed_names(
        {meaning.label for meaning in meanings.values()}, sorted(lists), place.reading.encoding
    )

    def renamed(table: Table) -> Table:
        named = {image: replace(own, label=names.get(own.label, own.label)) for image, own in table.meanings.items()}
        return replace(table, meanings=named)

    return [renamed(table) if names and table in numbered else table for table in label_files]


def _joined(label_files: Sequence[Table], place: Place) -> Meanings:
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
