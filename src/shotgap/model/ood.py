"""Out-of-distribution detection: how unlike the labelled images a new one is. Users see it as `unfamiliar`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array
from shotgap.encoders.feature_set import FeatureKey, FeatureSet
from shotgap.inference.answers import OodThreshold

FURTHEST = 2.0  # of cosine distances: as a threshold, it flags nothing


class Detector(Protocol):
    def distances(self, features: FeatureSet) -> Tensor:
        """(images,). The further, the less like any class."""

    def threshold(self, keys: Sequence[FeatureKey]) -> OodThreshold:
        """For the distances of images that have these features."""

    def comparable(self, output: Tensor) -> Tensor:
        """The first encoder's output, as vectors whose product says how alike two images are."""


@dataclass(frozen=True, eq=False)
class NearestExemplarDetector:
    """The cosine distance to the nearest exemplar, for where too few images can be held out to learn more."""

    exemplars: Tensor  # their outputs
    distance: float  # past which an image is out of distribution

    @classmethod
    def fit(cls, output: Tensor, targets: Array, exemplar_rows: Array) -> Self:
        """The threshold is how far a typical image lies from the other classes."""
        to_others = [
            nearest_distance(output[targets == target], output[exemplar_rows[targets[exemplar_rows] != target]])
            for target in np.unique(targets)
        ]
        return cls(output[exemplar_rows], float(np.quantile(torch.cat(to_others).numpy(), 0.5, method="higher")))

    def distances(self, features: FeatureSet) -> Tensor:
        return nearest_distance(features.output, self.exemplars)

    def threshold(self, keys: Sequence[FeatureKey]) -> OodThreshold:
        return OodThreshold(self.distance)

    def comparable(self, output: Tensor) -> Tensor:
        return output


def nearest_distance(rows: Tensor, exemplars: Tensor) -> Tensor:
    """The cosine distance from each row to the nearest exemplar. Both have unit length."""
    return (1 - (rows @ exemplars.T).amax(dim=1)).clamp(min=0)
