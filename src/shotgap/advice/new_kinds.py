"""Clusters of new photos that may be of a kind that has no class.

One such photo seldom stands out. But several depart from the labelled ones in the same direction, and hold together
when they are tried as a class of their own, while no labelled photo joins them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from shotgap.advice.kernels import Kernels, leave_one_out, weights_for_new
from shotgap.data.dataset import Array

_SEED_SIZE, _LEAST_SIZE, _MOST_CLUSTERS = 6, 3, 6
_RIDGE, _ROUNDS = 0.1, 2
_HEAD_START = 2.0  # of a cluster's score, since it begins with few photos
_COPY = 0.02  # of the labelled photos' variance: the squared distance within which two frames of a burst lie


@dataclass(frozen=True, eq=False)
class Cluster:
    rows: Array  # of the new photos, the most typical first
    signs: dict[str, float]


def clusters_of(kernels: Kernels) -> list[Cluster]:
    kernel, labelled, classes = kernels.balanced, len(kernels.rows), kernels.classes
    distinct = _without_copies(kernel[labelled:, labelled:])
    if len(distinct) <= _SEED_SIZE:
        return []
    kept = np.concatenate([np.arange(labelled), labelled + distinct])
    kernel = kernel[np.ix_(kept, kept)]
    new = _Departures(kernel, kernels.targets, classes)
    from_others, is_tried, clusters = leave_one_out(kernel, _RIDGE), np.zeros(len(distinct), dtype=bool), []

    def scores_with(guesses: Array) -> Array:
        return np.asarray(from_others @ np.eye(classes + 1)[np.concatenate([kernels.targets, guesses])])

    for seed in np.argsort(-new.promise, kind="stable"):
        if is_tried[seed]:
            continue
        guesses = new.guesses.copy()
        guesses[new.neighbours[seed]], is_tried[new.neighbours[seed]] = classes, True
        for _ in range(_ROUNDS):  # self-training
            guesses = (scores_with(guesses)[labelled:] * [*[1] * classes, _HEAD_START]).argmax(axis=1)
        if len(rows := np.flatnonzero(guesses == classes)) < _LEAST_SIZE:
            continue
        is_tried[rows], scores = True, scores_with(guesses)[:, classes]
        host = np.bincount(new.guesses[rows]).argmax()  # the class that the model takes them for
        signs = {
            "constant": 1.0,
            "promise": new.promise[seed],
            "doubt": new.doubt[rows].mean(),
            "novelty": new.novelty[rows].mean(),
            "pull on labelled photos": np.sort(scores[:labelled])[-2],
            "size": np.log(len(rows)),
            "new photos": np.log(len(distinct)),
            "share taken for the host": (new.guesses == host).mean(),
            "left in the host": np.log(((guesses == host).sum() + 1) * classes / len(distinct)),
            "labels of the host": np.log((kernels.targets == host).sum()),
        }
        typical_first = distinct[rows[np.argsort(-scores[labelled:][rows], kind="stable")]]
        clusters.append(Cluster(typical_first, {name: float(value) for name, value in signs.items()}))
        if len(clusters) == _MOST_CLUSTERS:
            break
    return clusters


class _Departures:
    """How each new photo departs from the labelled ones, by a Gaussian process on those."""

    def __init__(self, kernel: Array, targets: Array, classes: int) -> None:
        labelled, one_hot = len(targets), np.eye(classes)[targets]
        known, weights = kernel[:labelled, :labelled], weights_for_new(kernel, labelled, _RIDGE / 2)
        scores, held_out = weights @ one_hot, leave_one_out(known, _RIDGE / 2) @ one_hot
        covariance = kernel[labelled:, labelled:] + 1 - weights @ (kernel[:labelled, labelled:] + 1)
        variances = covariance.diagonal().clip(min=1e-9)
        held_out_variances = 1 / np.linalg.inv(known + 1 + _RIDGE / 2 * np.eye(labelled)).diagonal() - _RIDGE / 2

        self.guesses: Array = scores.argmax(axis=1)
        self.doubt = -_normal_scores(scores.max(axis=1), held_out.max(axis=1))
        self.novelty = _normal_scores(variances, held_out_variances)
        # Each photo, and those that depart most nearly as it does.
        self.neighbours = np.argsort(-covariance / np.sqrt(variances), axis=1, kind="stable")[:, :_SEED_SIZE]
        shared = (covariance - np.diag(variances))[self.neighbours[:, :, None], self.neighbours[:, None]]
        self.promise = 2 * shared.mean(axis=(1, 2)) / np.median(variances) + self.doubt[self.neighbours].mean(axis=1)


def _normal_scores(values: Array, others: Array) -> Array:
    """Their ranks among all, as quantiles of a normal distribution."""
    every = np.sort(np.concatenate([values, others]))
    return np.asarray(ndtri((np.searchsorted(every, values) + 0.5) / len(every)))


def _without_copies(kernel: Array) -> Array:
    """A burst would pass for a cluster."""
    distances = kernel.diagonal()[:, None] + kernel.diagonal() - 2 * kernel
    return np.flatnonzero(~np.tril(distances < _COPY, -1).any(axis=1))
