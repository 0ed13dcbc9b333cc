"""Augmentation: an image as it might have been taken another time, which shows a classifier what does not matter."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array, Dataset, rows_by
from shotgap.data.sources import digest

# The least and most of each change: zoom, turn (radians), shift across and down (of half the side), light, contrast.
_CHANGES = np.array([(0.8, 1.1), (-math.pi / 18, math.pi / 18), (-0.16, 0.16), (-0.16, 0.16), (0.8, 1.2), (0.8, 1.2)])


@dataclass(frozen=True)
class Augmentation:
    """Small random changes, drawn from the image's content and `number`. So a copy is the same in every run."""

    number: int
    mirrored: bool = False
    turned: bool = False  # by a quarter, either way

    def digests(self, originals: Array) -> Array:
        """What the cache knows these copies by."""
        key = f"{self.number} {self.mirrored} {self.turned} {_CHANGES.tolist()}"
        return np.array([digest(f"{original} {key}".encode()) for original in originals.tolist()], dtype=np.int64)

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


AUGMENTATIONS = (Augmentation(0), Augmentation(1), Augmentation(2, mirrored=True), Augmentation(3, turned=True))

# The budget, in passes of the encoder. Each image takes one, and augmentation gets what is left: it gains less the more
# real images there are.
PASSES_PER_CLASS = 100
PASSES = 2500


@dataclass(frozen=True, eq=False)
class AugmentationPlan:
    """Each of the `augmentations`, of each of the `rows`. Its length is the number of copies."""

    augmentations: tuple[Augmentation, ...] = ()
    rows: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.augmentations) * len(self.rows)


def plan_augmentation(data: Dataset) -> AugmentationPlan:
    """The same share of every class, or what augmentation does to an image would itself tell the classes apart."""
    shots = float(np.median(np.bincount(data.targets)))
    share = min(1.0, (min(PASSES_PER_CLASS / shots, PASSES / len(data)) - 1) / len(AUGMENTATIONS))
    if shots < 2 or share <= 0:  # prototypes from one image a class gain nothing
        return AugmentationPlan()
    # By content, so that a few more images leave the others' copies in the cache.
    in_turn = (rows[np.argsort(data.digests[rows], kind="stable")] for rows in rows_by(data.targets))
    rows = np.sort(np.concatenate([own[: round(share * len(own))] for own in in_turn]))
    return AugmentationPlan(AUGMENTATIONS, rows) if len(rows) else AugmentationPlan()
