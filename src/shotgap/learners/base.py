"""What a learner takes and what it gives."""

from dataclasses import dataclass
from typing import Protocol, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Support:
    """The labelled examples of a batch of episodes. Features have unit length."""

    features: Tensor  # (episodes, rows, width)
    labels: Tensor  # (episodes, rows), from 0 to way - 1
    weights: Tensor  # (episodes, rows): each class sums to the same, and padding has 0
    way: int
    folds: Tensor | None = None  # (episodes, rows): if set, cross-validate along these, which keep groups whole

    @classmethod
    def balanced(
        cls, features: Tensor, labels: Tensor, way: int, present: Tensor | None = None, folds: Tensor | None = None
    ) -> Self:
        """Weigh the rows as scikit-learn's `class_weight="balanced"` does. Rows not `present` are padding."""
        counted = torch.ones_like(labels, dtype=features.dtype) if present is None else present.to(features.dtype)
        sizes = counted.new_zeros(len(labels), way).scatter_add_(1, labels, counted)  # (episodes, way)
        typical = sizes.sum(dim=1, keepdim=True) / (sizes > 0).sum(dim=1, keepdim=True).clamp(min=1)
        return cls(features, labels, counted * typical / sizes.gather(1, labels).clamp(min=1), way, folds)

    def one_hot(self) -> Tensor:
        """(episodes, way, rows)"""
        return (self.labels[:, None] == torch.arange(self.way, device=self.labels.device)[:, None]).to(self.weights)

    def class_weights(self) -> Tensor:
        """(episodes, way)"""
        return self.weights.new_zeros(len(self.labels), self.way).scatter_add_(1, self.labels, self.weights)

    def class_sums(self) -> Tensor:
        """The weighted sum of each class's features: (episodes, way, width)."""
        if self.way <= 32:
            return (self.one_hot() * self.weights[:, None]) @ self.features
        # With many classes that product is nearly all zeros.
        episodes, _, width = self.features.shape
        slots = self.labels + self.way * torch.arange(episodes, device=self.labels.device)[:, None]
        weighted = (self.features * self.weights[..., None]).flatten(0, 1)
        sums = weighted.new_zeros(episodes * self.way, width).index_add(0, slots.flatten(), weighted)
        return sums.view(episodes, self.way, width)

    def class_means(self) -> Tensor:
        return self.class_sums() / self.class_weights().clamp(min=1e-12)[..., None]


@dataclass(frozen=True)
class Linear:
    """g(x) = argmax(Wx + b), for each episode."""

    weight: Tensor  # (episodes, way, width)
    bias: Tensor  # (episodes, way)

    @classmethod
    def without_bias(cls, weight: Tensor) -> Self:
        return cls(weight, weight.new_zeros(weight.shape[:2]))

    def logits(self, features: Tensor) -> Tensor:
        """(episodes, queries, width) -> (episodes, queries, way)"""
        return torch.baddbmm(self.bias[..., None], self.weight, features.mT).mT

    def predict(self, features: Tensor) -> Tensor:
        return self.logits(features).max(dim=-1).indices

    def __getitem__(self, episodes: Tensor | slice) -> "Linear":
        return Linear(self.weight[episodes], self.bias[episodes])


def join(classifiers: list[Linear]) -> Linear:
    if len(classifiers) == 1:
        return classifiers[0]
    return Linear(torch.cat([part.weight for part in classifiers]), torch.cat([part.bias for part in classifiers]))


class Learner(Protocol):
    """Any function from a `Support` to a `Linear`. To be used in training, it must be differentiable."""

    def __call__(self, support: Support, /) -> Linear: ...


def unit_length(features: Tensor) -> Tensor:
    return torch.nn.functional.normalize(features, dim=-1)
