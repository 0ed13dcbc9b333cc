"""Unlabelled photos from where the model will run, and what it makes of them."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import torch

from shotgap.advice.active_learning import most_informative
from shotgap.advice.experience import Experience
from shotgap.advice.kernels import Kernels, leave_one_out, weights_for_new
from shotgap.advice.new_kinds import Cluster, clusters_of
from shotgap.data.dataset import Array, Dataset
from shotgap.data.photo_facts import PhotoFacts, photo_facts
from shotgap.encoders.feature_set import FeatureSet, stacked
from shotgap.inference.pictures import Picture
from shotgap.metrics.intervals import Estimate
from shotgap.model.model import Model
from shotgap.pipeline.cross_validation import CrossValidation

_RIDGE = 0.1
_MOST_FOR_FACTS = 100


class NewPhotos:
    """The model must be calibrated."""

    def __init__(self, data: Dataset, features: FeatureSet, cv: CrossValidation, model: Model) -> None:
        self.data, self.features, self._model = data, features, model
        self._labelled = cv.features.to(torch.device("cpu"))
        self.kernels = Kernels(cv.data, self._labelled, features, cv.seed)
        confidences, predicted = model.logits(features).softmax(dim=1).max(dim=1)
        self.confidences, self.predicted = confidences.numpy(), predicted.numpy()
        threshold, distances = model.detector.threshold(features.keys), model.detector.distances(features).numpy()
        assert threshold.held_out is not None
        self.is_flagged = distances > threshold.default_distance
        # The share of the labelled photos that lay nearer to a class, while they were held out.
        self.unfamiliarity = (np.searchsorted(threshold.held_out, distances) + 0.5) / (len(threshold.held_out) + 1)

    def __len__(self) -> int:
        return len(self.data)

    @cached_property
    def facts(self) -> PhotoFacts | None:
        spaced = np.linspace(0, len(self) - 1, min(len(self), _MOST_FOR_FACTS)).astype(np.int64)
        return None if self.data.images is None else photo_facts(self.data, spaced)

    @cached_property
    def clusters(self) -> list[Cluster]:
        return clusters_of(self.kernels)

    def ridge_scores(self, kernel: Array) -> tuple[Array, Array]:
        """For the labelled photos, each while it is left out; and for the new ones."""
        labelled, one_hot = len(self.kernels.rows), np.eye(self.kernels.classes)[self.kernels.targets]
        held_out = leave_one_out(kernel[:labelled, :labelled], _RIDGE) @ one_hot
        return held_out, weights_for_new(kernel, labelled, _RIDGE) @ one_hot

    @cached_property
    def signs_of_error(self) -> dict[str, float]:
        labelled, classes = len(self.kernels.rows), self.kernels.classes
        among = self.kernels.balanced[labelled:, labelled:]
        among = among - among.mean(axis=0) - among.mean(axis=1, keepdims=True) + among.mean()
        from_others = leave_one_out(among / max(among.diagonal().mean(), 1e-9), 3 * _RIDGE)
        by_neighbours = (from_others @ np.eye(classes)[self.predicted]).argmax(axis=1)
        held_out, new = (scores.max(axis=1).mean() - 1 / classes for scores in self.ridge_scores(self.kernels.last))
        shares = np.bincount(self.predicted, minlength=classes) / len(self)
        return {
            "flagged": float(self.is_flagged.mean()),
            "doubt": float(1 - self.confidences.mean()),
            "unlike their neighbours' answers": float((by_neighbours != self.predicted).mean()),
            "crowding into few classes": float(self.is_flagged.mean() * np.abs(shares - 1 / classes).sum() / 2),
            "weaker scores": float(np.clip(1 - new / max(held_out, 1e-9), -1, 1)),
        }

    def accuracy(self, experience: Experience, unknown: float = 0.0) -> Estimate:
        """The share of right answers, where the share `unknown` has no class."""
        return estimated_accuracy(self.signs_of_error | {"unknown": unknown}, len(self), experience)

    def most_typical(self, count: int) -> Array:
        """Rows to label: those that cover the new photos best."""
        return most_informative(self.features, len(self), min(count, len(self)), None)

    def least_covered(self, count: int, among: Array) -> Array:
        """Rows to label: those that add most to the labelled photos."""
        features = stacked([self.features.select(among), self._labelled.select(self.kernels.rows)])
        places = most_informative(features, len(among), min(count, len(among)), self._model.logits(features))
        return np.asarray(among[places])

    def pictures(self, rows: Iterable[int]) -> list[Picture]:
        return [Picture.of(self.data, int(row), f"new, taken for {self.guess(row)}") for row in rows]

    def guess(self, row: int) -> str:
        return self._model.classes[int(self.predicted[row])]


def estimated_accuracy(signs: Mapping[str, float], photos: int, experience: Experience) -> Estimate:
    error = float(np.clip(sum(weight * signs[name] for name, weight in experience.new_error_weights.items()), 0, 1))
    scale, spread = new_error_scale(error, signs["flagged"], photos), experience.new_error
    return Estimate(
        1 - error, max(0.0, 1 - error - spread.over * scale), min(1.0, 1 - error + spread.under * scale), "data sets"
    )


def new_error_scale(error: float, flagged: float, photos: int) -> float:
    """Of the estimate's miss. It grows with the error, the luck of few photos, and the share that is unfamiliar."""
    return float(np.sqrt((error + 0.05) * (0.01 + 1 / photos) + (0.1 * flagged) ** 2))
