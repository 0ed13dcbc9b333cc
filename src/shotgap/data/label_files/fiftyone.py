"""FiftyOne's image classification export: labels.json, beside the images in data/."""

from pathlib import Path
from typing import Any

from shotgap._utils.options.read import ReadOptions
from shotgap.data.label_files.entries import LabelFile, as_text, entry
from shotgap.data.label_sets import NO_CLASS


def read(document: Any, file: Path, reading: ReadOptions) -> LabelFile | None:
    if not (isinstance(document, dict) and isinstance(document.get("labels"), dict)):
        return None
    classes = document.get("classes") or []

    def name_of(target: Any) -> Any:
        label = target["label"] if isinstance(target, dict) else target
        is_name = isinstance(label, str) and label in classes
        return classes[int(label)] if classes and as_text(label).isdecimal() and not is_name else label

    none = [NO_CLASS] * reading.multi_label  # an empty list, as against null
    entries = [
        entry(stem, (list(map(name_of, targets)) or none) if isinstance(targets, list) else [name_of(targets)])
        for stem, targets in document["labels"].items()
    ]
    return LabelFile("a FiftyOne export", entries, is_literal=bool(classes), says_none=True)
