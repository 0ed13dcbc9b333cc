"""What a cell of the label column means: a class, none, or several."""

import ast
import json
import re
import string
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from shotgap._utils.messages import first_few, note, option, require
from shotgap._utils.options.read import ReadOptions
from shotgap.data.class_names import NO_CLASS, without_decimals
from shotgap.data.label_files.entries import Entry, MarksRegionsError, NoLabelColumnError, entry

_SPREADSHEET_ERROR = r"#[^\W\d][\w/ ]*[!?]|#[¡¿].+|#\w/\w|#NV|Err:\d+"  # in any language: #REF!, #NOM?, #N/A
_NO_VALUE = re.compile(
    rf"{_SPREADSHEET_ERROR}|\\N|NaN|nan|NaT|NULL|(?i:n/a|[<(\[](?:na|n/a|null|nil|none|blank|empty|missing)[>)\]])"
)
_PERHAPS_NO_VALUE = re.compile(r"None|[Nn]ull|nil|undefined|(?i:(?:un|not )label+ed)|-1(?:\.0)?|[-?.\u2013\u2014]+")
_JOINERS = ";,|"
OF_A_REGION = {"x", "points", "bbox", "rle"}


def interpreted(entries: Sequence[Entry], origin: object, reading: ReadOptions, part: str = "") -> list[Entry]:
    """With the classes that their cells name. `part` is that of the entries that have none of their own."""
    entries = _without_withheld_labels(entries, part)
    entries = _respelt(entries, _unpacked(_labels_of(entries), origin))
    labels = _labels_of(entries)
    # A folder of the same name vouches for a class, however it is spelt.
    in_doubt = labels - {label for one in entries for label in one.labels if f"/{label}/" in f"/{one.path}"}
    blanks = _words_for_no_value(in_doubt, labels, origin, reading)
    return _respelt(entries, dict.fromkeys(blanks, ()) | _joined_classes(in_doubt - blanks, labels - blanks))


def structure_in(cell: str) -> Any:
    """The list or object that a cell spells, as JSON or as Python prints it. Otherwise the cell."""
    if cell.startswith(("[", "{", "('")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(re.sub(r"'\s+'", "', '", cell))  # NumPy prints no commas
    return cell


def _labels_of(entries: Iterable[Entry]) -> set[str]:
    return {label for one in entries for label in one.labels}


def _respelt(entries: Sequence[Entry], meanings: dict[str, tuple[str, ...]]) -> list[Entry]:
    def respelt(one: Entry) -> Entry:
        names = (name for label in one.labels for name in meanings.get(label, [label]))
        return replace(one, labels=entry("", names).labels)

    return [one if meanings.keys().isdisjoint(one.labels) else respelt(one) for one in entries]


def _without_withheld_labels(entries: Sequence[Entry], part: str) -> list[Entry]:
    """A competition gives -1 to every image of the part whose labels it keeps back."""
    labelled = {one.split or part for one in entries if set(map(without_decimals, one.labels)) - {"-1"}}
    return [one if (one.split or part) in {"", *labelled} else replace(one, labels=()) for one in entries]


def _unpacked(cells: Collection[str], origin: object) -> dict[str, tuple[str, ...]]:
    """The items of each list, and the value of each object, which must all have the same one attribute."""
    attributes: set[str] = set()

    def items_of(value: Any, depth: int = 0) -> list[Any]:
        if isinstance(value, list | tuple | set):
            return [item for one in value for item in items_of(one, depth)]
        if not isinstance(value, dict):
            return [value]
        if not OF_A_REGION.isdisjoint(value):
            raise MarksRegionsError(origin)
        if all(isinstance(ticked, bool) for ticked in value.values()) and (depth or len(value) > 1):  # check boxes
            return [name for name, ticked in value.items() if ticked]
        filled = {name: one for name, one in value.items() if one not in ("", None, [], {})}
        attributes.update(() if depth else map(str, filled))
        return items_of(list(filled.values()), depth + 1)

    unpacked = {cell: tuple(items_of(value)) for cell in cells if (value := structure_in(cell)) != cell}
    if len(attributes) > 1:
        raise NoLabelColumnError(
            f"The labels in {origin} have the attributes {first_few(sorted(attributes))}. "
            f"Name the one that is the class with {option('label_column')}."
        )
    return unpacked


def _words_for_no_value(in_doubt: set[str], labels: set[str], origin: object, reading: ReadOptions) -> set[str]:
    blanks = set(filter(_NO_VALUE.fullmatch, in_doubt))
    words = set(filter(_PERHAPS_NO_VALUE.fullmatch, in_doubt))
    classes = labels - blanks - words - {NO_CLASS}
    words = {word for word in words if classes and not _belongs_among(word, classes)}
    require(
        not words or reading.skip_bad,
        f"{origin} has the label {first_few(map(repr, sorted(words)))}, which could be a class or mean that "
        "there is none. For a class, choose another name. "
        f"Otherwise empty those cells, or give {option('skip_bad', True)}.",
    )
    if blanks := blanks | words:
        note(f"In {origin}, {first_few(sorted(blanks))} counts as no label.")
    return blanks


def _belongs_among(word: str, classes: set[str]) -> bool:
    """As -1 does beside 1, unless they count on; - beside +, or in an alphabet; and `unlabelled` beside `labelled`."""
    if word.startswith("-1"):
        numbers = set(map(without_decimals, classes))
        return "-2" in numbers or (not numbers.isdisjoint(("1", "+1")) and "2" not in numbers)
    if not word[0].isalpha():
        characters = {name for name in classes if len(name) == 1}
        return len(characters) >= len(string.digits) or not all(map(str.isalnum, characters))
    return re.sub("^(?:un|not )", "", word.lower()) in set(map(str.lower, classes))


def _joined_classes(in_doubt: set[str], labels: set[str]) -> dict[str, tuple[str, ...]]:
    """`miner;rust` names two classes where each is a label too. `Smith, John` names one."""
    joined: dict[str, tuple[str, ...]] = {}
    for joiner in _JOINERS:
        split = {cell: tuple(filter(None, map(str.strip, cell.split(joiner)))) for cell in in_doubt}
        several = {cell: names for cell, names in split.items() if len(set(names)) > 1}
        # Once the sign is known to join, it also joins a class that never stands alone.
        if any(map(labels.issuperset, several.values())):
            joined |= {cell: names for cell, names in several.items() if joiner != "," or labels & set(names)}
    return joined
