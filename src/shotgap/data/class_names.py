"""One class under several spellings: `1` and `1.0`, `Apple` and `apple`. And the label that is no class."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from shotgap._utils.messages import count, first_few, note, warn
from shotgap.data.dataset import UNLABELLED, Dataset
from shotgap.data.label_sets import NO_CLASS, joined, labels_in
from shotgap.data.splits import PARTS

_WHOLE_FLOAT = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")  # as pandas writes a column of numbers that has a blank
# Accents, invisible characters, what stands between words, and punctuation round them. The sign of `A+` or `-1` counts.
_SLIPS = re.compile(r"[\u0300-\u036f\xad\u200b-\u200f]|(?<=[^\W\d])[-\s_]+(?=\w)|^[\s'\"]+|[\s'\".,;:!?*_\u3002]+$")


def says_no_class(label: str) -> bool:
    """However someone typed it."""
    return label.strip("()[] ").casefold().split() == NO_CLASS.strip("()").split()


def with_outsiders_marked(data: Dataset) -> Dataset:
    spellings = dict.fromkeys(filter(says_no_class, data.classes), NO_CLASS)
    return _renamed(data, spellings) if spellings else data


def without_outsiders(data: Dataset) -> Dataset:
    is_outsider = data.labels == NO_CLASS
    if is_outsider.any():
        note(f"Left out {count(int(is_outsider.sum()), 'image')} labelled {NO_CLASS}.")
    return data.select(~is_outsider)


def without_decimals(label: str) -> str:
    return match[1] if (match := _WHOLE_FLOAT.fullmatch(label)) else label


def with_numbers_joined(data: Dataset) -> Dataset:
    """`1.0` keeps its spelling unless the data also has whole numbers that some such label equals."""
    whole = {name: without_decimals(name) for name in data.label_names if without_decimals(name) != name}
    return _renamed(data, whole) if set(whole.values()) & set(data.label_names) else data


def with_case_matched(data: Dataset) -> Dataset:
    """A later part takes the first part's spelling. Inside one part, `a` and `A` may be letters."""
    by_part = [names for part in PARTS if (names := set(data.labels[data.splits == part].tolist()) - {UNLABELLED})]
    if len(by_part) > 1 and not data.is_multi_label:
        later = set.union(*by_part[1:])
        respelt = _respellings(later, sorted(by_part[0]))
        respelt = {old: new for old, new in respelt.items() if not any({old, new} <= names for names in by_part)}
        if respelt and (not data.has_class_split or later == respelt.keys()):
            data = _noted(data, respelt)
    _warn_of_like_spellings(data.label_names)
    return data


def _warn_of_like_spellings(classes: Sequence[str]) -> None:
    if alike := [names for names in _grouped(classes, _bare).values() if len(names) > 1]:
        is_case = all(len(set(map(_folded, names))) == 1 for names in alike)
        warn(
            f"Some labels differ only in {'letter case' if is_case else 'punctuation, accents or the form of a letter'}"
            f", and they stay separate classes: {first_few(' and '.join(names) for names in alike)}."
        )


def spelt_as(data: Dataset, classes: Sequence[str]) -> Dataset:
    """With the labels spelt as a model's classes are."""
    names = data.label_names
    respelt = {old: new for old, new in _respellings(names, classes).items() if new not in names}
    return _noted(data, respelt) if respelt else data


def _respellings(names: Iterable[str], known: Sequence[str]) -> dict[str, str]:
    spellings = _grouped(known, _folded)
    matches = {name: spellings.get(_folded(name), []) for name in sorted(names)}
    return {name: same[0] for name, same in matches.items() if len(same) == 1 and same[0] != name}


def _folded(name: str) -> str:
    return without_decimals(name).casefold()


def _bare(name: str) -> str:
    return _SLIPS.sub("", unicodedata.normalize("NFKD", _folded(name))) or name


def _grouped(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    spellings = defaultdict(list)
    for name in names:
        spellings[key(name)].append(name)
    return spellings


def _noted(data: Dataset, respelt: dict[str, str]) -> Dataset:
    note(f"Read {first_few(f'{old} as {new}' for old, new in respelt.items())}.")
    return _renamed(data, respelt)


def _renamed(data: Dataset, names: dict[str, str]) -> Dataset:
    if data.is_multi_label:
        names = {own: joined(names.get(one, one) for one in labels_in(own)) for own in data.classes}
    return replace(data, labels=np.array([names.get(label, label) for label in data.labels.tolist()]))
