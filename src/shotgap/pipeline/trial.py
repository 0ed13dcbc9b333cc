"""A trial: a quick cross-validation on a sample of the photos, to see whether some longer work would pay."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from shotgap.data.dataset import Array, rows_by
from shotgap.learners.calibration import temperature_scaled
from shotgap.metrics.accuracy import sample_weights
from shotgap.pipeline.candidates import any_candidate
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.ensemble import mixed

MOST_PHOTOS = 200

_LEAST_OF_A_CLASS = 5
_STANDARD_ERRORS = 1.5


@dataclass(frozen=True, eq=False)
class Mistakes:
    """Of one way to answer the scored photos of a trial."""

    logits: Tensor  # calibrated
    is_wrong: Array
    chances: Array  # of a wrong answer, by its calibrated probabilities
    worth: Array  # how many independent photos each one is worth

    @classmethod
    def of(cls, cv: CrossValidation) -> Self:
        """Without the nesting, which takes most of the time. All that are compared gain alike by that."""
        logits = temperature_scaled(mixed(cv.ensemble.factors(any_candidate), cv.logits), cv.targets)
        chances = 1 - logits.softmax(dim=1).numpy()[np.arange(len(logits)), cv.targets]
        return cls(logits, logits.argmax(dim=1).numpy() != cv.targets, chances, sample_weights(cv.scored_data))

    @property
    def error(self) -> float:
        return float(np.average(self.is_wrong, weights=self.worth))

    @property
    def expected_error(self) -> float:
        """Steadier than a count of a few mistakes."""
        return float(np.average(self.chances, weights=self.worth))

    def are_clearly_fewer(self, other: Self) -> bool:
        """McNemar's test."""
        avoided, added = (self.worth[one.is_wrong & ~two.is_wrong].sum() for one, two in ((other, self), (self, other)))
        return bool(avoided - added > _STANDARD_ERRORS * np.sqrt(avoided + added))


def trial_rows(targets: Array, scored: Array, folds: Array, seed: int, most: int = MOST_PHOTOS) -> Array:
    """Scored rows: as many of each class, and of only some classes if there are very many."""
    rng, rows = np.random.default_rng([seed, 5]), np.flatnonzero(scored)
    by_class = [rows[own] for own in rows_by(np.unique(targets[rows], return_inverse=True)[1])]
    each = max(_LEAST_OF_A_CLASS, most // len(by_class))

    def spread_over_folds(own: Array) -> Array:
        """So that the sample does not come from one group."""
        own = rng.permutation(own)
        turns = np.zeros(len(own), dtype=np.int64)
        for places in rows_by(folds[own]):
            turns[places] = np.arange(len(places))
        return np.asarray(own[np.argsort(turns, kind="stable")[:each]])

    chosen = rng.permutation(len(by_class))[: most // _LEAST_OF_A_CLASS]
    return np.sort(np.concatenate([spread_over_folds(by_class[place]) for place in chosen]))
