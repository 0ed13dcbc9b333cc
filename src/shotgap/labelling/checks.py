"""What deserves a second look: likely wrong labels, confused pairs and unfamiliar photos."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import torch

from shotgap.advice.active_learning import points_of
from shotgap.data.dataset import UNLABELLED, Array
from shotgap.labelling.snapshot import Snapshot
from shotgap.metrics.confusions import confusions
from shotgap.model.model import Model
from shotgap.pipeline.binary_relevance import BinaryRelevance
from shotgap.pipeline.cross_validation import CrossValidation

_NEIGHBOURS = 3
_MOST_SUSPECTS, _MOST_PAIRS, _OF_A_PAIR, _MOST_UNFAMILIAR = 24, 6, 2, 8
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
    """No photo is in doubt twice."""

    suspects: list[Doubt]
    pairs: list[Pair]
    unfamiliar: list[Doubt]
    searched: int  # for unfamiliar photos
    unanswered: int

    @property
    def photos(self) -> list[int]:
        doubts = [*self.suspects, *self.unfamiliar, *(one for pair in self.pairs for one in pair.examples)]
        return [photo for one in doubts for photo in (one.photo, *one.neighbours)]


def checks_of(
    state: Snapshot, cv: CrossValidation | BinaryRelevance, suspects: Mapping[int, str], unfamiliar: list[int]
) -> Checks:
    """`suspects` has what each looks like."""
    learned, labels = state.learned, state.data.labels
    photos = np.concatenate([learned, np.array(unfamiliar, dtype=np.int64)])
    points, place_of = (
        points_of(state.features.select(photos)),
        {photo: row for row, photo in enumerate(photos.tolist())},
    )

    def doubt(photo: int, guess: str | None = None) -> Doubt:
        nearest = learned[(points[: len(learned)] @ points[place_of[photo]]).argsort(descending=True).numpy()]
        nearest = nearest[nearest != photo][:_NEIGHBOURS]
        return Doubt(photo, guess or str(labels[nearest[0]]), nearest.tolist())

    pairs = []
    if isinstance(cv, CrossValidation):
        guessed, ids = np.array(cv.data.classes)[cv.predicted], learned[cv.scored].astype(str)
        for pair in (one for one in confusions(cv.scored_data.labels, guessed, ids, _MOST_PAIRS) if one.images > 1):
            shown = [doubt(photo, pair.predicted) for photo in map(int, pair.examples) if photo not in suspects]
            pairs.append(Pair(pair.label, pair.predicted, pair.images, shown[:_OF_A_PAIR]))
    doubted = [doubt(photo, guess) for photo, guess in list(suspects.items())[:_MOST_SUSPECTS]]
    unanswered = int((labels[state.drawn] == UNLABELLED).sum())
    return Checks(doubted, pairs, list(map(doubt, unfamiliar)), len(state.waiting[:_SEARCHED]), unanswered)


def unfamiliar_photos(state: Snapshot, model: Model) -> list[int]:
    """The photos of the pool that `predict` would flag, the furthest first."""
    searched, detector = state.waiting[:_SEARCHED], model.detector
    if not len(searched):
        return []
    parts = (state.features.select(part) for part in np.array_split(searched, 1 + len(searched) // 1000))
    distances = np.concatenate([detector.distances(part.to(torch.float32)).numpy() for part in parts])
    places = np.argsort(-distances, kind="stable")[:_MOST_UNFAMILIAR]
    return list(searched[places[distances[places] > detector.threshold(state.features.keys).default_distance]].tolist())


def still_waiting(state: Snapshot, photos: Collection[int]) -> list[int]:
    chosen: Array = state.waiting[np.isin(state.waiting, list(photos))]
    return list(chosen.tolist())
