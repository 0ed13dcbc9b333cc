"""The next photos to label, with the model's guesses."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shotgap.advice.active_learning import most_informative
from shotgap.data.dataset import Array, rows_by
from shotgap.encoders.feature_set import FeatureSet
from shotgap.labelling.snapshot import Snapshot

RANDOM_SHARE = 1 / 6  # of a batch, for the accuracy
GUESSES = 3
UNCERTAINTY_POWER = 0.0  # an uncertain guess is often wrong, and each correction costs a click

_LEARNER = "lda@0.5"  # just one, since someone is waiting
_SMALLEST, _LARGEST = 12, 24  # the first batches are small, since the guesses for them are poor
_CONSIDERED = 1500  # photos, drawn anew for each batch
_MOST_LEARNED = 800  # for the guesses; more would keep the user waiting
_MOST_COVERING = 1500


@dataclass(frozen=True)
class Pick:
    photo: int
    is_random: bool
    guesses: list[str]  # the likeliest first; none until there are two classes
    confidence: float


def next_batch(state: Snapshot) -> list[Pick]:
    """The surest guess first."""
    size = int(np.clip(len(state.learned), _SMALLEST, _LARGEST))
    rng = np.random.default_rng([state.seed, len(state.answered)])
    at_random, others = np.split(state.waiting, [round(RANDOM_SHARE * size)])
    if not len(at_random):
        return []
    # The random photos count as labelled already, so that no pick repeats them.
    pool = rng.permutation(others)[:_CONSIDERED]
    photos = np.concatenate([pool, at_random, rng.permutation(state.answered)[:_MOST_COVERING]])
    features = state.features.select(photos)
    classes, logits = _guessed(state, features, rng)
    wanted = size - len(at_random)
    chosen = np.arange(len(pool))
    if len(pool) > wanted:
        chosen = most_informative(features, len(pool), wanted, logits if classes else None, UNCERTAINTY_POWER)

    places = np.concatenate([len(pool) + np.arange(len(at_random)), chosen])
    best = logits[places].softmax(dim=1).topk(min(GUESSES, len(classes)))
    picks = [
        Pick(int(photos[place]), place >= len(pool), [classes[index] for index in indices], max(shares, default=0))
        for place, indices, shares in zip(places.tolist(), best.indices.tolist(), best.values.tolist(), strict=True)
    ]
    return sorted(picks, key=lambda pick: -pick.confidence)


def _guessed(state: Snapshot, features: FeatureSet, rng: np.random.Generator) -> tuple[list[str], Tensor]:
    if len(np.unique(state.data.labels[state.learned])) < 2:
        return [], torch.zeros(len(features), 0)
    cv = state.cross_validation(_evenly_few(state.learned, state.data.select(state.learned).targets, rng), _LEARNER)
    return cv.data.classes, cv.refit_roughly().logits(features)


def _evenly_few(photos: Array, targets: Array, rng: np.random.Generator) -> Array:
    """The large classes give way, and every class keeps a photo."""
    turns = np.zeros(len(photos), dtype=np.int64)
    for rows in rows_by(targets):
        turns[rows] = rng.permutation(len(rows))
    return np.sort(photos[np.argsort(turns, kind="stable")[: max(_MOST_LEARNED, targets.max() + 1)]])
