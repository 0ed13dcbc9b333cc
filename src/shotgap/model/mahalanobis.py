"""The out-of-distribution detector of a model that had enough labels to hold some out.

Images of one class differ in pose, light and background, and a plain distance is mostly those. So distances are taken
after the directions in which classes vary within themselves have been shrunk (Mahalanobis's distance). The score adds
three terms, each to the nearest class:

1. the angle in the encoder's output, which says what a thing is;
2. the distance in all its pooled features, which also see texture and colour;
3. that distance along only the directions that tell the classes apart, where a look-alike falls between them.

`benchmarks/deploy.py choice` compares them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array, Dataset
from shotgap.encoders.feature_set import FeatureKey, FeatureSet
from shotgap.inference.answers import OodThreshold
from shotgap.learners.base import unit_length
from shotgap.metrics.folds import FOLDS, partition
from shotgap.model.feature_groups import shares_of_all

WEIGHTS = (1.0, 0.5, 0.5)  # of the terms, once they have the same spread on held-out images

_SHRINKAGE = 1 / 384  # of the whole variance within classes. A direction with less than this is hardly shrunk.
_DIRECTIONS = 128
_MOST_RESIDUALS = 1024  # to find those directions from
_MOST_HELD_OUT = 400  # of each fold
_JITTER = 1e-5


@dataclass(frozen=True, eq=False)
class Whitening:
    """A space in which the classes are round, and their means in it."""

    centre: Tensor  # (width,)
    scales: Tensor  # (width,)
    directions: Tensor  # (directions, width), each as long as the root of the share that is taken away along it
    means: Tensor  # (classes, width)
    between: Tensor  # (directions, width), orthonormal: those in which the means differ

    @classmethod
    def of(cls, matrices: Sequence[Tensor], targets: Tensor) -> Self:
        rows, centre, scales = _side_by_side(matrices)
        _, places, sizes = targets.unique(return_inverse=True, return_counts=True)
        means = rows.new_zeros(len(sizes), rows.shape[1]).index_add_(0, places, rows) / sizes[:, None]
        sample = _evenly(len(rows), _MOST_RESIDUALS)
        shares, axes = _principal_axes(rows[sample] - means[places[sample]])
        directions = axes * (1 - (_SHRINKAGE / (_SHRINKAGE + shares)).sqrt()).sqrt()[:, None]
        means = means - means @ directions.T @ directions
        shares, axes = _principal_axes(means - means.mean(dim=0))
        return cls(centre, scales, directions, means, axes * (shares > _JITTER)[:, None])

    def __call__(self, features: Tensor) -> Tensor:
        rows = (features - self.centre) * self.scales
        return rows - rows @ self.directions.T @ self.directions

    def angle_to_nearest(self, features: Tensor) -> Tensor:
        """One less the cosine. Like the distances it is a column, since OpenCV 4 has no tensors of one axis."""
        return 1 - (unit_length(self(features)) @ unit_length(self.means).T).amax(dim=1, keepdim=True)

    def distances_to_nearest(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """In the whole space, and along `between` alone."""
        rows = self(features)
        return _to_nearest(rows, self.means), _to_nearest(rows @ self.between.T, self.means @ self.between.T)


def _to_nearest(rows: Tensor, means: Tensor) -> Tensor:
    squared = rows.square().sum(dim=1, keepdim=True) - 2 * rows @ means.T + means.square().sum(dim=1)
    return squared.amin(dim=1, keepdim=True).clamp(min=0).sqrt()


def _side_by_side(matrices: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, and the centre and scales that made them. Each counts as in the group of all the features."""
    spreads = [matrix.var(dim=0, correction=0).sum().clamp(min=1e-8) for matrix in matrices]
    parts = zip(shares_of_all(len(matrices)), spreads, matrices, strict=True)
    scales = torch.cat([(share / spread).sqrt().expand(matrix.shape[1]) for share, spread, matrix in parts])
    rows = torch.cat(list(matrices), dim=1)
    centre = rows.mean(dim=0)
    return rows.sub_(centre).mul_(scales), centre, scales


def _evenly(rows: int, most: int) -> Tensor:
    return torch.linspace(0, rows - 1, min(rows, most)).long()


def _principal_axes(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The largest: each one's share of the variance, and its direction."""
    is_wide = rows.shape[1] > len(rows)
    variances, vectors = torch.linalg.eigh((rows @ rows.T if is_wide else rows.T @ rows).double())
    shares = (variances[-_DIRECTIONS:].clamp(min=0) / variances.sum().clamp(min=1e-6)).float()
    axes = vectors[:, -_DIRECTIONS:].T.float()
    return shares, unit_length(axes @ rows if is_wide else axes)


@dataclass(frozen=True, eq=False)
class MahalanobisDetector:
    """It reads the first encoder's features. Where only its output is given, that stands in for all of them."""

    output: Whitening
    pooled: Whitening | None  # None where the encoder has only its output
    # (1 or 2, images, terms): those of labelled images while they were held out, from the output and from everything
    held_out: Tensor

    @classmethod
    def fit(cls, features: FeatureSet, targets: Array, folds: Array, scored: Array) -> Self:
        """Only the `scored` rows are held out. For the `folds`, see `small_folds`."""
        matrices, labels = _first_encoders(features), torch.from_numpy(targets)
        spaces = [matrices[0], _in_few_coordinates(matrices)] if len(matrices) > 1 else [matrices[0]]
        held_out = []
        for fold in np.unique(folds[scored]):
            known, own = torch.from_numpy(folds != fold), torch.from_numpy(np.flatnonzero(scored & (folds == fold)))
            own = own[_evenly(len(own), _MOST_HELD_OUT)]
            whitenings = [Whitening.of([rows[known]], labels[known]) for rows in spaces]
            angle = whitenings[0].angle_to_nearest(matrices[0][own])
            distances = (one.distances_to_nearest(rows[own]) for one, rows in zip(whitenings, spaces, strict=True))
            held_out.append(torch.stack([torch.cat([angle, *pair], dim=1) for pair in distances]))
        pooled = Whitening.of(matrices, labels) if len(matrices) > 1 else None
        return cls(Whitening.of(matrices[:1], labels), pooled, torch.cat(held_out, dim=1))

    @classmethod
    def with_held_out(cls, output: Tensor, targets: Array, held_out: FeatureSet) -> Self:
        """For an encoder that has only its output, and whose held-out images are others than those it is fitted on."""
        whitening = Whitening.of([output], torch.from_numpy(targets))
        return cls(whitening, None, cls(whitening, None, torch.zeros(0)).terms(held_out)[None])

    def terms(self, features: FeatureSet) -> Tensor:
        """(images, terms)"""
        matrices = _first_encoders(features)
        whole = self.pooled if self.pooled is not None and len(matrices) > 1 else self.output
        distances = whole.distances_to_nearest(torch.cat(matrices, dim=1))
        return torch.cat([self.output.angle_to_nearest(features.output), *distances], dim=1)

    def distances(self, features: FeatureSet) -> Tensor:
        return _score(self.terms(features), self._held_out_with(features.keys))

    def threshold(self, keys: Sequence[FeatureKey]) -> OodThreshold:
        held_out = self._held_out_with(keys)
        return OodThreshold.from_held_out(_score(held_out, held_out).numpy())

    def comparable(self, output: Tensor) -> Tensor:
        return unit_length(self.output(output))

    def _held_out_with(self, keys: Sequence[FeatureKey]) -> Tensor:
        return self.held_out[-1 if len(keys) > 1 else 0]


def small_folds(data: Dataset, seed: int) -> Array:
    """Without a fifth of the labels, held-out images lie further out than new ones will, and too few are flagged."""
    parts = 20 if len(data) <= 256 else 10 if len(data) <= _MOST_RESIDUALS else FOLDS
    return partition(data.targets, data.group_ids, parts, np.random.default_rng(seed))


def _first_encoders(features: FeatureSet) -> list[Tensor]:
    return list(features.of_first_encoders(1).pooled.values())


def _in_few_coordinates(matrices: Sequence[Tensor]) -> Tensor:
    """The rows side by side, turned so that they need no more columns than there are rows. Each fold is then quick."""
    rows = _side_by_side(matrices)[0]
    if len(rows) > min(rows.shape[1], 2 * _MOST_RESIDUALS):
        return rows
    variances, vectors = torch.linalg.eigh(rows @ rows.T)
    coordinates: Tensor = vectors * variances.clamp(min=0).sqrt()
    return coordinates


def _score(terms: Tensor, held_out: Tensor) -> Tensor:
    spreads = held_out.std(dim=0).clamp(min=1e-4)
    return (terms * (torch.tensor(WEIGHTS) * spreads[0] / spreads)).sum(dim=1)
