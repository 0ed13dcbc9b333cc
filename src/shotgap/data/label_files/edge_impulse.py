"""Edge Impulse's export: info.labels, at the top and again in each part."""

from pathlib import Path
from typing import Any

from shotgap._utils.messages import count, first_few, warn
from shotgap._utils.options.read import ReadOptions
from shotgap.data.label_files.entries import LabelFile, MarksRegionsError, NotALabelFileError, entry, is_image_name
from shotgap.data.splits import part_named

SUFFIX = ".labels"


def read(document: Any, file: Path, reading: ReadOptions) -> LabelFile | None:
    if not (file.suffix.lower() == SUFFIX and isinstance(document, dict)):
        return None
    if "boundingBoxes" in document:
        raise MarksRegionsError(file)
    if "files" not in document:
        return None
    samples = [sample for sample in document["files"] if is_image_name(sample["path"])]
    if not samples:
        raise NotALabelFileError(f"{file} lists no images. Export a project of images, with its original files.")
    # A project of boxes gives each image a label too, which is only the start of its file's name.
    if 2 * sum(bool(sample.get("boundingBoxes")) for sample in samples) > len(samples):
        raise MarksRegionsError(file)
    if others := [sample["path"] for sample in document["files"] if not is_image_name(sample["path"])]:
        warn(f"Left out {count(len(others), 'sample')} of {file} with no image: {first_few(others, 3)}.")
    entries = [
        entry(sample["path"], _labels_of(sample.get("label") or {}), part_named(sample.get("category") or "") or "")
        for sample in samples
    ]
    return LabelFile("an Edge Impulse export", entries, is_literal=True)


def _labels_of(label: dict[str, Any]) -> list[Any]:
    if label.get("type") == "multi-label":
        return [one["label"] for one in label["labels"]]
    return [label["label"]] if label.get("type") == "label" else []
