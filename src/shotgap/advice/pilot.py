"""The few numbers that advice rests on, from the cross-validation that `fit` has already done."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from shotgap.data.dataset import Dataset
from shotgap.learners.calibration import inverse_temperature, label_margins
from shotgap.metrics.accuracy import effective_draws, row_weights
from shotgap.metrics.folds import effective_shots, groups_per_class
from shotgap.metrics.intervals import Estimate
from shotgap.pipeline.blending import Trials
from shotgap.pipeline.fitting import Fitted

_HEAVIEST = 3  # candidates that stand in for the blend when it is fitted again on fewer labels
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


def pilot_of(data: Dataset, fitted: Fitted, seed: int) -> Pilot | None:
    """None where no image could be scored."""
    if fitted.accuracy is None:
        return None
    sizes = groups_per_class(data.targets, data.group_ids)
    fitted_shots = effective_shots(np.maximum(1, sizes * (1 - 1 / len(np.unique(fitted.folds)))))
    known = sizes.tolist(), fitted_shots, effective_draws(data.select(fitted.scored)), 1 - fitted.accuracy.mean
    pilot, trials = Pilot(*known), fitted.trials
    if trials is None:
        return pilot
    fewer = max(1, round(fitted_shots / 3))
    doublings, slope = math.log2(fitted_shots / effective_shots(np.minimum(sizes, fewer))), None
    if doublings >= 1:
        with_all, with_fewer = heaviest_logits(trials, None, seed), heaviest_logits(trials, fewer, seed)
        before, after = (np.mean([_soft_error(one, trials) for one in draws]) for draws in (with_fewer, with_all))
        slope = (pilot.logit_of(float(before)) - pilot.logit_of(float(after))) / doublings
    return Pilot(*known, _soft_error(trials.held_out_logits, trials), slope)


def error_with_fewer(trials: Trials, shots: int, seed: int) -> Estimate:
    """The cross-validated error with at most so many labels of a class."""
    accuracies = [trials.accuracy_of(logits) for logits in heaviest_logits(trials, shots, seed)]
    mean, high, low = 1 - np.mean([(one.mean, one.low, one.high) for one in accuracies], axis=0)
    return Estimate(float(mean), float(low), float(high), "images")


def heaviest_logits(trials: Trials, shots: int | None, seed: int) -> list[Tensor]:
    """Out of fold: with all the labels, or for each draw of fewer."""
    places = trials.evidence.weights(lambda _: True).argsort(descending=True, stable=True)[:_HEAVIEST]
    factors, draws = trials.evidence.factors(lambda _: True)[places], [trials.logits[places]]
    if shots is not None:
        rng, candidates = np.random.default_rng([seed, shots]), [trials.candidates[place] for place in places]
        count = min(_MOST_DRAWS, math.ceil(_IMAGES_SCORED / len(trials.data)))
        draws = [trials.bench.logits_from_fewer(candidates, shots, rng)[:, trials.scored] for _ in range(count)]
    return [torch.einsum("c,crk->rk", factors, logits) for logits in draws]


def _soft_error(logits: Tensor, trials: Trials) -> float:
    """Far steadier than a count of mistakes, of which a small pilot has only a handful."""
    margins = label_margins(inverse_temperature(logits, trials.targets) * logits, trials.targets)
    # Where the classifier only guesses, every margin is about zero, and a half would inflate it.
    weights = row_weights(trials.data)
    return float(max((-margins).sigmoid().numpy() @ weights, (margins <= 0).numpy() @ weights))
