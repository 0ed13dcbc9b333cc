"""What deserves a second look: likely wrong labels, confused pairs and unfamiliar photos."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shotgap.advice.active_learning import points_of
from shotgap.advice.label_issues import find_label_issues
from shotgap.data.dataset import Array
from shotgap.labelling.snapshot import Snapshot
from shotgap.metrics.confusions import confusions
from shotgap.model.mahalanobis import MahalanobisDetector
from shotgap.pipeline.cross_validation import CrossValidation

_NEIGHBOURS = 3
_MOST_SUSPECTS, _MOST_PAIRS, _MOST_UNFAMILIAR = 24, 6, 8
_SEARCHED = 5000  # photos of the pool, for unfamiliar ones


@dataclass(frozen=True)
class Doubt:
    photo: int
    guess: str  # what it looks like
    neighbours: list[int]  # the nearest labelled photos


@dataclass(frozen=True)
class Pair:
    label: str
    guess: str
    mistakes: int
    examples: list[Doubt]


@dataclass(frozen=True)
class Checks:
    suspects: list[Doubt]
    pairs: list[Pair]
    unfamiliar: list[Doubt]


def checks_of(state: Snapshot, cv: CrossValidation | None, vouched_for: frozenset[int] = frozenset()) -> Checks | None:
    """None while the labels are too few. `vouched_for` are the photos whose labels the user has checked and kept."""
    if cv is None:
        return None
    learned, strangers, labels = state.learned, _unfamiliar(state, cv), state.data.labels
    points = points_of(state.features.select(np.concatenate([learned, strangers])))
    known, unknown = points.split([len(learned), len(strangers)])

    def doubt(photo: int, point: Tensor, guess: str | None = None) -> Doubt:
        nearest = learned[(known @ point).argsort(descending=True).numpy()]
        nearest = nearest[nearest != photo][:_NEIGHBOURS]
        return Doubt(photo, guess or str(labels[nearest[0]]), nearest.tolist())

    def of_labelled(named: str, guess: str) -> Doubt:
        return doubt(int(named), known[np.searchsorted(learned, int(named))], guess)

    classes, names = cv.data.classes, learned[cv.scored].astype(str)  # a photo's name is its id
    suspects = find_label_issues(cv.held_out_logits, cv.scored_data.labels, classes, names)
    guessed = np.array(classes)[cv.predicted]
    pairs = [pair for pair in confusions(cv.scored_data.labels, guessed, names, _MOST_PAIRS) if pair.images > 1]
    return Checks(
        [of_labelled(one.path, one.predicted) for one in suspects if int(one.path) not in vouched_for][:_MOST_SUSPECTS],
        [
            Pair(pair.label, pair.predicted, pair.images, [of_labelled(name, pair.predicted) for name in pair.examples])
            for pair in pairs
        ],
        [doubt(photo, point) for photo, point in zip(strangers.tolist(), unknown, strict=True)],
    )


def _unfamiliar(state: Snapshot, cv: CrossValidation) -> Array:
    """The photos of the pool that `predict` would flag, the furthest first."""
    searched = state.waiting[:_SEARCHED]
    if not len(searched):
        return searched
    detector = MahalanobisDetector.fit(cv.features, cv.data.targets, cv.folds, cv.scored)
    parts = (state.features.select(part) for part in np.array_split(searched, 1 + len(searched) // 1000))
    distances = np.concatenate([detector.distances(part.to(torch.float32)).numpy() for part in parts])
    places = np.argsort(-distances, kind="stable")[:_MOST_UNFAMILIAR]
    return np.asarray(searched[places[distances[places] > detector.threshold(cv.features.keys).default_distance]])
