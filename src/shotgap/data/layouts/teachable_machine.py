"""A project of Teachable Machine: a zip of images that are named `class-!-0.jpg`."""

from dataclasses import replace

from shotgap.data import tables
from shotgap.data.dataset import Dataset
from shotgap.data.label_files.entries import LabelFile, entry
from shotgap.data.layouts.place import Place
from shotgap.data.layouts.tool_exports import dataset_of, takes_labels

_SEPARATOR = "-!-"
_MANIFEST = "manifest.json"


def read(place: Place) -> Dataset | None:
    if not (takes_labels(place) and place.images and all(_SEPARATOR in image.name for image in place.images)):
        return None
    is_project = (place.path / _MANIFEST) in place.others
    is_relabelled = place.has_class_folders or any(map(tables.is_label_file, place.others))
    if place.reading.label_column or (is_relabelled and not is_project):
        return None
    # In a project, a folder is the start of a class's name that has a slash.
    names = (image.relative_to(place.path).as_posix() if is_project else image.name for image in place.images)
    entries = [
        replace(entry("", [name.rpartition(_SEPARATOR)[0]]), path=str(image))
        for image, name in zip(place.images, names, strict=True)
    ]
    return dataset_of(
        place, LabelFile("a Teachable Machine project", entries, is_literal=True), [place.path / _MANIFEST]
    )
