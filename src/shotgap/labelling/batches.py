"""The next photos to label, with the model's guesses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from shotgap.advice.active_learning import most_informative
from shotgap.data.dataset import Array, rows_by
from shotgap.data.label_sets import joined
from shotgap.data.multi_label import by_rarest_label
from shotgap.encoders.feature_set import FeatureSet
from shotgap.encoders.pooling import OUTPUT, varied_few
from shotgap.labelling.snapshot import Snapshot
from shotgap.labelling.standing import LEAST_SAMPLED
from shotgap.pipeline.binary_relevance import BinaryRelevance
from shotgap.pipeline.candidates import any_candidate

RANDOM_SHARE = 1 / 6  # of a batch, for the accuracy. Until there is one, it is up to a half.
GUESSES = 3

_LEARNER = "rr@0.1"  # just one, since someone is waiting
_SMALLEST, _LARGEST = 12, 24  # the first batches are small, since the guesses for them are poor
_CONSIDERED = 1500  # photos, drawn anew for each batch
_MOST_LEARNED = 800  # for the guesses; more would keep the user waiting
_WITH_EVERY_FEATURE = 250  # labels
_MOST_COVERING = 1500


@dataclass(frozen=True)
class Pick:
    photo: int
    is_random: bool
    guesses: list[str]  # the likeliest first; none until there are two classes
    confidence: float


@dataclass(frozen=True, eq=False)
class Guesses:
    """`logits` are (photos, names); or (photos, names, 2), for and against each label of several."""

    names: Sequence[str]
    logits: Tensor
    always: Sequence[str] = ()  # the labels that every photo has had

    def picks(self, photos: Array, places: Array, at_random: Sequence[int] | Array = ()) -> list[Pick]:
        """For the photos at those places, the surest guess first."""
        picks = [Pick(int(photos[one]), photos[one] in at_random, *self._best(self.logits[one])) for one in places]
        return sorted(picks, key=lambda pick: -pick.confidence)

    def _best(self, logits: Tensor) -> tuple[list[str], float]:
        if logits.ndim == 1:
            best = logits.softmax(dim=0).topk(min(GUESSES, len(self.names)))
            return [self.names[place] for place in best.indices], max(best.values.tolist(), default=0)
        margins = (logits[:, 0] - logits[:, 1]).numpy()
        # After the likeliest label set come those with one doubtful label changed.
        flips = np.eye(len(margins), dtype=bool)[np.argsort(np.abs(margins))[: GUESSES - 1]]
        sets = [joined([*compress(self.names, own), *self.always]) for own in [margins >= 0, *((margins >= 0) ^ flips)]]
        return sets, float(logits.softmax(dim=1).amax(dim=1).prod())


def next_batch(state: Snapshot) -> list[Pick]:
    state = _with_fewer_features(state)
    size = int(np.clip(len(state.learned), _SMALLEST, _LARGEST))
    rng = np.random.default_rng([state.seed, len(state.answered)])
    for_an_accuracy = min(state.missing_for(LEAST_SAMPLED), size // 2)
    at_random, others = np.split(state.waiting, [max(round(RANDOM_SHARE * size), for_an_accuracy)])
    if not len(at_random):
        return []
    # The random photos count as labelled already, so that no pick repeats them.
    pool = rng.permutation(others)[:_CONSIDERED]
    photos = np.concatenate([pool, at_random, rng.permutation(state.answered)[:_MOST_COVERING]])
    features = state.features.select(photos)
    guesses, wanted = _guessed(state, features, rng), size - len(at_random)
    chosen = np.arange(len(pool))
    if len(pool) > wanted:
        logits = guesses.logits if guesses.names else None
        chosen = most_informative(features, len(pool), wanted, logits)
    return guesses.picks(photos, np.concatenate([len(pool) + np.arange(len(at_random)), chosen]), at_random)


def batch_of(state: Snapshot, photos: Array, is_new_kind: bool) -> list[Pick]:
    if is_new_kind:  # any guess would be wrong
        return [Pick(photo, False, [], 0.0) for photo in photos.tolist()]
    state = _with_fewer_features(state)
    guesses = _guessed(state, state.features.select(photos), np.random.default_rng(state.seed))
    return guesses.picks(photos, np.arange(len(photos)))


def _with_fewer_features(state: Snapshot) -> Snapshot:
    """As the labels grow many, so that the wait stays level."""
    names = [key.name for key in state.features.keys[1:]]
    kept = varied_few(names, len(names) * _WITH_EVERY_FEATURE // max(1, min(len(state.learned), _MOST_LEARNED)))
    return replace(
        state, features=state.features.only(key for key in state.features.keys if key.name in (OUTPUT, *kept))
    )


def _guessed(state: Snapshot, features: FeatureSet, rng: np.random.Generator) -> Guesses:
    learned = state.data.select(state.learned)
    few = _evenly_few(state.learned, by_rarest_label(learned).targets, rng) if len(learned) else state.learned
    if (cv := state.cross_validation(few, _LEARNER)) is None:
        return Guesses([], torch.zeros(len(features), 0))
    if not isinstance(cv, BinaryRelevance):
        return Guesses(cv.data.classes, cv.refit_roughly().logits(features))
    # Even odds need the fewest corrections. A model's own thresholds, made for F1, give a weak label to every photo.
    margins = cv.refit(any_candidate).logits(features)
    always = [name for name, size in learned.label_sizes().items() if size == len(learned)]
    return Guesses(cv.data.label_names, torch.stack([margins, torch.zeros_like(margins)], dim=2), always)


def _evenly_few(photos: Array, targets: Array, rng: np.random.Generator) -> Array:
    """The large classes give way, and every class keeps a photo."""
    turns = np.zeros(len(photos), dtype=np.int64)
    for rows in rows_by(targets):
        turns[rows] = rng.permutation(len(rows))
    return np.sort(photos[np.argsort(turns, kind="stable")[: max(_MOST_LEARNED, targets.max() + 1)]])
