"""Candidates, and fitting any of them on any of the labelled images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array, Dataset, rows_by
from shotgap.encoders.augmentation import Augmentation
from shotgap.learners.base import Learner, Linear, Support
from shotgap.learners.out_of_fold import Fold, out_of_fold_logits, support_of
from shotgap.pipeline.augmentation import AugmentationPlan
from shotgap.pipeline.mixes import Block, Mix, Space

NAMES = "class names"  # the learner that goes by them
SIMPLEST_HEADS = ("rr@0.1", "pn")  # LDA magnifies whatever is steady within a class, such as the light


@dataclass(frozen=True)
class Candidate:
    """A whole way to make a classifier."""

    mix: Mix
    views: tuple[Augmentation, ...]
    learner: str

    @property
    def complexity(self) -> int:
        """0 for a plain head on the last layer, 1 for any other on it, and 2 for one that reads further layers."""
        if not self.mix.is_last_layers:
            return 2
        return int(bool(self.views) or self.learner not in SIMPLEST_HEADS)

    @property
    def mirrors(self) -> bool:
        return any(view.mirrored for view in self.views)

    @property
    def turns(self) -> bool:
        return any(view.turned for view in self.views)

    @property
    def is_names(self) -> bool:
        return self.learner == NAMES


class Workbench:
    def __init__(
        self,
        data: Dataset,
        folds: Array,
        blocks: Sequence[Block],
        augmentation: AugmentationPlan,
        learners: Mapping[str, Learner],
    ) -> None:
        """Each block holds the images, and then each view of the augmented ones."""
        self.data, self.folds, self.blocks, self.learners = data, folds, blocks, learners
        self._labelled = support_of(blocks[0].rows[: len(data)], data, folds)
        self._views, self._augmented = augmentation.views, torch.from_numpy(augmentation.rows).to(self._labelled.labels)
        self._spaces: dict[Mix, Space] = {}

    def out_of_fold_logits(self, candidates: Sequence[Candidate], folds: Array | None = None) -> Tensor:
        """(candidates, images, classes)"""
        answerers = [partial(self._answer, candidate) for candidate in candidates]
        return out_of_fold_logits(answerers, self._labelled, self.folds if folds is None else folds)

    def logits_from_fewer(self, candidates: Sequence[Candidate], shots: int, rng: np.random.Generator) -> Tensor:
        """Like `out_of_fold_logits`, where each fold learns from at most so many images, or groups, of a class."""
        things = np.arange(len(self.data)) if self.data.group_ids is None else self.data.group_ids
        turns = rng.permutation(things.max() + 1)[things]

        def fewer(images: Tensor) -> Tensor:
            rows = images.cpu().numpy()
            by_class = (rows[own] for own in rows_by(self.data.targets[rows]))
            kept = [own[np.isin(turns[own], np.unique(turns[own])[:shots])] for own in by_class]
            return torch.from_numpy(np.concatenate(kept)).to(images)

        answerers = [partial(self._answer, candidate, choose=fewer) for candidate in candidates]
        return out_of_fold_logits(answerers, self._labelled, self.folds)

    def fit(self, candidate: Candidate) -> Linear:
        """On all the labels. It takes its blocks side by side."""
        every_image = torch.arange(len(self.data), device=self._labelled.labels.device)
        space = self._space(candidate)
        return space.on_read_outs(self._fit(candidate, space, every_image))

    def _answer(self, candidate: Candidate, fold: Fold, choose: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        images = fold.fitted_rows[0] if choose is None else choose(fold.fitted_rows[0])
        space = self._space(candidate)
        return self._fit(candidate, space, images).logits(space.rows[fold.held_out_rows])

    def _fit(self, candidate: Candidate, space: Space, images: Tensor) -> Linear:
        """An image brings its own views, so no view of a held-out image is ever fitted on."""
        places = torch.isin(self._augmented, images).nonzero()[:, 0]
        starts = [len(self.data) + self._views.index(view) * len(self._augmented) for view in candidate.views]
        rows = torch.cat([images, *(start + places for start in starts)])
        labels = self._labelled.labels[:, torch.cat([images, self._augmented[places].repeat(len(starts))])]
        return self.learners[candidate.learner](Support.balanced(space.rows[rows][None], labels, self._labelled.way))

    def _space(self, candidate: Candidate) -> Space:
        if candidate.mix not in self._spaces:
            self._spaces[candidate.mix] = Space(self.blocks, candidate.mix, len(self.data))
        return self._spaces[candidate.mix]
