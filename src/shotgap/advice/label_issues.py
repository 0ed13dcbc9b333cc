"""Likely wrong labels, where held-out answers give evidence that there are any."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shotgap.advice.experience import shipped_experience
from shotgap.data.dataset import Array
from shotgap.learners.calibration import label_margins, temperature_scaled

SIGN = "wrong labels"
LEAST_CHANCE = 0.4  # that a listed label is wrong: a look costs less than a wrong label that stays

_FAR_OUT = 5  # standard deviations
_NOISE_RATES = (0.0, 0.002, 0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3)
_SHARPENINGS = (1.0, 1.15, 1.3, 1.5, 1.75, 2.0, 2.5, 3.0)  # wrong labels make a classifier look less sure than it is


@dataclass(frozen=True)
class LabelIssue:
    path: str
    label: str
    predicted: str
    confidence: float


def find_label_issues(logits: Tensor, labels: Array, classes: list[str], paths: Array) -> list[LabelIssue]:
    """The surest first. `logits` are out of fold, with a column for each of the classes."""
    rows, evidence = suspect_rows(logits, np.searchsorted(np.array(classes), labels))
    return issues_at(rows, logits, labels, classes, paths) if evidence >= shipped_experience().thresholds[SIGN] else []


def issues_at(rows: Array, logits: Tensor, labels: Array, classes: list[str], paths: Array) -> list[LabelIssue]:
    calibrated = temperature_scaled(logits, np.searchsorted(np.array(classes), labels))
    confidences, predicted = calibrated.softmax(dim=1).max(dim=1)
    return [
        LabelIssue(str(paths[row]), str(labels[row]), classes[predicted[row]], float(confidences[row])) for row in rows
    ]


def suspect_rows(logits: Tensor, targets: Array) -> tuple[Array, float]:
    """The surest first; and the nats by which wrong labels explain the answers better than an unsure model does."""
    calibrated = temperature_scaled(logits, targets)
    margins = label_margins(calibrated, targets)
    (chances, evidence), is_far_out = _chances_of_noise(calibrated, targets), _is_far_out(margins)
    rows = margins.argsort(stable=True)
    rows = rows[((margins < 0) & ((chances >= LEAST_CHANCE) | is_far_out))[rows]]
    return rows.numpy(), max(evidence, _FAR_OUT * float(is_far_out.any()))


def _chances_of_noise(logits: Tensor, targets: Array) -> tuple[Tensor, float]:
    """That each label is wrong, averaged over the shares that may be; and the evidence that the share is not zero."""
    own = torch.from_numpy(targets)[:, None]
    of_label = torch.stack([(more * logits).softmax(dim=1).gather(1, own)[:, 0] for more in _SHARPENINGS])
    rates = torch.tensor(_NOISE_RATES)[:, None, None]
    if_wrong = rates * (1 - of_label) / (logits.shape[1] - 1)  # (rates, sharpenings, images)
    likelihoods = ((1 - rates) * of_label + if_wrong).clamp(min=1e-30)
    evidence = likelihoods.log().sum(dim=2)
    posterior = evidence.flatten().softmax(dim=0).view(*evidence.shape, 1)
    return (posterior * if_wrong / likelihoods).sum(dim=(0, 1)), float(evidence.max() - evidence[0].max())


def _is_far_out(margins: Tensor) -> Tensor:
    """Where classes lie well apart, all answers are about as sure, and noise looks just like an unsure classifier.
    But then a wrong label's margin is nowhere near the others'."""
    middle = margins.median()
    spread = 1.48 * (margins - middle).abs().median()  # a standard deviation that the outliers do not widen
    return (margins < middle - _FAR_OUT * spread) & (margins < -middle / 2)
