"""Heat maps in an image's own coordinates: as numbers, as pictures, and by occlusion where a network gives none."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
from PIL import Image

from shotgap.data.dataset import Array
from shotgap.data.resizing import ResizeSettings

_CELLS = 7  # along each side. An occlusion covers two by two of them.
_COLOURS = np.array([(255, 0, 200), (255, 40, 0), (255, 240, 0)])  # from warm to hot; few parts are magenta
_CLEAR = 0.7  # of a map that has no threshold
_MOST_OPACITY = 0.65
_AROUND_THRESHOLD = (0.8, 1.5)


@dataclass(frozen=True, eq=False)
class HeatMap:
    grid: Array  # (down, across), over the pixels that `resize_settings` makes
    resize_settings: ResizeSettings
    threshold: float | None = None  # of an anomaly score, which gives all the maps of a model one scale

    @classmethod
    def by_occlusion(
        cls, image: Image.Image, settings: ResizeSettings, probabilities_of: Callable[[list[Image.Image]], Array]
    ) -> Self:
        """How far the log-odds of the answer fall while each part is painted over (Zeiler and Fergus, 2014)."""
        left, top, right, bottom = settings.box_in(image.size)
        across, down = (np.linspace(*ends, _CELLS + 1).round().astype(int) for ends in ((left, right), (top, bottom)))
        colour, before = image.resize((1, 1), Image.Resampling.BOX).getpixel((0, 0)), probabilities_of([image])[0]

        def log_odds(probabilities: Array) -> float:
            own, others = probabilities[before.argmax()], np.delete(probabilities, before.argmax()).sum()
            return float(np.log(max(own, 1e-30)) - np.log(max(others, 1e-30)))

        falls, counts = np.zeros((2, _CELLS, _CELLS), np.float32)
        for row, column in product(range(_CELLS - 1), repeat=2):
            covered = image.copy()
            covered.paste(colour, (across[column], down[row], across[column + 2], down[row + 2]))  # type: ignore[arg-type]
            falls[row : row + 2, column : column + 2] += log_odds(before) - log_odds(probabilities_of([covered])[0])
            counts[row : row + 2, column : column + 2] += 1
        return cls(falls / counts, replace(settings, resize="squash"))

    def values(self, size: tuple[int, int], shown: tuple[int, int] | None = None) -> Array:
        """For an image of that width and height, or for a copy of the size `shown`. What is not seen is coolest."""
        (width, height), coolest = shown or size, float(self.grid.min())
        left, top, right, bottom = self.resize_settings.frame_in(size)
        across, down = self.grid.shape[1] / (right - left), self.grid.shape[0] / (bottom - top)
        extent = (-left * across, -top * down, (size[0] - left) * across, (size[1] - top) * down)
        grid = Image.fromarray(self.grid.astype(np.float32))
        spread = grid.transform(
            (width, height), Image.Transform.EXTENT, extent, Image.Resampling.BICUBIC, fillcolor=coolest
        )
        box = np.round(np.array(self.resize_settings.box_in(size)) * np.tile([width / size[0], height / size[1]], 2))
        seen = np.s_[int(box[1]) : int(box[3]), int(box[0]) : int(box[2])]
        values = np.full((height, width), coolest, np.float32)
        values[seen] = np.asarray(spread)[seen].clip(min=coolest)
        return values

    def drawn_on(self, image: Image.Image, size: tuple[int, int] | None = None) -> Image.Image:
        """`size` is the photo's own, where the image is a smaller copy."""
        cool, hot = float(np.quantile(self.grid, _CLEAR)), float(self.grid.max())
        if self.threshold is not None:  # so that a normal photo stays clear
            cool, hot = _AROUND_THRESHOLD[0] * self.threshold, max(hot, _AROUND_THRESHOLD[1] * self.threshold)
        shares = (self.values(size or image.size, image.size) - cool) / max(hot - cool, 1e-9)
        levels, steps = Image.fromarray((255 * shares.clip(0, 1)).astype(np.uint8)), np.linspace(0, 1, 256)
        tint = Image.merge(
            "RGB", [levels.point(np.interp(steps, (0, 0.5, 1), own).round().tolist()) for own in _COLOURS.T]
        )
        opacity = levels.point((255 * _MOST_OPACITY * (2 * steps).clip(max=1)).round().tolist())
        return Image.composite(tint, image.convert("RGB"), opacity)
