"""Augmentation: an image as it might have been taken another time, which shows a classifier what does not matter."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array
from shotgap.data.sources import digest

# The least and most of each change: zoom, turn (radians), shift across and down (of half the side), light, contrast.
_CHANGES = np.array([(0.8, 1.1), (-math.pi / 18, math.pi / 18), (-0.16, 0.16), (-0.16, 0.16), (0.8, 1.2), (0.8, 1.2)])


@dataclass(frozen=True)
class Augmentation:
    """Small random changes, drawn from the image's content and `number`. So a copy is the same in every run."""

    number: int
    mirrored: bool = False
    turned: bool = False  # by a quarter, either way

    def digests(self, exemplar_photos: Array) -> Array:
        """What the cache knows these copies by."""
        key = f"{self.number} {self.mirrored} {self.turned} {_CHANGES.tolist()}"
        return np.array([digest(f"{original} {key}".encode()) for original in exemplar_photos.tolist()], dtype=np.int64)

    def apply(self, pixels: Tensor, digests: Array) -> Tensor:
        """(images, size, size, 3), from 0 to 255. `digests` seed the changes."""
        draws = np.array([np.random.default_rng(one % 2**64).random(len(_CHANGES) + 1) for one in digests.tolist()])
        changes = _CHANGES[:, 0] + draws[:, :-1] * (_CHANGES[:, 1] - _CHANGES[:, 0])
        if self.turned:
            changes[:, 1] += np.where(draws[:, -1] < 0.5, math.pi / 2, -math.pi / 2)
        zoom, angle, across, down, light, contrast = torch.from_numpy(changes.T).to(pixels.device, torch.float32)

        cosine, sine = zoom * angle.cos(), zoom * angle.sin()
        transforms = torch.stack([cosine, -sine, across, sine, cosine, down], dim=1).view(-1, 2, 3)
        images = pixels.permute(0, 3, 1, 2).float()
        grid = torch.nn.functional.affine_grid(transforms, list(images.shape), align_corners=False)
        images = torch.nn.functional.grid_sample(images, grid, "bicubic", "reflection", align_corners=False)
        if self.mirrored:
            images = images.flip(3)

        images = images * light[:, None, None, None]
        grey = images.mean(dim=(1, 2, 3), keepdim=True)
        changed: Tensor = grey.lerp(images, contrast[:, None, None, None]).clamp(0, 255)
        return changed.permute(0, 2, 3, 1).contiguous()
