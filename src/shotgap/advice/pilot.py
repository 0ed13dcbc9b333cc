"""The few numbers that advice rests on, from the cross-validation that `fit` has already done."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logit
from torch import Tensor

from shotgap.data.dataset import Array, Dataset
from shotgap.learners.calibration import label_margins, temperature_scaled
from shotgap.metrics.accuracy import effective_sample_size, row_weights
from shotgap.metrics.folds import effective_shots, groups_per_class
from shotgap.metrics.intervals import Estimate
from shotgap.pipeline.candidates import any_candidate
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.ensemble import mixed

_HEAVIEST = 3  # candidates that stand in for the ensemble when it is fitted again on fewer labels
_IMAGES_SCORED = 300  # by all the draws of fewer labels together
_MOST_DRAWS = 3


@dataclass(frozen=True)
class Pilot:
    sizes: list[int]  # of each class, where a group counts once
    fitted_shots: float  # labels a class that a fold's classifier had
    images: float  # independent ones behind the accuracy
    error: float  # out of fold
    soft_error: float | None = None  # the same, where a near miss counts for about a half
    slope: float | None = None  # its fall for a doubling of the labels, in logits

    @property
    def shots(self) -> float:
        return effective_shots(np.array(self.sizes))

    @property
    def guessing_error(self) -> float:
        return 1 - 1 / len(self.sizes)

    @property
    def likeness(self) -> float:
        """Other data sets speak only for features that tell the classes apart, as theirs did. From 0 to 1."""
        return float(np.clip(2 * (1 - self.error / self.guessing_error), 0, 1))

    def logit_of(self, error: float) -> float:
        """As a share of the error of guessing. No mistake in a few tries is not an error of zero."""
        return float(logit((min(1.0, error / self.guessing_error) * self.images + 0.5) / (self.images + 1)))


def pilot_of(cv: CrossValidation) -> Pilot:
    """Some image must have been scored."""
    assert cv.accuracy is not None
    sizes = groups_per_class(cv.data.targets, cv.data.group_ids)
    fitted_shots = effective_shots(np.maximum(1, sizes * (1 - 1 / len(np.unique(cv.folds)))))
    pilot = Pilot(sizes.tolist(), fitted_shots, effective_sample_size(cv.scored_data), 1 - cv.accuracy.mean)
    if not cv.is_calibrated:
        return pilot
    softly = partial(soft_error, targets=cv.targets, data=cv.scored_data)
    fewer = max(1, round(fitted_shots / 3))
    doublings, slope = math.log2(fitted_shots / effective_shots(np.minimum(sizes, fewer))), None
    if doublings >= 1:
        with_all, with_fewer = heaviest_logits(cv, None), heaviest_logits(cv, fewer)
        before, after = (np.mean(list(map(softly, draws))) for draws in (with_fewer, with_all))
        slope = (pilot.logit_of(float(before)) - pilot.logit_of(float(after))) / doublings
    return replace(pilot, soft_error=softly(cv.held_out_logits), slope=slope)


def error_with_fewer(cv: CrossValidation, shots: int) -> Estimate:
    """The cross-validated error with at most so many labels of a class."""
    accuracies = [cv.score(logits) for logits in heaviest_logits(cv, shots)]
    mean, high, low = 1 - np.mean([(one.mean, one.low, one.high) for one in accuracies], axis=0)
    return Estimate(float(mean), float(low), float(high), "images")


def heaviest_logits(cv: CrossValidation, shots: int | None) -> list[Tensor]:
    """Out of fold: with all the labels, or for each draw of fewer."""
    places = cv.ensemble.weights(any_candidate).argsort(descending=True, stable=True)[:_HEAVIEST]
    factors, draws = cv.ensemble.factors(any_candidate)[places], [cv.logits[places]]
    if shots is not None:
        rng, candidates = np.random.default_rng([cv.seed, shots]), [cv.candidates[place] for place in places]
        count = min(_MOST_DRAWS, math.ceil(_IMAGES_SCORED / len(cv.targets)))
        draws = [cv.logits_from_fewer(candidates, shots, rng) for _ in range(count)]
    return [mixed(factors, logits) for logits in draws]


def soft_error(logits: Tensor, targets: Array, data: Dataset) -> float:
    """Far steadier than a count of mistakes, of which a small pilot has only a handful."""
    margins = label_margins(temperature_scaled(logits, targets), targets)
    # Where the classifier only guesses, every margin is about zero, and a half would hide that.
    weights = row_weights(data)
    return float(max((-margins).sigmoid().numpy() @ weights, (margins <= 0).numpy() @ weights))
