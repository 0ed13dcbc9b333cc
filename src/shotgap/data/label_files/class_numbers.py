"""The names of numbered classes, from a list beside the table: labels.txt, classes.csv, label_map.json."""

import json
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from shotgap._utils.messages import first_few, note, warn
from shotgap.data.class_names import without_decimals
from shotgap.data.label_files.columns import LABEL_NAMES, plain
from shotgap.data.label_files.entries import as_text, is_image_name
from shotgap.data.label_sets import JOINER, NO_CLASS, labels_in
from shotgap.data.text import EncodingError, read_text

_LIST_NAME = re.compile(r"[^.]*(?:label|class|categor|synset).*\.(?:txt|csv|tsv|json)|.*\.names", re.IGNORECASE)
_NUMBERED = (r"(?P<number>\d+)[\s,;:]+(?P<name>.+)", r"(?P<name>.+?)[\s,;:]+(?P<number>\d+)")
_MAX_BYTES = 10**6


def are_numbers(labels: Iterable[str]) -> bool:
    return all(without_decimals(one).isdecimal() for label in labels for one in labels_in(label))


def may_list_classes(file: Path) -> bool:
    return bool(_LIST_NAME.fullmatch(file.name)) and file.is_file() and file.stat().st_size <= _MAX_BYTES


def listed_names(labels: Collection[str], files: Iterable[Path], encoding: str | None) -> dict[str, str]:
    """The name of each label, if they are numbers and some of the `files` list their names. Otherwise nothing."""
    labels = set(labels) - {"", NO_CLASS}
    if not labels or not are_numbers(labels):
        return {}
    numbers = {one: int(without_decimals(one)) for label in sorted(labels) for one in labels_in(label)}
    lists = {file: read for file in files if may_list_classes(file) and (read := _read_list(file, encoding))}
    fitting = {file: names for file, listed in lists.items() if (names := _names_of(numbers, listed))}
    if len({tuple(names.items()) for names in fitting.values()}) == 1:
        file, names = next(iter(fitting.items()))
        note(f"The numbered classes take their names from {file}.")
        return {label: JOINER.join(names[one] for one in labels_in(label)) for label in labels}
    if lists:
        warn(f"The classes keep their numbers, since it is unclear which name in {first_few(lists)} each one has.")
    return {}


def _names_of(numbers: dict[str, int], listed: list[str] | dict[int, str]) -> dict[str, str]:
    if isinstance(listed, list):  # only the first or the last class shows whether the lines count from 0 or from 1
        start = 0 if 0 in numbers.values() else 1
        listed = dict(enumerate(listed, start)) if start == 0 or len(listed) in numbers.values() else {}
    fits = listed.keys() >= set(numbers.values())
    return {label: listed[number] for label, number in numbers.items()} if fits else {}


def _read_list(file: Path, encoding: str | None) -> list[str] | dict[int, str]:
    """Names in order, or by number. Nothing for a file of another kind."""
    try:
        text = read_text(file, encoding)
    except EncodingError as error:
        warn(f"Took no class names from this file: {error}")
        return []
    listed = _in_json(text) if file.suffix.lower() == ".json" else _in_lines(text, file.suffix.lower())
    names = list(listed.values()) if isinstance(listed, dict) else listed
    has_images = any(map(is_image_name, re.split(r"[\s,;]", " ".join(names))))
    return [] if has_images or are_numbers(names) or len(set(names)) < len(names) else listed


def _in_json(text: str) -> list[str] | dict[int, str]:
    with suppress(ValueError, RecursionError):
        document = json.loads(text)
        if isinstance(document, list) and all(isinstance(name, str) for name in document):
            return list(map(as_text, document))
        if isinstance(document, dict):
            for pairs in (document.items(), [(number, name) for name, number in document.items()]):
                if all(isinstance(name, str) and str(number).isdecimal() for number, name in pairs):
                    return {int(number): as_text(name) for number, name in pairs}
    return []


def _in_lines(text: str, suffix: str) -> list[str] | dict[int, str]:
    lines = [line for line in map(as_text, text.splitlines()) if line]
    is_table = suffix in (".csv", ".tsv")
    has_header = lines and (plain(lines[0]) in LABEL_NAMES or (is_table and not re.search(r"\d", lines[0])))
    lines = lines[1:] if has_header else lines
    for pattern in _NUMBERED:
        matches = [re.fullmatch(pattern, line) for line in lines]
        by_number = {int(match["number"]): match["name"].strip('"') for match in matches if match}
        # `2 euro` and `5 euro` are names, which do not count up.
        if lines and sorted(by_number) in (list(range(len(lines))), list(range(1, len(lines) + 1))):
            return by_number
    return [] if is_table else lines
