"""A picture as pairs of spots, and whether the two are alike: both lighter or both darker than what surrounds them.

That tells one photo from another, and does not say which spots are light. Faint grain counts as much as an edge: two
parts on one rig differ in it, and a copy does not.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shotgap.data.dataset import Array

SIZE = 96  # pixels, of the grey square that is read

_BORDER = 0.12  # of each side, which a small crop may take
_FAINT = 0.3  # grey levels; saving a photo again changes what is fainter


def turns_of(square: Array) -> list[Array]:
    """The eight ways to flip it and turn it by right angles."""
    return [np.rot90(side, quarters) for side in (square, square.T) for quarters in range(4)]


@dataclass(frozen=True)
class Spots:
    side: int  # spots in a row
    blur: float  # a spot's radius, as a share of the picture's side
    apart: int  # spots between the two of a pair, down and across; a power of two

    @property
    def pairs(self) -> int:
        return self.side**2 // 2

    def filters(self, margins: Array) -> Array:
        """Weights that read the original's spots along a side that has lost such (crops, 2) margins at its ends.

        (2, crops * spots, pixels): for the spots, and for what surrounds them.
        """
        pixels = margins[:, :1] + (1 - margins.sum(axis=1, keepdims=True)) * (np.arange(SIZE) + 0.5) / SIZE
        offsets = (pixels[:, None] - np.linspace(_BORDER, 1 - _BORDER, self.side)[:, None]).reshape(-1, SIZE)
        distances = np.array([offsets / self.blur, offsets / (2 * self.blur)], dtype=np.float32)
        weights = np.exp(-np.minimum(distances**2 / 2, 20))  # smaller numbers would be slow to multiply
        return np.asarray(weights / weights.sum(axis=2, keepdims=True))

    def likeness(self, grey: Array, down: Array, across: Array) -> Array:
        """(crops down * crops across, pairs), from 1 for spots that are alike to -1 for opposites."""
        spots, surroundings = down @ (grey / _FAINT) @ across.transpose(0, 2, 1)
        contrast = np.clip(spots - surroundings, -1, 1).reshape(-1, self.side, across.shape[1] // self.side, self.side)
        firsts, seconds = (contrast.swapaxes(1, 2)[:, :, rows] for rows in (self._is_first, ~self._is_first))
        return np.asarray(firsts * seconds.take(self._partners, axis=3)).reshape(-1, self.pairs)

    @cached_property
    def orders(self) -> list[Array]:
        """To flip or turn a picture only reorders its pairs. These put them back, for each of `turns_of`."""
        places = np.zeros((self.side, self.side), dtype=np.int64)
        places[self._is_first] = np.arange(self.pairs).reshape(-1, self.side)
        places += places[self._partners][:, self._partners]
        return [np.argsort(turn[self._is_first].ravel()) for turn in turns_of(places)]

    @property
    def _partners(self) -> Array:
        return np.arange(self.side) ^ self.apart  # a pattern that a flip leaves as it is

    @property
    def _is_first(self) -> Array:
        return np.asarray(np.arange(self.side) < self._partners)
