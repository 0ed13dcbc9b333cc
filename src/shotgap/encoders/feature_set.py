"""A `FeatureSet`: every feature of some images. From here on there are only matrices and row numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from shotgap.data.dataset import Array
from shotgap.encoders.augmentation import AugmentationPlan
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.pooling import OUTPUT, SCORE
from shotgap.learners.base import unit_length


class FeatureKey(NamedTuple):
    encoder: int  # its place among the model's encoders
    name: str  # "output", or a pooling of a layer, such as "mean@6"

    @property
    def pooling(self) -> str:
        return self.name.partition("@")[0]


OUTPUT_KEY = FeatureKey(0, OUTPUT)  # the first encoder's output: all that a feature file is sure to hold


def keys_of(encoders: Sequence[Encoder]) -> tuple[FeatureKey, ...]:
    """In the order in which features always lie side by side."""
    return tuple(FeatureKey(place, name) for place, one in enumerate(encoders) for name in (OUTPUT, *one.pooled_names))


def score_key(keys: Iterable[FeatureKey]) -> FeatureKey | None:
    """That of the anomaly score, where one of the encoders looks patch by patch. It is the last of them."""
    return next((key for key in keys if key.name == SCORE), None)


def whole_frame_keys(keys: Sequence[FeatureKey]) -> list[FeatureKey]:
    score = score_key(keys)
    return [key for key in keys if score is None or key.encoder != score.encoder]


@dataclass(frozen=True, eq=False)
class FeatureSet:
    pooled: Mapping[FeatureKey, Tensor]  # each (images, width), of unit length
    plan: AugmentationPlan = field(default_factory=AugmentationPlan)
    # The first encoder's features of the plan's copies: each (augmentations, rows, width).
    augmented: Mapping[FeatureKey, Tensor] = field(default_factory=dict)
    # Features that are learned from labels, as they are without the photos of those folds.
    without_folds: Mapping[frozenset[int], Mapping[FeatureKey, Tensor]] = field(default_factory=dict)

    @classmethod
    def of(cls, vectors: Mapping[FeatureKey, Tensor]) -> Self:
        """From vectors of any length."""
        return cls({key: unit_length(rows.float()) for key, rows in vectors.items()})

    def __len__(self) -> int:
        return len(self.output)

    @property
    def keys(self) -> tuple[FeatureKey, ...]:
        return tuple(self.pooled)

    @property
    def output(self) -> Tensor:
        return self.pooled[OUTPUT_KEY]

    def side_by_side(self, keys: Iterable[FeatureKey]) -> Tensor:
        """(images, the sum of their widths)"""
        return torch.cat([self.pooled[key] for key in keys], dim=1)

    def with_copies(self, key: FeatureKey) -> Tensor:
        """The images, and then the copies of each augmentation. In a further encoder, an image stands in for those."""
        if not len(self.plan):
            return self.pooled[key]
        if key in self.augmented:
            return torch.cat([self.pooled[key], *self.augmented[key]])
        return torch.cat([self.pooled[key], *[self.pooled[key][self.plan.rows]] * len(self.plan.augmentations)])

    def select(self, rows: Array) -> "FeatureSet":
        """Those rows, without augmented copies."""
        pooled = {key: vectors.index_select(0, torch.from_numpy(rows)) for key, vectors in self.pooled.items()}
        return FeatureSet(pooled)

    def only(self, keys: Iterable[FeatureKey]) -> Self:
        return replace(self, pooled={key: self.pooled[key] for key in keys})

    def of_first_encoders(self, count: int) -> Self:
        return self.only(key for key in self.pooled if key.encoder < count)

    def to(self, target: torch.device | torch.dtype) -> Self:
        pooled, augmented = ({key: own[key].to(target) for key in own} for own in (self.pooled, self.augmented))
        return replace(self, pooled=pooled, augmented=augmented)

    def without(self, folds: frozenset[int]) -> Self:
        """As a classifier has them that must learn nothing from those folds."""
        own = {key: rows.to(self.output) for key, rows in self.without_folds.get(folds, {}).items()}
        return replace(self, pooled={**self.pooled, **own})


def stacked(parts: Sequence[FeatureSet]) -> FeatureSet:
    """Their images one after another, with the features that all of them have."""
    shared = (key for key in parts[0].pooled if all(key in part.pooled for part in parts))
    return FeatureSet({key: torch.cat([part.pooled[key] for part in parts]) for key in shared})
