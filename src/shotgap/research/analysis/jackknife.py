"""95% intervals that answer the user's question, by jackknife over classes or over images."""

from dataclasses import dataclass

import numpy as np

from shotgap.data.dataset import Array
from shotgap.metrics.folds import partition
from shotgap.metrics.intervals import Estimate, Z, wilson
from shotgap.research.episodes.sampler import NO_CLASS, Sampler

_DELETIONS = 10
_DELETIONS_WHEN_WIDE = 5  # past 200 ways, where each costs seconds


@dataclass(frozen=True)
class Series:
    """A rate in every episode. Subtracting two gives their paired difference."""

    episodes: Array  # (episodes,)
    without_images: Array  # its mean after each deletion of images; empty under the class jackknife

    def __sub__(self, other: "Series") -> "Series":
        return Series(self.episodes - other.episodes, self.without_images - other.without_images)

    def complement(self) -> "Series":
        return Series(1 - self.episodes, 1 - self.without_images)


class Jackknife:
    def __init__(self, sampler: Sampler) -> None:
        self.sampler, self.plan = sampler, sampler.plan
        plan = self.plan
        self.kind = plan.interval
        self.independent = plan.independent
        self.deletions: list[Array] = []  # the rows that each replicate must be run without
        if self.kind == "images":
            count = min(max(2, round(self.independent)), _DELETIONS if plan.way <= 200 else _DELETIONS_WHEN_WIDE)
            parts = partition(plan.targets, plan.group_ids, count, np.random.default_rng([plan.seed, 5]))
            self.deletions = [parts == part for part in np.unique(parts)]

    def rate(self, series: Series) -> Estimate:
        """An estimate of something between 0 and 1."""
        if self.kind == "queries":
            mean = float(np.nanmean(series.episodes))
            customary = self._episode_ci95(series) if self.plan.episodes > 1 else None
            return Estimate(mean, *wilson(mean, self.independent), self.kind, customary)
        mean, half_width = self._mean_and_half_width(series)
        # With no errors seen, every replicate agrees. The rule of three says how little that proves.
        half_width = max(half_width, 3 / self.independent - min(mean, 1 - mean))
        return Estimate(
            mean, max(0.0, mean - half_width), min(1.0, mean + half_width), self.kind, self._episode_ci95(series)
        )

    def difference(self, series: Series) -> Estimate:
        mean, half_width = self._mean_and_half_width(series)
        return Estimate(mean, mean - half_width, mean + half_width, self.kind, self._episode_ci95(series))

    def replicates(self, series: Series) -> Array:
        """The mean, followed by the mean in each replicate. Any function of these can go to `derived`."""
        mean = np.nanmean(series.episodes)
        others = series.without_images if self.kind == "images" else self._without_each_class(series)[0]
        return np.concatenate([[mean], np.where(np.isnan(others), mean, others)])

    def derived(self, replicates: Array, *, is_rate: bool = False) -> Estimate:
        mean, others = float(replicates[0]), replicates[1:]
        half_width = _quantile(len(others)) * float(np.sqrt((len(others) - 1) * others.var()))
        low, high = mean - half_width, mean + half_width
        return Estimate(mean, max(0.0, low) if is_rate else low, min(1.0, high) if is_rate else high, self.kind)

    def _mean_and_half_width(self, series: Series) -> tuple[float, float]:
        if self.kind == "images":
            estimate = self.derived(self.replicates(series))
            half_width = estimate.high - estimate.mean
            if self.plan.has_unlike_episodes:  # every replicate has the same ones, so none of them shows that luck
                luck = self._episode_ci95(series) / Z * _quantile(self.plan.episodes)
                half_width = float(np.hypot(half_width, luck))
            return estimate.mean, half_width
        # The replicates differ partly because each drops other tasks. That is sampler's noise: count it only once.
        means, counts = self._without_each_class(series)
        tasks, classes = self._task_means(series), len(means)
        spread = tasks.var(ddof=1)
        noise = spread * (1 / np.maximum(counts, 1) - 1 / len(tasks)).sum()
        variance = (classes - 1) / classes * (np.nansum((means - np.nanmean(means)) ** 2) - noise)
        standard_error = np.sqrt(max(variance, 0) + spread / len(tasks))
        return float(np.nanmean(series.episodes)), _quantile(min(classes, len(tasks))) * float(standard_error)

    def _task_means(self, series: Series) -> Array:
        tasks = np.arange(self.plan.episodes) // self.plan.draws
        measured = ~np.isnan(series.episodes)
        counts = np.bincount(tasks[measured], minlength=self.plan.tasks)
        sums = np.bincount(tasks[measured], series.episodes[measured], self.plan.tasks)
        return np.where(counts > 0, sums / np.maximum(counts, 1), np.nanmean(series.episodes))

    def _without_each_class(self, series: Series) -> tuple[Array, Array]:
        """For each class, the mean and the number of the tasks that lack it."""
        tasks, is_filled = self._task_means(series), self.sampler.classes != NO_CLASS
        classes = self.sampler.classes[is_filled]
        counts = len(tasks) - np.bincount(classes, minlength=self.plan.class_count)
        sums = tasks.sum() - np.bincount(classes, np.repeat(tasks, is_filled.sum(axis=1)), self.plan.class_count)
        return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan), counts

    def _episode_ci95(self, series: Series) -> float:
        # Episodes that share a set of classes are not independent, so their task counts as the episode.
        values = series.episodes[~np.isnan(series.episodes)] if self.plan.uses_every_class else self._task_means(series)
        return float(Z * values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0


def _quantile(replicates: int) -> float:
    from scipy.special import stdtrit  # every result holds an Estimate, and few need SciPy

    return float(stdtrit(max(1, replicates - 1), 0.975))
