"""Error against shots: measured as far as the data goes, and error(K) = e + a / (K + K0) past it."""

import math
from dataclasses import replace

import numpy as np

from shotgap.advice.forecast import CurvePoint, Target
from shotgap.data.dataset import Array
from shotgap.metrics.folds import effective_shots
from shotgap.metrics.intervals import Estimate
from shotgap.research.analysis.episode_classifiers import LearnerAtShot
from shotgap.research.analysis.measurement import Measurement

_OFFSETS = np.geomspace(0.05, 300, 400) - 1  # the values of K0 that are tried
_NOISE = 0.01  # a rise smaller than this is not held against a curve
_MOST_SHOTS = 100_000


def fit_hyperbola(shots: Array, errors: Array) -> tuple[Array, Array, Array]:
    """(e, a, K0) for each row of `errors`, with e >= 0 and a >= 0. Given K0 the rest is linear, so K0 is searched."""
    weights = shots / shots.sum()  # an error's variance falls with K, and it is the far end that is extended
    x = 1 / (shots + _OFFSETS[:, None])  # (offsets, shots)
    x_mean, y_mean = x @ weights, (errors @ weights)[:, None]
    centred = x - x_mean[:, None]
    slope = (((errors * weights) @ centred.T) / (centred**2 @ weights)).clip(min=0)  # (rows, offsets)
    level = y_mean - slope * x_mean
    slope = np.where(level < 0, ((errors * weights) @ x.T / (x**2 @ weights)).clip(min=0), slope)
    level = level.clip(min=0)
    best = ((level[..., None] + slope[..., None] * x - errors[:, None]) ** 2 @ weights).argmin(axis=1)
    rows = np.arange(len(errors))
    return level[rows, best], slope[rows, best], _OFFSETS[best]


class Curve:
    """One learner's errors, in the whole data and in each jackknife replicate."""

    def __init__(self, measurement: Measurement, learner: str) -> None:
        self.learner, self.measurement, self.jackknife = learner, measurement, measurement.jackknife
        held = measurement.plan.floor_shots
        # A small class gives what it has, and does not cap the others.
        self.caps = sorted(
            contender.shot
            for contender in measurement.job.draws
            if contender.learner == learner and contender.shot < held.max()
        )
        self.shots = np.array([effective_shots(np.minimum(held, cap)) for cap in (*self.caps, np.inf)])
        self.series = [
            *(measurement.series(LearnerAtShot(learner, cap)) for cap in self.caps),
            measurement.floor(learner),
        ]
        self.errors = np.stack([self.jackknife.replicates(series) for series in self.series], axis=1)

        rise = self.errors[:, 1:] - np.minimum.accumulate(self.errors, axis=1)[:, :-1]
        rises = any(self.jackknife.derived(column).low > _NOISE for column in rise.T)
        self._last_measured = self.jackknife.rate(self.series[-1])
        self.is_fitted = len(self.shots) >= 3
        self.is_falling = self.is_fitted and not rises and self.errors[0, -1] < self.errors[0, 0]
        self._fit = fit_hyperbola(self.shots, self.errors) if self.is_falling else None

    def error_at(self, shots: float) -> Array:
        """By replicate. A curve that is not falling stays at its last measured error."""
        if self._fit is None:
            return self.errors[:, -1]
        level, slope, offset = self._fit
        return np.asarray(np.minimum(level + slope / (shots + offset), 1))

    @property
    def asymptote(self) -> Array:
        return np.asarray(np.minimum(self.error_at(np.inf), self.errors[:, -1]))

    def gain_from_last(self, share: float) -> Array:
        """What that share of the labels took off the error, by replicate."""
        return np.asarray(self.error_at(max(1, (1 - share) * self.shots[-1])) - self.error_at(self.shots[-1]))

    @property
    def falls_fast(self) -> bool:
        return bool(self.gain_from_last(1 / 2)[0] > max(0.02, 0.1 * self.errors[0, -1]))

    def measured(self) -> list[CurvePoint]:
        """The last is h*. With unequal classes, `shot` is the harmonic mean of what they gave."""
        by_shot = {round(shots): series for shots, series in zip(self.shots, self.series, strict=True)}
        return [CurvePoint(self.learner, shot, self.jackknife.rate(series), True) for shot, series in by_shot.items()]

    def forecast(self, shot: int) -> CurvePoint:
        contender = LearnerAtShot(self.learner, shot)
        if contender in self.measurement.job.draws and shot <= self.measurement.plan.floor_shots.min():
            return CurvePoint(self.learner, shot, self.jackknife.rate(self.measurement.series(contender)), True)
        error = self._extended(shot) if self.is_falling else None
        return CurvePoint(self.learner, shot, error, False)

    def _extended(self, shots: float) -> Estimate:
        """The jackknife doubts the points and not the formula: where the fit ends at zero error, all replicates agree.
        So the interval also allows for only half of the fall."""
        error = self.jackknife.derived(self.error_at(shots), is_rate=True)
        if shots <= self.shots[-1]:
            return error
        return replace(error, high=max(error.high, (error.mean + self._last_measured.high) / 2))

    def labels_for(self, accuracy: float) -> Target:
        if not self.is_falling:
            return Target(self.learner, accuracy, None)
        goal = 1 - accuracy
        best_shown = min(self.jackknife.derived(errors).high for errors in (self.asymptote, self.errors[:, -1]))
        grid = np.unique(np.geomspace(1, _MOST_SHOTS, 400).round())
        band = [self._extended(shots) for shots in grid]

        def first_within(edge: str) -> int | None:
            return next(
                (math.ceil(shots) for shots, error in zip(grid, band, strict=True) if getattr(error, edge) <= goal),
                None,
            )

        if goal <= best_shown or first_within("mean") is None:
            return Target(self.learner, accuracy, False)
        return Target(self.learner, accuracy, True, first_within("mean"), first_within("low"), first_within("high"))
