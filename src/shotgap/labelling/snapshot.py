"""The labels and the features at one moment. Batches, the standing and the checks are functions of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from shotgap.data.dataset import UNLABELLED, Array, Dataset
from shotgap.encoders.feature_set import FeatureSet
from shotgap.labelling.book import NOT_CLASSES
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

    @cached_property
    def learned(self) -> Array:
        """The photos that a model can learn from."""
        return np.flatnonzero(self.is_ready & ~np.isin(self.data.labels, NOT_CLASSES))

    @cached_property
    def answered(self) -> Array:
        """Those, and the ones that the user skipped or put in no class."""
        return np.flatnonzero(self.is_ready & (self.data.labels != UNLABELLED))

    @cached_property
    def waiting(self) -> Array:
        """The photos to offer, in the order of the draw."""
        return np.asarray(self.drawn[self.is_ready[self.drawn] & (self.data.labels[self.drawn] == UNLABELLED)])

    @cached_property
    def sample(self) -> Array:
        """The start of the draw, up to the first photo without an answer: a fair sample of the whole pool.

        A photo that was chosen earlier joins it when its turn comes. A draw from the rest would lack the hard ones.
        """
        return np.asarray(self.drawn[np.cumsum(self.data.labels[self.drawn] == UNLABELLED) == 0])

    def cross_validation(self, photos: Array, learner: str = "auto") -> CrossValidation:
        """As `fit` would run it on those labelled photos, without augmentation."""
        features = self.features.select(photos).to(torch.float32)
        return CrossValidation(self.data.select(photos), features, SearchSpace(learner=learner), self.seed)
