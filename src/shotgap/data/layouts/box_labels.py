"""An export for object detection, with a file of boxes for each image, as YOLO and Pascal VOC have it."""

import re
from dataclasses import replace
from pathlib import Path

from shotgap.data.label_files.entries import MarksRegionsError
from shotgap.data.layouts.place import Place

# A class, and then a box, a turned box, an outline or key points.
_YOLO = re.compile(rb"(?:\xef\xbb\xbf)?\s*\d+(?:\.0*)?(?:[ \t]+-?[\d.]+(?:[eE]-?\d+)?){4}")
_VOC = re.compile(rb".*<bndbox>", re.DOTALL)
_MARKS = {".txt": _YOLO, ".xml": _VOC}
_TRIED, _BYTES_TRIED = 100, 4096  # an image with no object has an empty file


def read(place: Place) -> None:
    """It only refuses, and only where nothing else gives labels."""
    if place.path.suffix.lower() in (".yaml", ".yml") and place.path.is_file():  # YOLO's own way to name the data
        place = replace(place, path=place.path.parent)
    elif place.labels != "required" or not place.is_alone or place.reading.labels is not None:
        return
    stems = {image.stem for image in place.images}
    sidecars = [file for file in place.others if file.suffix.lower() in _MARKS and file.stem in stems]
    if sidecars and not place.has_class_folders and any(map(_has_boxes, sidecars[:_TRIED])):
        raise MarksRegionsError(place.shown_as)


def _has_boxes(file: Path) -> bool:
    with file.open("rb") as content:
        return bool(_MARKS[file.suffix.lower()].match(content.read(_BYTES_TRIED)))
