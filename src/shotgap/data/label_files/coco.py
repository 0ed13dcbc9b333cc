"""COCO's JSON with a category for each whole image, as iNaturalist and camera-trap sets have it."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from shotgap._utils.options.read import ReadOptions
from shotgap.data.label_files.columns import SEQUENCE_NAMES, plain
from shotgap.data.label_files.entries import LabelFile, MarksRegionsError, entry


def read(document: Any, file: Path, reading: ReadOptions) -> LabelFile | None:
    if not (isinstance(document, dict) and {"images", "annotations", "categories"} <= document.keys()):
        return None
    if all("bbox" in annotation for annotation in document["annotations"]):
        raise MarksRegionsError(file)
    names = {category["id"]: category["name"] for category in document["categories"]}
    labels = defaultdict(list)
    for annotation in document["annotations"]:
        labels[annotation["image_id"]].append(names[annotation["category_id"]])
    entries = [
        entry(image["file_name"], labels[image["id"]], group=_sequence_of(image)) for image in document["images"]
    ]
    return LabelFile("COCO labels", entries, is_literal=True)


def _sequence_of(image: dict[str, Any]) -> Any:
    return next((value for name, value in image.items() if plain(name) in SEQUENCE_NAMES), "")
