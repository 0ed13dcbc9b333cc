"""What a cell of the label column means: a class, none, or several."""

import ast
import json
import re
import string
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from shotgap._utils.messages import count, first_few, note, option, require, warn
from shotgap._utils.options.read import ReadOptions
from shotgap.data.class_names import without_decimals
from shotgap.data.label_files.entries import Entry, MarksRegionsError, NoLabelColumnError, entry
from shotgap.data.label_sets import NO_CLASS, NOT_YET, says_not_yet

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
    lists = _unpacked(_labels_of(entries), origin)
    if reading.multi_label:
        none = {cell: (NO_CLASS,) for cell, items in lists.items() if not items}
        cells = _labels_of(entries) - {*lists, *reading.known_labels}
        entries = _respelt(entries, lists | none | _split_cells(cells, {*reading.known_labels}, origin))
        labels = _labels_of(entries)
        return _respelt(entries, dict.fromkeys(_words_for_no_value(labels, labels, origin, reading), ()))
    entries = _respelt(entries, lists)
    labels = _labels_of(entries)
    # A folder of the same name vouches for a class, however it is spelt.
    in_doubt = labels - {label for one in entries for label in one.labels if f"/{label}/" in f"/{one.path}"}
    blanks = _words_for_no_value(in_doubt, labels, origin, reading)
    several = _joined_classes(in_doubt - blanks, labels - blanks)
    _warn_of_lists(in_doubt - blanks - several.keys(), labels, origin)
    return _respelt(entries, dict.fromkeys(blanks, ()) | several)


def with_blanks_as_none(entries: Sequence[Entry], origin: object) -> list[Entry]:
    """In a multi-label table, an empty cell says that the image has none of the labels, as an empty list does.

    Not where the table has its own word for that; nor in a part with no label at all, which nobody has looked at.
    """
    labelled = {one.split for one in entries if one.labels}
    is_none = [not (one.labels or one.is_unchecked) and one.split in labelled for one in entries]
    if not any(is_none) or NO_CLASS in _labels_of(entries):
        return list(entries)
    warn(
        f"{origin} gives no label to {count(sum(is_none), 'image')}, which is taken to mean that none applies. "
        f"Where nobody has looked yet, write {NOT_YET}, or remove the row."
    )
    return [replace(one, labels=(NO_CLASS,)) if none else one for one, none in zip(entries, is_none, strict=True)]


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
    blanks = {label for label in in_doubt if _NO_VALUE.fullmatch(label) or says_not_yet(label)}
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
        several = _split_at(joiner, in_doubt)
        # Once the sign is known to join, it also joins a class that never stands alone.
        if any(map(labels.issuperset, several.values())):
            joined |= {cell: names for cell, names in several.items() if joiner != "," or labels & set(names)}
    return joined


def _warn_of_lists(in_doubt: set[str], labels: set[str], origin: object) -> None:
    """Where a part of one cell recurs in another, as in `miner, rust` and `rust, scab`."""
    for joiner in _JOINERS:
        several = _split_at(joiner, in_doubt)
        cells = Counter(name for label in labels for name in set(several.get(label, [label])))
        if doubtful := sorted(cell for cell, names in several.items() if max(cells[name] for name in names) > 1):
            warn(
                f"In {origin}, {first_few(map(repr, doubtful), 3)} could be several labels, or one name that holds "
                f"{joiner!r}. Each is taken for one class. For several labels, give {option('multi_label', True)}."
            )
            return


def _split_cells(cells: set[str], known: set[str], origin: object) -> dict[str, tuple[str, ...]]:
    """Of a multi-label table. Commas and spaces part labels only where nothing plainer does."""
    if plain := {cell: tuple(re.split("[;|]", cell)) for cell in cells if re.search("[;|]", cell)}:
        names = known | {name.strip() for cell in cells for name in plain.get(cell, [cell])}
        if lists := sorted(name for name, parts in _split_at(",", names - known).items() if names.issuperset(parts)):
            warn(f"In {origin}, {first_few(map(repr, lists), 3)} is taken for one label. Part labels with semicolons.")
        return plain
    if several := {cell: tuple(cell.split(",")) for cell in cells if "," in cell}:
        note(f"In {origin}, commas part the labels. If a name holds a comma, join them with semicolons instead.")
        return several
    several = _split_at(" ", cells - {NO_CLASS})
    if is_joiner := any(map((cells | known).issuperset, several.values())):
        warn(f"In {origin}, spaces are taken to part the labels. If a name holds a space, write it as `leaf_rust`.")
    return several if is_joiner else {}


def _split_at(joiner: str, cells: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Those that hold several names."""
    split = {cell: tuple(filter(None, map(str.strip, cell.split(joiner)))) for cell in cells}
    return {cell: names for cell, names in split.items() if len(set(names)) > 1}
