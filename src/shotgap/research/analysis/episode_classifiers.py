"""h and h* for a plan's episodes, fitted many episodes at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.hardware import affordable
from shotgap.data.dataset import Array
from shotgap.learners.base import Learner, Linear, Support, join, unit_length
from shotgap.learners.transductive import Refiner
from shotgap.research.episodes.sampler import Episodes, Sampler

# Floats of support in one call of a learner. From 32 MB on, glibc would fetch fresh pages for each call.
_FIT_CELLS = 7_000_000
_FULL_DATA_CELLS = 4_000_000  # an h* reads its rows at every step, so they should stay in the CPU's cache
_GPU_FACTOR = 64
_BYTES_PER_CELL = 32  # a learner holds several arrays as large as its support


@dataclass(frozen=True)
class LearnerAtShot:
    """A contender: one learner at one number of shots."""

    learner: str
    shot: int


class EpisodeClassifiers:
    def __init__(
        self,
        features: Tensor,
        sampler: Sampler,
        learners: Mapping[str, Learner],
        refine: Refiner | None = None,
        deleted: Array | None = None,
    ) -> None:
        """`features` are scaled as the learners expect. No classifier sees a `deleted` row."""
        self.features, self.sampler, self.plan = features, sampler, sampler.plan
        self.learners, self.refine = learners, refine
        self._most_gpu_cells = affordable(_FIT_CELLS * _GPU_FACTOR, _BYTES_PER_CELL, features.device)
        # Indexed by row. NO_ROW is -1, and so finds the entry at the end.
        self.is_absent = np.append(np.zeros(len(features), dtype=bool) if deleted is None else deleted, True)
        # Episodes come in order of task, so only each learner's latest h* can be needed again.
        self._latest_full_data: dict[str, tuple[int, Linear]] = {}

    def few_shot(self, contender: LearnerAtShot, episodes: Episodes) -> Linear:
        """h for each episode."""
        rows, labels = _shots(episodes, contender.shot)
        learner = self.learners[contender.learner]
        if self.refine is None:
            return self._fit(learner, rows, labels, episodes.way)
        unlabelled = _unlabelled(episodes)
        refined = []
        for run in self.runs(*unlabelled.shape):
            present = self.on_device(~self.is_absent[unlabelled[run]])
            support = self._support(rows[run], labels[run], episodes.way)
            refined.append(self.refine(learner, support, self.gather(unlabelled[run]), present))
        return join(refined)

    def centred_logits(self, contender: LearnerAtShot, episodes: Episodes) -> Tensor:
        """h's answers, with the mean of each episode's shots subtracted from its features before unit length.

        That is no linear map of the features, so it gives logits: (episodes, predicted class, true class, queries).
        """
        (rows, labels), unlabelled = _shots(episodes, contender.shot), _unlabelled(episodes)
        learner, logits = self.learners[contender.learner], []
        for run in self.runs(len(rows), rows.shape[1] + unlabelled.shape[1]):
            support = self._support(rows[run], labels[run], episodes.way)
            shares = support.weights / support.weights.sum(dim=1, keepdim=True).clamp(min=1e-12)
            centre = shares[:, None] @ support.features  # (episodes, 1, width)
            support = replace(support, features=unit_length(support.features - centre))
            batch = unit_length(self.gather(unlabelled[run]) - centre)
            if self.refine is None:
                classifier = learner(support)
            else:
                classifier = self.refine(learner, support, batch, self.on_device(~self.is_absent[unlabelled[run]]))
            logits.append(classifier.logits(batch[:, : episodes.queries[0].size]).mT)
        return torch.cat(logits).reshape(len(rows), episodes.way, episodes.way, -1)

    def full_data(self, learner: str, tasks: Array) -> Linear:
        """h* for each episode, from its task's number."""
        distinct, place_of_episode = np.unique(tasks, return_inverse=True)
        fitted, unfitted = [], distinct
        latest = self._latest_full_data.get(learner)
        if latest is not None and latest[0] == distinct[0]:
            fitted, unfitted = [latest[1]], distinct[1:]
        most_rows = self.plan.way * np.bincount(self.plan.targets).max()
        for run in self.runs(len(unfitted), most_rows, _FULL_DATA_CELLS):
            rows, labels = self.sampler.full_data_rows(unfitted[run])
            fitted.append(self._fit(self.learners[learner], rows, labels, self.plan.way))
        by_task = join(fitted)
        self._latest_full_data[learner] = distinct[-1], by_task[-1:]
        return by_task[self.on_device(place_of_episode)]

    def runs(self, episodes: int, rows_each: int, cells: int | None = None) -> list[slice]:
        """Cut the episodes into runs of about one length, whose features fit in `cells` floats."""
        cells = cells or _FIT_CELLS
        if self.features.device.type != "cpu":
            cells = min(cells * _GPU_FACTOR, self._most_gpu_cells)
        count = -(-episodes // max(1, cells // (rows_each * self.features.shape[1])))
        return [slice(episodes * run // count, episodes * (run + 1) // count) for run in range(count)]

    def gather(self, rows: Array) -> Tensor:
        """The features of the rows. Padding gets those of row 0."""
        return torch.nn.functional.embedding(self.on_device(np.maximum(rows, 0)), self.features)

    def on_device(self, array: Array) -> Tensor:
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(self.features.device)

    def _fit(self, learner: Learner, rows: Array, labels: Array, way: int) -> Linear:
        return join([learner(self._support(rows[run], labels[run], way)) for run in self.runs(*rows.shape)])

    def _support(self, rows: Array, labels: Array, way: int) -> Support:
        present = ~self.is_absent[rows]
        if not present.all():  # move the padding to the end, and cut off what no episode needs
            order = np.argsort(~present, axis=1, kind="stable")[:, : max(1, present.sum(axis=1).max())]
            rows, labels, present = (np.take_along_axis(array, order, axis=1) for array in (rows, labels, present))
        folds = None if self.plan.group_ids is None else self.on_device(self.plan.folds[rows])
        return Support.balanced(self.gather(rows), self.on_device(labels), way, self.on_device(present), folds)


def _shots(episodes: Episodes, shot: int) -> tuple[Array, Array]:
    """Their rows and their labels: (episodes, way * shot)."""
    shots = episodes.support[..., :shot]
    rows = shots.reshape(len(shots), -1)
    return rows, np.broadcast_to(np.arange(episodes.way).repeat(shots.shape[2]), rows.shape)


def _unlabelled(episodes: Episodes) -> Array:
    """The queries, and then the distractors: (episodes, rows)."""
    return np.hstack([episodes.queries.reshape(len(episodes.queries), -1), episodes.distractors])
