"""Multi-label learning by binary relevance: each label is a task of two classes, on the same features and folds."""

from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import Self

import numpy as np
import torch

from shotgap._utils.messages import progress, silenced
from shotgap.data.dataset import Array, Dataset
from shotgap.data.leakage import Leakage
from shotgap.data.multi_label import by_rarest_label, with_or_without
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureSet
from shotgap.learners.base import Linear
from shotgap.learners.calibration import platt_scaling
from shotgap.metrics.folds import cross_fit_folds, most_shots
from shotgap.metrics.multi_label import MultiLabelScores, best_f1, multi_label_scores
from shotgap.model.head import Head
from shotgap.pipeline.candidates import Filter, any_candidate
from shotgap.pipeline.cross_validation import CrossValidation, FeatureSpaces
from shotgap.pipeline.search_space import SearchSpace
from shotgap.pipeline.zero_shot import useful_zero_shot

_UNTESTED_THRESHOLD = 0.5


@dataclass(frozen=True, eq=False)
class BinaryRelevance:
    data: Dataset
    features: FeatureSet
    space: SearchSpace
    seed: int
    scorable: Array
    leaks: Leakage
    by_label: dict[str, CrossValidation]

    @classmethod
    def of(
        cls, data: Dataset, features: FeatureSet, space: SearchSpace, seed: int, scorable: Array, leaks: Leakage
    ) -> Self:
        folds, spaces = cross_fit_folds(by_rarest_label(data).targets, data.group_ids, seed), FeatureSpaces()
        by_label = {}
        with progress("Labels", len(data.label_names)) as advance:
            for name in data.label_names:
                own = with_or_without(data, name)
                with silenced():
                    zero_shot = useful_zero_shot(own, features, space)
                by_label[name] = CrossValidation(own, features, space, seed, scorable, leaks, zero_shot, folds, spaces)
                _ = by_label[name].held_out_logits  # the longer part of the work
                advance(1)
        return cls(data, features, space, seed, scorable, leaks, by_label)

    @property
    def is_calibrated(self) -> bool:
        return all(cv.is_calibrated for cv in self.by_label.values())

    @cached_property
    def scored(self) -> Array:
        """The images whose rarest label has another fold."""
        targets, folds = by_rarest_label(self.data).targets, next(iter(self.by_label.values())).folds
        return np.asarray((most_shots(targets, folds) > 0)[targets] & self.scorable)

    @property
    def main_learner(self) -> str:
        return mode(cv.main_learner for cv in self.by_label.values())

    @cached_property
    def held_out_logits(self) -> Array:
        """(images, labels): the calibrated log-odds, with NaN where an image was not scored."""
        logits = np.full((len(self.data), len(self.by_label)), np.nan, np.float32)
        for place, (name, cv) in enumerate(self.by_label.items()):
            if len(cv.scored_data.classes) > 1:
                slope, intercept = _calibration(cv, name, any_candidate)
                logits[cv.scored, place] = slope * _margins(cv, name, any_candidate) + intercept
        return logits

    @cached_property
    def thresholds(self) -> list[float]:
        """Half the best F1, at which calibrated probabilities reach it (Lipton et al., 2014).

        That is steadier than the place of the best F1 itself, which one image can move.
        """
        return [
            best_f1(cv.scored_data.labels == name, own[cv.scored]) / 2 if cv.is_calibrated else _UNTESTED_THRESHOLD
            for (name, cv), own in zip(self.by_label.items(), self.held_out_logits.T, strict=True)
        ]

    @cached_property
    def scores(self) -> MultiLabelScores:
        probabilities = torch.from_numpy(self.held_out_logits).sigmoid().numpy()
        return multi_label_scores(self.data, self.data.label_names, probabilities, self.thresholds)

    def refit(self, is_allowed: Filter) -> Head:
        """A row of log-odds for each label."""
        rows = [_log_odds(cv, name, is_allowed) for name, cv in self.by_label.items()]
        width = max(len(weight) for weight, _ in rows)  # the first encoder's output comes first among the features
        weight = torch.stack([torch.nn.functional.pad(weight, (0, width - len(weight))) for weight, _ in rows])
        keys = (OUTPUT_KEY,) if width == self.features.output.shape[1] else self.features.keys
        return Head(keys, Linear(weight[None], torch.stack([bias for _, bias in rows])[None]))


def _signs(cv: CrossValidation, name: str) -> torch.Tensor:
    return torch.tensor([1.0 if one == name else -1.0 for one in cv.data.classes])


def _margins(cv: CrossValidation, name: str, is_allowed: Filter) -> Array:
    return (cv.calibrated_logits(is_allowed) @ _signs(cv, name)).numpy()


def _calibration(cv: CrossValidation, name: str, is_allowed: Filter) -> tuple[float, float]:
    """The two classes weighed the same in the fit. This puts back how rare the label is.

    With too few images to hold out, it goes by those that were learned from, so that a lone one claims only its like.
    """
    if not cv.is_calibrated:
        margins = cv.refit(is_allowed).logits(cv.features.to(torch.device("cpu"))) @ _signs(cv, name)
        return platt_scaling(margins.numpy(), cv.data.labels == name)
    return platt_scaling(_margins(cv, name, is_allowed), cv.scored_data.labels == name)


def _log_odds(cv: CrossValidation, name: str, is_allowed: Filter) -> tuple[torch.Tensor, torch.Tensor]:
    linear, signs, (slope, intercept) = (
        cv.refit(is_allowed).linear,
        _signs(cv, name),
        _calibration(cv, name, is_allowed),
    )
    return slope * signs @ linear.weight[0], slope * signs @ linear.bias[0] + intercept
