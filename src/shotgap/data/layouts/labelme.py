"""LabelMe: a JSON file for each image, whose `flags` are ticked for the whole of it."""

import base64
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from shotgap._utils.messages import InputError, cause_of, first_few, note, require
from shotgap.data import tables
from shotgap.data.dataset import Dataset
from shotgap.data.label_files.entries import LabelFile, MarksRegionsError, entry
from shotgap.data.layouts.place import Place
from shotgap.data.layouts.tool_exports import dataset_of, takes_labels
from shotgap.data.text import read_text

_IGNORE = "__ignore__"  # LabelMe's flag for an image that is not to be used
_TRIED = 3  # files, before a folder is taken for something else


def read(place: Place) -> Dataset | None:
    if not takes_labels(place) or place.reading.label_column or not (documents := _documents(place)):
        return None
    flags = {file: _ticked(own) for file, own in documents.items()}
    has_shapes = any(own.get("shapes") for own in documents.values())
    if not any(flags.values()):
        has_other_labels = place.has_class_folders or any(map(tables.is_label_file, set(place.others) - set(documents)))
        if has_shapes and place.labels == "required" and place.is_alone and not has_other_labels:
            raise MarksRegionsError(place.shown_as)
        return None
    if has_shapes:
        note("LabelMe's flags are the labels. Its shapes are not used.")
    by_stem, listed = {image.with_suffix(""): image for image in place.images}, set(place.images)
    entries, embedded = [], {}
    for file, document in documents.items():
        image = Path(os.path.normpath(file.parent / document["imagePath"].replace("\\", "/")))
        if image not in listed:  # the pair may have been moved or renamed since
            image = by_stem.get(file.with_suffix(""), image)
        if not image.is_file() and document.get("imageData"):
            image, embedded[file] = file, _embedded_image(document, file)
        labels = entry("", [] if _IGNORE in flags[file] else flags[file], origin=file.name)
        entries.append(
            replace(labels, path=str(image), is_unchecked=_IGNORE in flags[file] and place.reading.multi_label)
        )
    return dataset_of(place, LabelFile("LabelMe flags", entries, is_literal=True), documents, embedded)


def _documents(place: Place) -> dict[Path, dict[str, Any]]:
    stems = {image.stem for image in place.images}
    files = [file for file in place.others if file.suffix.lower() == ".json"]
    likeliest = [file for file in files if file.stem in stems] if stems else files
    if not any(_document(file, place) for file in likeliest[:_TRIED]):
        return {}
    documents = {file: document for file in files if (document := _document(file, place))}
    damaged = [place.shown(file) for file in files if file.stem in stems and file not in documents]
    require(not damaged, f"{first_few(damaged, 3)} cannot be read as LabelMe's JSON. Save each again, or remove it.")
    return documents


def _document(file: Path, place: Place) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, RecursionError):
        document = json.loads(read_text(file, place.reading.encoding))
        is_own = isinstance(document, dict) and isinstance(document.get("imagePath"), str)
        if is_own and {"flags", "shapes"} & document.keys() and isinstance(document.get("flags") or {}, dict):
            return dict(document)
    return None


def _ticked(document: Mapping[str, Any]) -> list[str]:
    return [name for name, is_ticked in (document.get("flags") or {}).items() if is_ticked]


def _embedded_image(document: Mapping[str, Any], file: Path) -> bytes:
    try:
        return base64.b64decode(document["imageData"])
    except (ValueError, TypeError) as error:
        raise InputError(f"The image inside {file} is damaged ({cause_of(error)}). Save it again.") from error
