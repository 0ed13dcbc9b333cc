"""FiftyOne's image classification export: labels.json, beside the images in data/."""

from pathlib import Path
from typing import Any

from shotgap._utils.options.read import ReadOptions
from shotgap.data.label_files.entries import LabelFile, as_text, entry


def read(document: Any, file: Path, reading: ReadOptions) -> LabelFile | None:
    if not (isinstance(document, dict) and isinstance(document.get("labels"), dict)):
        return None
    classes = document.get("classes") or []

    def name_of(target: Any) -> Any:
        label = target["label"] if isinstance(target, dict) else target
        is_name = isinstance(label, str) and label in classes
        return classes[int(label)] if classes and as_text(label).isdecimal() and not is_name else label

    entries = [
        entry(stem, map(name_of, targets if isinstance(targets, list) else [targets]))
        for stem, targets in document["labels"].items()
    ]
    return LabelFile("a FiftyOne export", entries, is_literal=bool(classes))
