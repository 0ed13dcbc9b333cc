"""Label files beside class folders: which of the two gives an image its class."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from shotgap._utils.messages import InputError, count, first_few, note, option, warn
from shotgap.data.dataset import UNLABELLED
from shotgap.data.folder_classes import Meaning
from shotgap.data.label_sets import NO_CLASS
from shotgap.data.layouts.found_tables import Table
from shotgap.data.layouts.place import Meanings, Place


def beside_class_folders(named: Meanings, label_files: Sequence[Table], place: Place) -> Meanings:
    """`named` is what the label files say together."""
    labels = [meaning.label for meaning in named.values() if meaning.label not in (UNLABELLED, NO_CLASS)]
    standing = _standing_classes(set(labels), named, place.by_folder)
    if not standing and len(set(labels)) == len(labels) > len({one.label for one in place.by_folder.values()}):
        return place.by_folder  # no two alike: these are captions or checksums
    if not standing and not place.reading.label_column:
        _refuse_if_either_could_be_meant(named, label_files, place)
    # An export sorts its images into folders by the same guesses that its table holds.
    unchecked = frozenset().union(*(table.unchecked for table in label_files))
    by_folder = {
        image: replace(own, label=UNLABELLED) if image in unchecked else own for image, own in place.by_folder.items()
    }
    meanings = {}
    for image in dict.fromkeys([*by_folder, *named]):
        folder, table = by_folder.get(image, Meaning()), named.get(image, Meaning())
        label = table.label or (folder.label if folder.label in standing else UNLABELLED)
        meanings[image] = Meaning(label, table.part or folder.part, table.group or folder.group)
    if changed := [image for image, folder in by_folder.items() if folder.label not in ("", meanings[image].label)]:
        (note if place.reading.label_column else warn)(
            f"The label files outrank the folder names, which say otherwise of {count(len(changed), 'image')}: "
            f"{first_few(map(place.shown, changed), 3)}. To take the folder names, give {option('class_level')}."
        )
    return meanings


def numbered_folders(named: Meanings, by_folder: Meanings) -> dict[str, str]:
    """The class folder that each number stands for, if they pair off."""
    pairs = set(_label_pairs(named, by_folder))
    return dict(pairs) if len(pairs) > 1 and _pair_off(pairs) else {}


def _label_pairs(named: Meanings, by_folder: Meanings) -> list[tuple[str, str]]:
    """The table's label and the folder's, for each image that has both."""
    pairs = ((meaning.label, by_folder.get(image, Meaning()).label) for image, meaning in named.items())
    return [pair for pair in pairs if all(pair) and pair[0] != NO_CLASS]


def _pair_off(pairs: set[tuple[str, str]]) -> bool:
    return len(pairs) == len({label for label, _ in pairs}) == len({folder for _, folder in pairs})


def _refuse_if_either_could_be_meant(named: Meanings, label_files: Sequence[Table], place: Place) -> None:
    """For tables that share no name with the folders. A photo's source sorts images as well as its class does."""
    pairs = set(_label_pairs(named, place.by_folder))
    if _pair_off(pairs) or any(table.claims_labels for table in label_files):
        return
    labels, folders = (first_few(sorted(set(names)), 3) for names in zip(*pairs, strict=True))
    raise InputError(
        f"The classes could be the folders ({folders}), or what {place.shown(label_files[0].file)} says ({labels}). "
        f"For the folders, give {option('class_level')}. "
        f"For the table, name its column with {option('label_column')}, or give it as DATA."
    )


def _standing_classes(labels: set[str], named: Meanings, by_folder: Meanings) -> set[str]:
    """The folders that stay classes for the images that no table names.

    None does, if the tables speak only of other classes. Nor does one whose images they mostly deal out to others.
    """
    sizes = Counter(meaning.label for meaning in by_folder.values() if meaning.label)
    if labels and labels.isdisjoint(sizes):
        return set()
    moved = Counter(folder for label, folder in _label_pairs(named, by_folder) if label != folder)
    return {folder for folder, size in sizes.items() if folder in labels or 2 * moved[folder] < size}
