"""Run a plan's episodes, and sort every query into a cell of the exact decomposition."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array
from shotgap.learners.base import Learner, Linear
from shotgap.learners.transductive import Refiner
from shotgap.research.analysis.cells import Mistakes, decompose
from shotgap.research.analysis.episode_classifiers import EpisodeClassifiers, LearnerAtShot
from shotgap.research.episodes.plan import Plan
from shotgap.research.episodes.sampler import Episodes, Sampler
from shotgap.research.episodes.shuffle import NO_ROW

_SCORE_CELLS = 1 << 21  # floats of queries at a time: they are gathered and used while still in the CPU's cache
_FEW_ROWS = 5  # of weights. Up to so many, MKL is quicker with the queries on the left.

# What is done to the features before a learner sees them. Centring on the shots ends in unit length too.
Scaling = Literal["unit length", "none", "centred on shots"]


@dataclass(frozen=True)
class Job:
    learners: Mapping[str, Learner]
    draws: Mapping[LearnerAtShot, int]  # how many of each task's draws each is measured on
    with_floor: bool = False
    refine: Refiner | None = None
    scaling: Scaling = "unit length"  # h* needs this one

    @property
    def floor_learners(self) -> list[str]:
        """Those whose h* is needed."""
        return list(dict.fromkeys(contender.learner for contender in self.draws)) if self.with_floor else []

    def contenders_by_draws(self) -> dict[int, list[LearnerAtShot]]:
        """The most widely measured first."""
        counts = sorted(set(self.draws.values()), reverse=True)
        return {count: [contender for contender, own in self.draws.items() if own == count] for count in counts}


@dataclass(frozen=True)
class Scores:
    episodes: dict[LearnerAtShot, Array]  # (episodes, statistic), each averaged over classes; NaN where not measured
    classes: dict[LearnerAtShot, Array]  # (classes, statistic)


@torch.no_grad()
def run_episodes(
    features: Tensor,
    sampler: Sampler,
    job: Job,
    deleted: Array | None = None,
    advance: Callable[[int], None] = lambda _: None,
) -> Scores:
    """Score every contender. With `deleted` rows, each episode is the same but for those: a jackknife replicate."""
    plan = sampler.plan
    classifiers = EpisodeClassifiers(features, sampler, job.learners, job.refine, deleted)
    judge = Mistakes.exact if deleted is None else Mistakes.softened
    tallies = {contender: _Tally(plan, statistics=4 if job.with_floor else 1) for contender in job.draws}
    shots = max(contender.shot for contender in job.draws)
    spare_shots = 0 if deleted is None else int(np.bincount(plan.targets, deleted).max())
    for block in sampler.blocks(shots + spare_shots):
        if deleted is not None:
            block = _without_absent(block, classifiers.is_absent)
        if plan.shot_range:
            block = block.without_spares()
        for run in classifiers.runs(len(block.numbers), plan.way * min(shots, 5)):
            for contender, episodes, rates in _class_rates(block[run], classifiers, job, judge):
                tallies[contender].add(episodes, rates, sampler)
            advance(len(block.numbers[run]))
    return Scores(
        episodes={contender: tally.by_episode for contender, tally in tallies.items()},
        classes={contender: tally.by_class() for contender, tally in tallies.items()},
    )


class _Tally:
    """One contender's rates so far."""

    def __init__(self, plan: Plan, statistics: int) -> None:
        self.by_episode = np.full((plan.episodes, statistics), np.nan, np.float32)
        self._class_sums = np.zeros((plan.class_count, statistics))
        self._class_counts = np.zeros(plan.class_count)

    def add(self, episodes: Episodes, rates: Array, sampler: Sampler) -> None:
        classes = sampler.classes[episodes.tasks, : episodes.way]  # (episodes, way)
        has_queries = (episodes.queries != NO_ROW).any(axis=2)
        weights = np.where(has_queries, sampler.class_weights[classes], 0)
        with np.errstate(invalid="ignore"):  # an episode may have lost all its queries
            shares = weights / weights.sum(axis=1, keepdims=True)
        self.by_episode[episodes.numbers] = np.einsum("ens,en->es", rates, shares)
        np.add.at(self._class_sums, classes, rates)
        self._class_counts += np.bincount(classes[has_queries], minlength=len(self._class_counts))

    def by_class(self) -> Array:
        with np.errstate(invalid="ignore"):  # no episode may have drawn the class
            return self._class_sums / self._class_counts[:, None]


def _without_absent(block: Episodes, is_absent: Array) -> Episodes:
    """The spare shots move up. A class that has no shot left is asked nothing."""
    order = np.argsort(is_absent[block.support], axis=2, kind="stable")
    support = np.take_along_axis(np.where(is_absent[block.support], NO_ROW, block.support), order, axis=2)
    unanswerable = is_absent[block.queries] | (support[..., :1] == NO_ROW)
    return replace(block, support=support, queries=np.where(unanswerable, NO_ROW, block.queries))


def _class_rates(
    episodes: Episodes, classifiers: EpisodeClassifiers, job: Job, judge: Callable[[Tensor], Mistakes]
) -> Iterator[tuple[LearnerAtShot, Episodes, Array]]:
    """Each contender, the episodes that it is measured on, and their rates: (episodes, way, statistic).

    The episodes narrow from round to round. h* is scored in the first, so that it shares that gathering of queries.
    """
    floors: dict[str, Mistakes] = {}
    for draws, contenders in job.contenders_by_draws().items():
        is_measured = episodes.numbers % classifiers.plan.draws < draws
        if not is_measured.any():
            return
        episodes = episodes[is_measured]
        floors = {learner: mistakes[is_measured] for learner, mistakes in floors.items()}
        unscored = [learner for learner in job.floor_learners if learner not in floors]

        if job.scaling == "centred on shots":
            mistakes = [judge(classifiers.centred_logits(contender, episodes)) for contender in contenders]
        else:
            few_shot = [classifiers.few_shot(contender, episodes) for contender in contenders]
            full_data = [classifiers.full_data(learner, episodes.tasks) for learner in unscored]
            mistakes = [judge(logits) for logits in _logits(few_shot + full_data, episodes.queries, classifiers)]
        floors |= zip(unscored, mistakes[len(contenders) :], strict=True)
        for contender, own in zip(contenders, mistakes[: len(contenders)], strict=True):
            yield contender, episodes, decompose(own, floors.get(contender.learner), episodes.queries != NO_ROW)


def _logits(fitted: list[Linear], queries: Array, classifiers: EpisodeClassifiers) -> Tensor:
    """(classifiers, episodes, predicted class, true class, queries)"""
    episodes, way = queries.shape[:2]
    rows = classifiers.on_device(np.maximum(queries, 0).reshape(episodes, -1))
    # One product for all the classifiers is far quicker than one for each.
    weights = torch.cat([classifier.weight for classifier in fitted], dim=1) if fitted[1:] else fitted[0].weight
    is_thin, sizes = weights.shape[1] <= _FEW_ROWS, (weights.shape[1], rows.shape[1])
    products = weights.new_empty(episodes, *(sizes[::-1] if is_thin else sizes))
    for run in classifiers.runs(episodes, rows.shape[1], _SCORE_CELLS):
        asked = torch.nn.functional.embedding(rows[run], classifiers.features)
        left, right = (asked, weights[run]) if is_thin else (weights[run], asked)
        torch.bmm(left, right.mT, out=products[run])
    logits = products.mT.contiguous() if is_thin else products
    logits += torch.cat([classifier.bias for classifier in fitted], dim=1)[..., None]
    return logits.view(episodes, len(fitted), way, way, -1).transpose(0, 1)
