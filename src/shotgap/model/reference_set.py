"""What a model keeps of its labelled images, so that it can be updated, exported and reported on without them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array, Dataset, rows_by
from shotgap.data.sources import digest
from shotgap.encoders.feature_set import FeatureKey, FeatureSet
from shotgap.inference.exemplars import Exemplar

_EXEMPLARS = 32  # of each class
_MOST_EXEMPLARS = 2000
_REMEMBERED = "remembered group "


@dataclass(frozen=True, eq=False)
class ReferenceSet:
    """Its *exemplars* are the few images that a gallery can show, and that quantization is measured on."""

    keys: tuple[FeatureKey, ...]
    features: Tensor  # (images, width): those features side by side, in half precision
    targets: Tensor
    digests: Array
    groups: Tensor  # a digest of each image's group, or 0 where it stands alone
    augmented_rows: Tensor
    augmented: Tensor  # (augmentations, those rows, width): the first encoder's features, side by side
    exemplar_rows: Tensor
    held_out_logits: Tensor  # (exemplars, classes), calibrated as the model's own; NaN for one that was not scored
    thumbnails: Sequence[Exemplar] = ()  # of the exemplars, if the user asked for them
    files: Sequence[str] = ()  # where the exemplars lay, which only format 2 stored
    label_sets: Sequence[str] = ()  # what the `targets` count in, where that is not the model's classes
    is_anonymous: bool = False  # format 1 did not say which images it kept, so the digests are of their features

    @classmethod
    def of(cls, data: Dataset, features: FeatureSet, held_out_logits: Tensor, exemplar_rows: Array) -> Self:
        """`held_out_logits` has a row for each image."""
        halved = features.to(torch.half)
        return cls(
            keys=features.keys,
            features=halved.side_by_side(features.keys),
            targets=torch.from_numpy(data.targets.astype(np.int64)),
            digests=data.digests,
            groups=torch.from_numpy(group_digests(data)),
            augmented_rows=torch.from_numpy(features.plan.rows),
            augmented=torch.cat(list(halved.augmented.values()), dim=2) if halved.augmented else torch.zeros(0, 0, 0),
            exemplar_rows=torch.from_numpy(exemplar_rows),
            held_out_logits=held_out_logits[exemplar_rows],
            label_sets=data.classes if data.is_multi_label else (),
        )

    def __len__(self) -> int:
        return len(self.targets)

    def features_like(self, other: FeatureSet, rows: Array | slice = slice(None)) -> FeatureSet:
        """Those that the other set has too. Only it can tell their widths."""
        return FeatureSet.of(self._split(self.features[rows], other))

    def augmented_like(self, other: FeatureSet, rows: Array) -> Mapping[FeatureKey, Tensor]:
        """Likewise for the augmented copies of those rows, which must have some."""
        copies = self.augmented[:, torch.searchsorted(self.augmented_rows, torch.from_numpy(rows))]
        return FeatureSet.of(self._split(copies, other.of_first_encoders(1))).pooled

    def _split(self, side_by_side: Tensor, other: FeatureSet) -> dict[FeatureKey, Tensor]:
        widths = {key: other.pooled[key].shape[1] for key in self.keys if key in other.pooled}
        parts = side_by_side[..., : sum(widths.values())].split(list(widths.values()), dim=-1)
        return dict(zip(widths, parts, strict=True))


def choose_exemplars(targets: Array, seed: int, preferred: Array | None = None, most: int = _EXEMPLARS) -> Array:
    """A few random rows of each class. A class that has `preferred` rows takes only from those."""
    rng = np.random.default_rng(seed)
    by_class = [rng.permutation(rows) for rows in rows_by(targets)]
    if preferred is not None:
        by_class = [rows[preferred[rows]] if preferred[rows].any() else rows for rows in by_class]
    each = int(np.clip(_MOST_EXEMPLARS // len(by_class), 1, most))
    return np.sort(np.concatenate([rows[:each] for rows in by_class]))


def group_digests(data: Dataset) -> Array:
    """A group may be named after a patient, so a model keeps only enough to know it again."""
    return np.array([_digest_of(name) if name else 0 for name in data.groups.tolist()], dtype=np.int64)


def group_names(digests: Array) -> Array:
    """Names that `group_digests` turns back into the same digests."""
    return np.array([f"{_REMEMBERED}{one}" if one else "" for one in digests.tolist()], dtype=np.str_)


def _digest_of(group: str) -> int:
    return int(group.removeprefix(_REMEMBERED)) if group.startswith(_REMEMBERED) else digest(group.encode())
