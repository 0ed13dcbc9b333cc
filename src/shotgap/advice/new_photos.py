"""Unlabelled photos from where the model will run, and what it makes of them."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import torch

from shotgap._utils.messages import count, option
from shotgap.advice.actions import Action
from shotgap.advice.active_learning import most_informative
from shotgap.advice.experience import Experience
from shotgap.advice.kernels import Kernels, leave_one_out, weights_for_new
from shotgap.advice.new_kinds import Cluster, clusters_of
from shotgap.data.dataset import Array, Dataset, rows_by
from shotgap.data.photo_facts import KnownFacts, PhotoFacts, photo_facts
from shotgap.encoders.feature_set import FeatureSet, stacked
from shotgap.inference.pictures import Picture
from shotgap.metrics.intervals import Estimate
from shotgap.model.model import Model
from shotgap.pipeline.cross_validation import CrossValidation

LEAST_NEW = 10  # photos, for anything to be said of them

_RIDGE = 0.1
_LEAST_PAIRS = 0.2  # of all, that are of two classes. With fewer, the shift may have sent every photo to one.
_MOST_FOR_FACTS = 40


def request_for_new_photos() -> str:
    return f"give {LEAST_NEW} or more unlabelled photos from where it will run as {option('new')}"


class NewPhotos:
    """The model must be calibrated."""

    def __init__(
        self, data: Dataset, features: FeatureSet, cv: CrossValidation, model: Model, facts: KnownFacts | None = None
    ) -> None:
        self.data, self.features, self._model = data, features, model
        self._labelled = cv.features.to(torch.device("cpu"))
        self._region, self._known_facts = cv.space.region, facts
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
        return None if self.data.images is None else photo_facts(self.data, spaced, self._region, self._known_facts)

    def strange_clusters(self, experience: Experience) -> list[tuple[Array, float]]:
        """The rows of each, and the log-odds that it is a kind with no class; the likeliest first."""
        weights = experience.new_kind_weights
        judged = [(one.rows, sum(weights[name] * one.signs[name] for name in weights)) for one in self._clusters]
        return sorted(judged, key=lambda pair: -pair[1])

    @cached_property
    def _clusters(self) -> list[Cluster]:
        return clusters_of(self.kernels)

    def ridge_scores(self, kernel: Array) -> tuple[Array, Array]:
        """For the labelled photos, each while it is left out; and for the new ones."""
        labelled, one_hot = len(self.kernels.rows), np.eye(self.kernels.classes)[self.kernels.targets]
        held_out = leave_one_out(kernel[:labelled, :labelled], _RIDGE) @ one_hot
        return held_out, weights_for_new(kernel, labelled, _RIDGE) @ one_hot

    @cached_property
    def common_departure(self) -> float:
        """The mean cosine between two new photos' departures from the middle of their predicted classes.

        Each is measured from another half of the labelled photos, or the luck of those would be common to all.
        """
        kernel, targets = self.kernels.every, self.kernels.targets
        departures = []
        for half in (0, 1):
            means = np.zeros((self.kernels.classes, len(targets)))
            for target, rows in enumerate(rows_by(targets)):
                own = rows[half::2] if len(rows) > 1 else rows
                means[target, own] = 1 / len(own)
            weights = np.hstack([-means[self.predicted], np.eye(len(self))])
            lengths = np.sqrt(((weights @ kernel) * weights).sum(axis=1).clip(min=1e-12))
            departures.append(weights / lengths[:, None])
        cosines = departures[0] @ kernel @ departures[1].T
        # Photos of one unknown kind depart alike too, but are mostly taken for one class.
        pairs = self.predicted[:, None] != self.predicted
        pairs = pairs if pairs.mean() >= _LEAST_PAIRS else ~np.eye(len(self), dtype=bool)
        return float(cosines[pairs].mean()) - 0.5 / len(self)  # less the luck of a few photos

    @cached_property
    def signs_of_error(self) -> dict[str, float]:
        labelled, classes = len(self.kernels.rows), self.kernels.classes
        among = self.kernels.balanced[labelled:, labelled:]
        among = among - among.mean(axis=0) - among.mean(axis=1, keepdims=True) + among.mean()
        from_others = leave_one_out(among / max(among.diagonal().mean(), 1e-9), 3 * _RIDGE)
        by_neighbours = (from_others @ np.eye(classes)[self.predicted]).argmax(axis=1)
        held_out, new = (scores.max(axis=1).mean() - 1 / classes for scores in self.ridge_scores(self.kernels.last))
        shares = np.bincount(self.predicted, minlength=classes) / len(self)
        strangeness = max(self.is_flagged.mean(), min(1.0, 2 * self.common_departure))
        return {
            "strangeness": float(strangeness),
            "doubt": float(1 - self.confidences.mean()),
            "unlike their neighbours' answers": float((by_neighbours != self.predicted).mean()),
            "crowding into few classes": float(strangeness * np.abs(shares - 1 / classes).sum() / 2),
            "weaker scores": float(np.clip(1 - new / max(held_out, 1e-9), -1, 1)),
        }

    def accuracy(self, experience: Experience, unknown: float = 0.0) -> Estimate:
        """The share of right answers, where the share `unknown` has no class."""
        return estimated_accuracy(self.signs_of_error | {"unknown": unknown}, len(self), experience)

    def most_typical(self, most: int) -> Array:
        """Rows to label: those that cover the new photos best."""
        return most_informative(self.features, len(self), min(most, len(self)), None)

    def least_covered(self, most: int, among: Array) -> Array:
        """Rows to label: those that add most to the labelled photos."""
        features = stacked([self.features.select(among), self._labelled.select(self.kernels.rows)])
        places = most_informative(features, len(among), min(most, len(among)), self._model.logits(features))
        return np.asarray(among[places])

    def to_label(self, picks: Array, which: str, gain: Estimate) -> Action:
        """`which` ends "Label 5 of ..."."""
        title, cost = f"Label {len(picks)} of {which}", f"{count(len(picks), 'photo')} to label"
        return Action("labels", title, gain, False, cost, len(picks), to_label=self.data.paths[picks].tolist())

    def pictures(self, rows: Iterable[int]) -> list[Picture]:
        return [Picture.of(self.data, int(row), f"new, taken for {self.guess(row)}") for row in rows]

    def guess(self, row: int) -> str:
        return self._model.classes[int(self.predicted[row])]


def estimated_accuracy(signs: Mapping[str, float], photos: int, experience: Experience) -> Estimate:
    error = float(np.clip(sum(weight * signs[name] for name, weight in experience.new_error_weights.items()), 0, 1))
    scale, spread = new_error_scale(error, signs["strangeness"], photos), experience.new_error
    return Estimate(
        1 - error, max(0.0, 1 - error - spread.over * scale), min(1.0, 1 - error + spread.under * scale), "data sets"
    )


def new_error_scale(error: float, strangeness: float, photos: int) -> float:
    """Of the estimate's miss. It grows with the error, the luck of few photos, and how strange they are."""
    return float(np.sqrt((error + 0.05) * (0.01 + 1 / photos) + (0.1 * strangeness) ** 2))
