"""Which images are also embedded in changed views, so that the work grows smoothly with the data."""

from dataclasses import dataclass, field

import numpy as np

from shotgap.data.dataset import Array, Dataset, rows_by
from shotgap.encoders.augmentation import Augmentation

AUGMENTATIONS = (Augmentation(0), Augmentation(1), Augmentation(2, mirrored=True), Augmentation(3, turned=True))

# The budget, in passes of the encoder. Each image takes one, and views get what is left: they gain less the more real
# images there are.
PASSES_PER_CLASS = 100
PASSES = 2500


@dataclass(frozen=True, eq=False)
class AugmentationPlan:
    """Each of the `views`, of each of the `rows`."""

    views: tuple[Augmentation, ...] = ()
    rows: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.views) * len(self.rows)


def plan_augmentation(data: Dataset) -> AugmentationPlan:
    """The same share of every class, or what views do to an image would itself tell the classes apart."""
    shots = float(np.median(np.bincount(data.targets)))
    share = min(1.0, (min(PASSES_PER_CLASS / shots, PASSES / len(data)) - 1) / len(AUGMENTATIONS))
    if shots < 2 or share <= 0:  # prototypes from one image a class gain nothing
        return AugmentationPlan()
    # By content, so that a few more images leave the others' views in the cache.
    in_turn = (rows[np.argsort(data.digests[rows], kind="stable")] for rows in rows_by(data.targets))
    rows = np.sort(np.concatenate([own[: round(share * len(own))] for own in in_turn]))
    return AugmentationPlan(AUGMENTATIONS, rows) if len(rows) else AugmentationPlan()
