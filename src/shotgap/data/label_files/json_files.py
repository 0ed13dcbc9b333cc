"""JSON and JSON Lines. Each tool has a reader, which returns None for a document that is not its own."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from shotgap._utils.messages import InputError, cause_of
from shotgap._utils.options.read import ReadOptions
from shotgap.data.label_files import coco, edge_impulse, few_shot_specs, fiftyone, label_studio
from shotgap.data.label_files.entries import LabelFile, NotALabelFileError, entry, is_image_name
from shotgap.data.label_files.records import read_records
from shotgap.data.text import read_text

_LINES = (".jsonl", ".ndjson")
SUFFIXES = (".json", *_LINES, edge_impulse.SUFFIX)


def read_json(file: Path, reading: ReadOptions) -> LabelFile:
    document = _document(file, reading)
    try:
        for read in _READERS:
            if (labels := read(document, file, reading)) is not None:
                return labels
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        cause = f"{type(error).__name__}: {cause_of(error)}"
        raise InputError(f"{file} has an entry that its format does not allow ({cause}). Export it again.") from error
    raise NotALabelFileError(
        f"{file} is not a kind of JSON that shotgap reads. Give an export of Label Studio or FiftyOne, "
        'or a list like [{"path": "a.jpg", "label": "cat"}].'
    )


def _document(file: Path, reading: ReadOptions) -> Any:
    """JSON Lines gives a list."""
    decoder, values, end = json.JSONDecoder(), [], 0
    text = read_text(file, reading.encoding).rstrip()
    try:
        while end < len(text):
            value, end = decoder.raw_decode(text, _next_value(text, end))
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise NotALabelFileError(f"{file} is not valid JSON: {cause_of(error)}. Export it again.") from error
    is_one_document = len(values) == 1 and (file.suffix.lower() not in _LINES or isinstance(values[0], list))
    return values[0] if is_one_document else values


def _next_value(text: str, start: int) -> int:
    while text[start].isspace():
        start += 1
    return start


def _read_objects(document: Any, file: Path, reading: ReadOptions) -> LabelFile | None:
    """Hugging Face's metadata.jsonl, Label Studio's JSON-MIN, and pandas' records."""
    if not (isinstance(document, list) and document and all(isinstance(record, dict) for record in document)):
        return None
    return replace(read_records(file, document, reading), layout="JSON records")


def _read_mapping(document: Any, file: Path, reading: ReadOptions) -> LabelFile | None:
    """{"a.jpg": "cat"}"""
    if not (isinstance(document, dict) and document):
        return None
    if any(not is_image_name(path) or isinstance(label, dict) for path, label in document.items()):
        return None
    entries = [entry(path, label if isinstance(label, list) else [label]) for path, label in document.items()]
    return LabelFile("a JSON map of labels", entries, claims_labels=False)


_READERS: tuple[Callable[[Any, Path, ReadOptions], LabelFile | None], ...] = (
    edge_impulse.read,
    label_studio.read,
    fiftyone.read,
    coco.read,
    few_shot_specs.read_file_list,
    few_shot_specs.read_class_roots,
    few_shot_specs.read_parts,
    _read_objects,
    _read_mapping,
)
