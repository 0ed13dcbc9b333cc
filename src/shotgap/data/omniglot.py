"""Omniglot by the protocol of Vinyals et al. (2016): 28 pixels a side, and each quarter turn a class of its own."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shotgap._utils.messages import command, option, require
from shotgap.data.dataset import UNLABELLED, Array, Dataset
from shotgap.data.depth import ValueRange
from shotgap.data.sources import ImageSource
from shotgap.data.splits import ROTATED_OMNIGLOT, apply_class_split, published_split

SIZE = 28

_TURNS = ("rot000", "rot090", "rot180", "rot270")  # anticlockwise, and named as in Snell et al.'s class lists
_TURN = re.compile(rf"/(?:{'|'.join(_TURNS)})$")
_CHARACTER = re.compile(r"(?:^|/)character\d\d$")
# A turned drawing has its file's digest with some of these three bits flipped. So the cache tells the two apart, and
# what has learned from one is still known to have seen the other, even through a feature file.
_TURN_BITS_AT = 60


def with_rotated_split(data: Dataset) -> Dataset:
    """The classes of the published split, in their parts. Features must have been turned when they were embedded."""
    split = published_split("omniglot")
    if data.images is None:
        require(
            has_turns(data),
            f"{option('benchmark', ROTATED_OMNIGLOT)} turns images, and these are features of upright ones. "
            f"Give it to {command('embed')}, or use {option('benchmark', 'omniglot')}.",
        )
        split = {part: [f"{name}/{turn}" for name in names for turn in _TURNS] for part, names in split.items()}
    return apply_class_split(data, split, ROTATED_OMNIGLOT)


def with_turns(data: Dataset) -> Dataset:
    """Each row four times over. The turns of a drawing keep its part and its group."""
    if data.images is None:
        return data
    turns = np.tile(np.arange(len(_TURNS)), len(data))
    fourfold = data.select(np.arange(len(data)).repeat(len(_TURNS)))
    names = np.array(_TURNS)[turns]
    return replace(
        fourfold,
        images=TurnedImages(data.images),
        source_rows=fourfold.source_rows * len(_TURNS) + turns,
        digests=_turned(fourfold.digests, turns),
        labels=np.where(fourfold.labels == UNLABELLED, UNLABELLED, fourfold.labels + "/" + names),
        paths=fourfold.paths + "#" + names,
    )


def character_of(class_name: str) -> str:
    """The name that a class shares with its other turns. Any other class keeps its own."""
    return _TURN.sub("", class_name)


def has_turns(data: Dataset) -> bool:
    return any(_TURN.search(name) for name in data.classes)


def are_characters(data: Dataset) -> bool:
    """Whether the classes have Omniglot's names, however the data was read."""
    return bool(data.classes) and all(_CHARACTER.search(character_of(name)) for name in data.classes)


def is_any_turn_among(digests: Array, others: Array) -> Array:
    """For each image, whether it is among the others, as it is or turned."""
    rest = ~np.int64(0b111 << _TURN_BITS_AT)
    return np.isin(digests & rest, others & rest)


def _turned(digests: Array, turns: Array) -> Array:
    """Even the upright one differs from its file, since it is smaller."""
    return np.asarray(digests ^ ((turns.astype(np.int64) + 1) << _TURN_BITS_AT))


class TurnedImages:
    """Row 4n + t is image n, scaled down and turned t times."""

    def __init__(self, upright: ImageSource) -> None:
        self.upright = upright
        self._last: tuple[object, Image.Image] | None = None  # the turns are read in a row, so one decoding serves four

    def __len__(self) -> int:
        return len(self.upright) * len(_TURNS)

    def open(self, row: int, at_least: int | None = None, value_range: ValueRange | None = None) -> Image.Image:
        drawing, turn = divmod(row, len(_TURNS))
        last = self._last  # read once, since threads share it
        if last is None or last[0] != (drawing, value_range):
            small = self.upright.open(drawing, None, value_range).resize((SIZE, SIZE), Image.Resampling.BICUBIC)
            last = self._last = (drawing, value_range), small
        return last[1].rotate(90 * turn)

    def deep_values(self, row: int) -> NDArray[Any] | None:
        return self.upright.deep_values(row // len(_TURNS))

    def has_more_pages(self, row: int) -> bool:
        return self.upright.has_more_pages(row // len(_TURNS))

    def digests(self) -> list[int]:
        upright = np.array(self.upright.digests(), dtype=np.int64)
        return list(_turned(upright[:, None], np.arange(len(_TURNS))).ravel().tolist())

    def has_changed(self) -> bool:
        return self.upright.has_changed()
