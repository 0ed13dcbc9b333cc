"""The learning curve: other data sets' curve at first, and the user's own as the pilot grows."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from shotgap.advice.experience import Curves, Experience
from shotgap.advice.forecast import Target
from shotgap.advice.pilot import Pilot
from shotgap.metrics.folds import effective_shots
from shotgap.metrics.intervals import Estimate

HORIZON = 8  # times the labels held; no pilot that the constants come from was followed much further
LEARNER = "auto"  # what the points of the model's curve are filed under

_IMAGES_FOR_HALF_TRUST = 150
_DRIFT = 0.05  # doubt that each doubling adds, beside the 1 / sqrt(images) of the pilot itself


def expected_error(pilot: Pilot, curves: Curves, shots: float) -> float:
    trust = pilot.images**2 / (pilot.images**2 + _IMAGES_FOR_HALF_TRUST**2)  # in what the pilot itself shows
    start = pilot.logit_of(pilot.error)
    if pilot.soft_error is not None:
        start = trust * start + (1 - trust) * (pilot.logit_of(pilot.soft_error) - pilot.likeness * curves.softening)
    slope = pilot.likeness * curves.slope
    if pilot.slope is not None:  # which was measured a doubling earlier
        slope = trust * max(0.0, pilot.slope) * curves.decay + (1 - trust) * slope
    doublings = math.log2(shots / pilot.fitted_shots)
    return pilot.guessing_error * float(expit(start - slope * (1 - curves.decay**doublings) / (1 - curves.decay)))


def forecast_scale(pilot: Pilot, shots: float) -> float:
    """Of the miss in the square root of the error, where it is about as large for easy data as for hard."""
    return math.hypot(pilot.images**-0.5, _DRIFT * math.log2(shots / pilot.fitted_shots))


@dataclass(frozen=True)
class LearningCurve:
    pilot: Pilot
    experience: Experience
    lasting: float = 0.0  # of the error: what wrong labels and overlapping classes make, however many labels there are
    from_encoder: float = 0.0  # what a better encoder would remove, and so no number of labels

    @property
    def horizon(self) -> int:
        return round(HORIZON * self.pilot.shots)

    @property
    def doubled(self) -> int:
        """The labels a class that halve the variance. Where classes are unequal, the small ones give that cheapest."""
        counts = range(min(self.pilot.sizes), 2 * max(self.pilot.sizes) + 1)
        return next(labels for labels in counts if self.shots_with(labels) >= 2 * self.pilot.shots - 1e-6)

    @property
    def error_now(self) -> float:
        return expected_error(self.pilot, self.experience.curves, self.pilot.shots)

    def shots_with(self, labels: int) -> float:
        """Once every class has at least so many; or, under what they all have, just so many."""
        sizes = np.array(self.pilot.sizes)
        return labels if labels < sizes.min() else effective_shots(np.maximum(sizes, labels))

    def fall(self, labels: int) -> float:
        """The share of today's error that so many labels a class would remove, if few labels were its only cause."""
        return 1 - expected_error(self.pilot, self.experience.curves, self.shots_with(labels)) / self.error_now

    def mean_error(self, labels: int) -> float:
        """It starts from the measured error where that is the lower, so that a gain is a forecast less the accuracy."""
        measured = self.pilot.error
        own_share = 1 - min(1.0, self.lasting / measured) if self.lasting else 1.0
        expected = self.lasting + own_share * min(measured, self.error_now) * (1 - self.fall(labels))
        return max(expected, min(measured, self.lasting + self.from_encoder))

    def error(self, labels: int) -> Estimate:
        mean, spread = self.mean_error(labels), self.experience.forecast
        root, scale = math.sqrt(mean), forecast_scale(self.pilot, self.shots_with(labels))
        low, high = np.clip([root - spread.under * scale, root + spread.over * scale], 0, 1) ** 2
        return Estimate(mean, float(low), float(high), "data sets")

    def labels_for(self, accuracy: float) -> Target:
        counts = np.unique(np.geomspace(1, self.horizon, 400).round()).astype(int).tolist()
        errors = [self.error(labels) for labels in counts]

        def first_within(edge: str) -> int | None:
            within = (
                labels for labels, error in zip(counts, errors, strict=True) if getattr(error, edge) <= 1 - accuracy
            )
            return next(within, None)

        if first_within("mean") is None:
            return Target(LEARNER, accuracy, False)
        return Target(LEARNER, accuracy, True, first_within("mean"), first_within("low"), first_within("high"))
