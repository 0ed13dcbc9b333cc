"""Overlapping tiles, by which an encoder sees a photo at more pixels than it takes at once."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

# A tile that shrinks the photo by no more than this is taken to be at full resolution.
FULL_RESOLUTION = 1.25


@dataclass(frozen=True)
class Tiling:
    """Neighbours share two patches, of which each keeps the one further from its own edge."""

    size: int  # pixels along a tile
    side: int  # patches along a tile
    rows: int = 1
    columns: int = 1
    is_turned_too: bool = False  # by half a turn. Those patches lie below the others, each over its own place.

    def __len__(self) -> int:
        return self.rows * self.columns

    def __str__(self) -> str:
        tiles = f"{self.columns} by {self.rows} tiles" if len(self) > 1 else "the whole frame"
        return f"{tiles}, both ways up" if self.is_turned_too else tiles

    @property
    def canvas(self) -> tuple[int, int]:
        """The width and height that the tiles cover."""
        return self.size + self._stride * (self.columns - 1), self.size + self._stride * (self.rows - 1)

    @property
    def grid(self) -> tuple[int, int]:
        """The patches down and across that canvas."""
        return (1 + self.is_turned_too) * len(self._kept(self.rows)), len(self._kept(self.columns))

    def covering(self, photo: tuple[float, float], shrink: float = FULL_RESOLUTION) -> Self:
        """As many as a photo of that width and height needs, to be shrunk by no more than that."""
        columns, rows = (math.ceil(length / (shrink * self.size)) for length in photo)
        return replace(self, rows=rows, columns=columns)

    def about(self, count: int, photo: tuple[float, float]) -> Self:
        """About so many in the photo's proportions, but no more than its full resolution needs."""
        full, aspect = self.covering(photo), photo[0] / photo[1]
        rows = min(full.rows, max(1, round(math.sqrt(count / aspect))))
        return replace(self, rows=rows, columns=min(full.columns, max(1, round(math.sqrt(count * aspect)))))

    def cut(self, pixels: Tensor) -> Tensor:
        """(images, height, width, 3) -> (images * tiles, size, size, 3)"""
        if self.is_turned_too:
            pixels = torch.stack([pixels, pixels.flip(1, 2)], dim=1).flatten(0, 1)
        down, across = (
            (self._stride * torch.arange(count)[:, None] + torch.arange(self.size)).flatten().to(pixels.device)
            for count in (self.rows, self.columns)
        )
        tiles = pixels.index_select(1, down).index_select(2, across)
        tiles = tiles.reshape(-1, self.rows, self.size, self.columns, self.size, 3).transpose(2, 3)
        return tiles.reshape(-1, self.size, self.size, 3)

    def joined(self, patches: Tensor) -> Tensor:
        """(images * tiles, places, width) -> (images, down, across, width)"""
        grid = patches.reshape(-1, self.rows, self.columns, self.side, self.side, patches.shape[2]).transpose(2, 3)
        grid = grid.reshape(-1, self.rows * self.side, self.columns * self.side, patches.shape[2])
        down, across = (torch.tensor(self._kept(count), device=grid.device) for count in (self.rows, self.columns))
        grid = grid.index_select(1, down).index_select(2, across)
        if not self.is_turned_too:
            return grid
        upright, turned = grid.reshape(-1, 2, *grid.shape[1:]).unbind(1)
        return torch.cat([upright, turned.flip(1, 2)], dim=1)

    def over_canvas(self, values: Tensor) -> Tensor:
        """(images, down, across), with one for each patch, to one for each place."""
        return values.unflatten(1, (2, -1)).mean(dim=1) if self.is_turned_too else values

    @property
    def _trimmed(self) -> int:
        """Patches, at each edge that has a neighbour."""
        return int(self.side >= 4)

    @property
    def _stride(self) -> int:
        return self.size - 2 * self._trimmed * (self.size // self.side)

    def _kept(self, tiles: int) -> list[int]:
        last, inner = tiles * self.side - 1, range(self._trimmed, self.side - self._trimmed)
        return [place for place in range(last + 1) if place % self.side in inner or place in (0, last)]
