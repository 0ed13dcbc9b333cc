"""A folder for each class."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from shotgap._utils.messages import InputError, first_few, note, option, warn
from shotgap.data import folders, splits
from shotgap.data.dataset import Dataset
from shotgap.data.folder_classes import FolderClasses, Steps, UnclearFoldersError, folder_classes
from shotgap.data.layouts.place import Place
from shotgap.data.sources import EncodedImages

_MASKS = "ground_truth"


def read(place: Place) -> Dataset | None:
    if not place.images:
        return None
    folders.warn_of_other_files(place.others)
    image_folders = _without_masks(place.image_folders)
    images = [image for image in place.images if image.parent in image_folders]
    classes = _classes(place, image_folders.values())
    if classes.repeated_names and not place.reading.benchmark and place.labels != "ignored":
        warn(
            f"Folder names repeat ({first_few(classes.repeated_names, 3)}), so classes are named by their whole path. "
            f"If the class is one level of the path, say which with {option('class_level')}."
        )
    marked = sorted(name for name in classes.classes if name.startswith("_"))
    if 0 < 2 * len(marked) < len(classes.classes) and place.reading.class_level is None and place.labels != "ignored":
        warn(f"These folders are taken as classes: {first_few(marked)}. If they only hold images, move them away.")
    meanings = [classes.of(image_folders[image.parent]) for image in images]
    data = Dataset.of(
        EncodedImages(images),
        "class folders" if classes.classes else "a folder of images",
        [meaning.label for meaning in meanings],
        paths=map(place.shown, images),
        splits=[meaning.part for meaning in meanings],
        groups=[meaning.group for meaning in meanings],
    )
    return with_class_lists(replace(data, skipped=len(place.others), from_folders=True), place)


def with_class_lists(data: Dataset, place: Place) -> Dataset:
    """With the class split that lies in splits/, if there is one."""
    if place.labels == "ignored" or place.reading.benchmark:
        return data
    lists = splits.class_lists_beside(place.path, place.reading.encoding)
    return splits.apply_class_split(data, lists, f"the class lists in {place.shown_as}") if lists else data


def _without_masks(image_folders: Mapping[Path, Steps]) -> Mapping[Path, Steps]:
    """MVTec AD, and the inspection sets that follow it, keep the defects' masks beside the parts."""
    if {steps[:1] for steps in image_folders.values()} != {("train",), ("test",), (_MASKS,)}:
        return image_folders
    note(f"Left out the masks in {_MASKS}.")
    return {folder: steps for folder, steps in image_folders.items() if steps[0] != _MASKS}


def _classes(place: Place, image_folders: Collection[Steps]) -> FolderClasses:
    """Only a command that needs labels has to stop at folders that give none."""
    try:
        return folder_classes(image_folders, place.reading)
    except InputError as error:
        if place.labels == "optional" and isinstance(error, UnclearFoldersError):
            warn(f"The images count as unlabelled. {error}")
        elif place.labels != "ignored":
            raise
        return FolderClasses({})
