"""Error, floor and discrepancy on one set of features, with their intervals."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from shotgap._utils.messages import progress
from shotgap.data.dataset import Array
from shotgap.learners.base import unit_length
from shotgap.metrics.folds import effective_shots
from shotgap.metrics.intervals import Estimate
from shotgap.research.analysis.cells import DISCREPANCY, ERROR, FLOOR, LOST
from shotgap.research.analysis.engine import Job, Scores, run_episodes
from shotgap.research.analysis.episode_classifiers import LearnerAtShot
from shotgap.research.analysis.jackknife import Jackknife, Series
from shotgap.research.episodes.plan import Plan
from shotgap.research.episodes.sampler import Sampler

LEAST_FLOOR_SHOTS = 5  # under it, h* is one more few-shot classifier


@dataclass(frozen=True)
class Score:
    """One learner at one number of shots. Where the way or the shots vary, these are the largest."""

    encoder: str
    learner: str
    way: int
    shot: int
    episodes: int
    accuracy: Estimate
    error: Estimate


@dataclass(frozen=True)
class Decomposition(Score):
    """error = floor + recoverable, and recoverable = lost - lucky. None where h* has too few images to mean much."""

    floor_shots: int
    floor: Estimate | None = None
    discrepancy: Estimate | None = None
    recoverable: Estimate | None = None
    lost: Estimate | None = None
    lucky: Estimate | None = None


class Measurement:
    def __init__(self, features: Tensor, plan: Plan, job: Job, encoder: str, sampler: Sampler | None = None) -> None:
        """Without a `sampler`, the plan's episodes are drawn."""
        sampler = sampler or Sampler(plan)
        self.plan, self.job, self.encoder = plan, job, encoder
        self.jackknife = Jackknife(sampler)
        if job.scaling == "unit length":
            features = unit_length(features)
        self._replicates = []  # each contender's mean rates, without one part of the images
        with progress("Measuring", plan.episodes * (1 + len(self.jackknife.deletions))) as advance:
            self.scores = self._completed(run_episodes(features, sampler, job, advance=advance))
            for deleted in self.jackknife.deletions:
                scores = self._completed(run_episodes(features, sampler, job, deleted, advance))
                self._replicates.append({contender: _mean(rates) for contender, rates in scores.episodes.items()})

    @cached_property
    def floor_shots(self) -> int:
        return round(effective_shots(self.plan.floor_shots))

    def _completed(self, scores: Scores) -> Scores:
        """Fill in the error of a contender's skipped draws: the floor there, plus the task's usual excess over it.

        Every point of a curve then stands on the same queries, and their luck cancels in the curve's shape.
        """
        tasks = np.arange(self.plan.episodes) // self.plan.draws
        for contender, rates in scores.episodes.items():
            if self.job.draws[contender] < self.plan.draws:
                floor = scores.episodes[self.most_measured(contender.learner)][:, FLOOR]
                measured = ~np.isnan(rates[:, ERROR])
                sums = np.bincount(tasks[measured], (rates[:, ERROR] - floor)[measured], self.plan.tasks)
                excess = sums / np.maximum(np.bincount(tasks[measured], minlength=self.plan.tasks), 1)
                rates[:, ERROR] = np.where(measured, rates[:, ERROR], floor + excess[tasks])
        return scores

    def most_measured(self, learner: str) -> LearnerAtShot:
        return max(
            (contender for contender in self.job.draws if contender.learner == learner), key=self.job.draws.__getitem__
        )

    def series(self, contender: LearnerAtShot, statistic: int = ERROR) -> Series:
        episodes = self.scores.episodes[contender][:, statistic].astype(np.float64)
        replicates = np.array([means[contender][statistic] for means in self._replicates])
        # Replicates have fewer images and a softened loss, so only their spread carries over.
        return Series(episodes, replicates - _mean(replicates) + _mean(episodes))

    def floor(self, learner: str) -> Series:
        return self.series(self.most_measured(learner), FLOOR)

    def has_floor(self, shot: int) -> bool:
        return self.plan.floor_shots.max() > shot and self.floor_shots >= LEAST_FLOOR_SHOTS

    def score(self, contender: LearnerAtShot) -> Score:
        error, plan = self.series(contender), self.plan
        rates = self.jackknife.rate(error.complement()), self.jackknife.rate(error)
        return Score(self.encoder, contender.learner, plan.way, contender.shot, plan.episodes, *rates)

    def decomposition(self, contender: LearnerAtShot) -> Decomposition:
        known = Decomposition(**vars(self.score(contender)), floor_shots=self.floor_shots)
        if not self.has_floor(contender.shot):
            return known
        error, floor, discrepancy, lost = (self.series(contender, cell) for cell in (ERROR, FLOOR, DISCREPANCY, LOST))
        return replace(
            known,
            floor=self.jackknife.rate(floor),
            discrepancy=self.jackknife.rate(discrepancy),
            recoverable=self.jackknife.difference(error - floor),
            lost=self.jackknife.rate(lost),
            lucky=self.jackknife.rate(lost - (error - floor)),
        )


def _mean(rates: Array) -> Array:
    """Over the episodes that were measured; NaN if a deletion left none."""
    counts = (~np.isnan(rates)).sum(axis=0)
    return np.where(counts > 0, np.nansum(rates, axis=0, dtype=np.float64) / np.maximum(counts, 1), np.nan)


@dataclass(frozen=True)
class Difference:
    """`encoder` minus `baseline`, episode by episode. The accuracy gained is minus (floor + recoverable)."""

    encoder: str
    baseline: str
    learner: str
    shot: int
    accuracy: Estimate
    floor: Estimate | None
    recoverable: Estimate | None
    discrepancy: Estimate | None
    winner: str | None


def paired_difference(one: Measurement, baseline: Measurement, contender: LearnerAtShot) -> Difference:
    error, floor, discrepancy = (
        one.series(contender, cell) - baseline.series(contender, cell) for cell in (ERROR, FLOOR, DISCREPANCY)
    )
    accuracy = one.jackknife.difference(baseline.series(contender) - one.series(contender))
    parts = [
        one.jackknife.difference(part) if one.has_floor(contender.shot) else None
        for part in (floor, error - floor, discrepancy)
    ]
    winner = (one if accuracy.mean > 0 else baseline).encoder if accuracy.excludes_zero else None
    return Difference(
        one.encoder, baseline.encoder, contender.learner, contender.shot, accuracy, parts[0], parts[1], parts[2], winner
    )
