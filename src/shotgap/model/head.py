"""A head: one calibrated linear layer on some of the features."""

from dataclasses import dataclass

from torch import Tensor

from shotgap.encoders.feature_set import FeatureKey, FeatureSet
from shotgap.learners.base import Linear


@dataclass(frozen=True, eq=False)
class Head:
    keys: tuple[FeatureKey, ...]  # the features that it takes, side by side
    linear: Linear  # its leading axis, which batches the episodes of the research, has length 1

    def can_answer(self, features: FeatureSet) -> bool:
        return set(self.keys) <= set(features.keys)

    def logits(self, features: FeatureSet) -> Tensor:
        """(images, classes)"""
        return self.linear.logits(features.side_by_side(self.keys).to(self.linear.weight.dtype)[None])[0]

    def shifted(self, shifts: Tensor) -> "Head":
        """With so much more on each class's logit."""
        return Head(self.keys, Linear(self.linear.weight, self.linear.bias + shifts))

    def scaled(self, inverse_temperature: float) -> "Head":
        weight, bias = self.linear.weight, self.linear.bias
        return Head(self.keys, Linear(inverse_temperature * weight, inverse_temperature * bias))
