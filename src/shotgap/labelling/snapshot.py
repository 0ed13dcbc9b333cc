"""The labels and the features at one moment. Batches and the review are functions of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from shotgap.data.dataset import UNLABELLED, Array, Dataset
from shotgap.data.leakage import Leakage
from shotgap.data.multi_label import with_only
from shotgap.encoders.feature_set import FeatureSet
from shotgap.labelling.book import NOT_CLASSES, SKIPPED
from shotgap.pipeline.binary_relevance import BinaryRelevance
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.search_space import SearchSpace


@dataclass(frozen=True, eq=False)
class Snapshot:
    data: Dataset  # every photo, with its label as of now
    features: FeatureSet  # only the rows that are ready mean anything
    is_ready: Array
    drawn: Array  # the pool's readable photos, in a fixed random order
    is_brought: Array  # whether the photo came with a label
    seed: int
    space: SearchSpace = field(default_factory=SearchSpace)

    @cached_property
    def is_labelled(self) -> Array:
        """A photo with none of the labels teaches a multi-label model too."""
        return ~np.isin(self.data.labels, (UNLABELLED, SKIPPED) if self.data.is_multi_label else NOT_CLASSES)

    @cached_property
    def learned(self) -> Array:
        """The photos that a model can learn from."""
        return np.flatnonzero(self.is_ready & self.is_labelled)

    @cached_property
    def answered(self) -> Array:
        """Those, and the ones that the user skipped or put in no class."""
        return np.flatnonzero(self.is_ready & (self.data.labels != UNLABELLED))

    @cached_property
    def waiting(self) -> Array:
        """The photos to offer, in the order of the draw."""
        return np.asarray(self.drawn[self.is_ready[self.drawn] & (self.data.labels[self.drawn] == UNLABELLED)])

    @cached_property
    def is_sampled(self) -> Array:
        """For each learned photo, whether it lies in the start of the draw, before the first one without an answer.

        That is a fair sample of the whole pool. A photo that was chosen earlier joins it when its turn comes: a draw
        from the rest would lack the hard ones.
        """
        return np.isin(self.learned, self.drawn[np.cumsum(self.data.labels[self.drawn] == UNLABELLED) == 0])

    def missing_for(self, size: int) -> int:
        """The answers that the sample lacks for that size, or for all that the pool has."""
        is_open = self.data.labels == UNLABELLED
        return int(is_open[self.drawn[(is_open | self.is_labelled)[self.drawn]][:size]].sum())

    def cross_validation(self, photos: Array, learner: str = "auto") -> CrossValidation | BinaryRelevance | None:
        """As `fit` would run it on those labelled photos, without augmentation. None until they differ in a label."""
        data, space = self.data.select(photos), replace(self.space, learner=learner)
        if len(data.classes) < 2:
            return None
        features = self.features.select(photos).to(torch.float32)
        if not data.is_multi_label:
            return CrossValidation(data, features, space, self.seed)
        data = with_only(data, [name for name, size in data.label_sizes().items() if size < len(data)])
        return BinaryRelevance.of(data, features, space, self.seed, np.ones(len(data), dtype=bool), Leakage())
