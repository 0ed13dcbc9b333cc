"""Views of photos: cropped, mirrored and mixed. Each is a few numbers, and is drawn at any size when it is needed.

The teacher answers some of them afresh, so that it is matched between the photos too (Beyer et al., 2022).
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from shotgap.data.dataset import Array

_MOST_STRETCH = 0.25  # the log of the ratio of a crop's sides


class Crop(NamedTuple):
    photo: int
    left: float  # as a share of the side
    top: float
    width: float
    height: float
    is_mirrored: bool = False

    def drawn(self, pixels: Tensor, size: int) -> Tensor:
        """From (photos, side, side, 3) to (size, size, 3), both uint8."""
        ends = (self.top, self.top + self.height, self.left, self.left + self.width)
        top, bottom, left, right = (round(share * pixels.shape[1]) for share in ends)
        part = pixels[None, self.photo, top:bottom, left:right].permute(0, 3, 1, 2)
        resized = interpolate(part, (size, size), mode="bicubic", antialias=True)[0].permute(1, 2, 0)
        return resized.flip(1) if self.is_mirrored else resized


class View(NamedTuple):
    crop: Crop
    other: Crop | None = None  # that is mixed in
    share: float = 0.0  # of the other

    def drawn(self, pixels: Tensor, size: int) -> Tensor:
        own = self.crop.drawn(pixels, size)
        if self.other is None:
            return own
        return own.float().lerp(self.other.drawn(pixels, size).float(), self.share).round().byte()


def random_crop(photo: int, least_area: float, rng: np.random.Generator, may_mirror: bool = False) -> Crop:
    area, stretch = rng.uniform(least_area, 1), np.exp(rng.uniform(-_MOST_STRETCH, _MOST_STRETCH))
    width, height = min(1, (area * stretch) ** 0.5), min(1, (area / stretch) ** 0.5)
    left, top = rng.uniform(0, 1 - width), rng.uniform(0, 1 - height)
    return Crop(photo, left, top, width, height, may_mirror and rng.random() < 0.5)


def views_for_teacher(photos: Array, count: int, rng: np.random.Generator) -> list[View]:
    """They may change a photo's class, since the teacher says what each one shows. Every other one is mixed."""

    def crop(photo: int) -> Crop:
        return random_crop(photo, 0.4, rng, may_mirror=True)

    return [
        View(crop(photo), crop(int(photos[rng.integers(len(photos))])), rng.uniform(0, 0.5))
        if number % 2
        else View(crop(photo))
        for number, photo in enumerate(rng.permutation(np.resize(photos, count)).tolist())
    ]


def drawn(views: list[View], pixels: Tensor, size: int) -> Tensor:
    return torch.stack([view.drawn(pixels, size) for view in views])
