"""Likely wrong labels, where held-out answers give evidence that there are any."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array
from shotgap.learners.calibration import inverse_temperature, label_margins

# Nats by which "some labels are random" must explain the answers better than "the classifier is unsure".
LEAST_EVIDENCE = 2.0
LEAST_CHANCE = 0.7  # that a listed label is wrong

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
    targets = np.searchsorted(np.array(classes), labels)
    calibrated = inverse_temperature(logits, targets) * logits
    margins = label_margins(calibrated, targets)
    is_issue = (margins < 0) & ((_chances_of_noise(calibrated, targets) >= LEAST_CHANCE) | _is_far_out(margins))
    confidences, predicted = calibrated.softmax(dim=1).max(dim=1)
    return [
        LabelIssue(str(paths[row]), str(labels[row]), classes[predicted[row]], float(confidences[row]))
        for row in margins.argsort(stable=True).tolist()
        if is_issue[row]
    ]


def _chances_of_noise(logits: Tensor, targets: Array) -> Tensor:
    """That each label is wrong, if a share of them was drawn at random. All zero without evidence for such a share."""
    own = torch.from_numpy(targets)[:, None]
    of_label = torch.stack([(more * logits).softmax(dim=1).gather(1, own)[:, 0] for more in _SHARPENINGS])
    by_chance = torch.tensor(_NOISE_RATES)[:, None, None] / logits.shape[1]
    likelihoods = (1 - logits.shape[1] * by_chance) * of_label + by_chance  # (rates, sharpenings, images)
    evidence = likelihoods.log().sum(dim=2)
    if evidence.max() - evidence[0].max() < LEAST_EVIDENCE:
        return torch.zeros_like(of_label[0])
    rate, sharpening = divmod(int(evidence.argmax()), len(_SHARPENINGS))
    return by_chance[rate, 0] * (1 - of_label[sharpening]) / likelihoods[rate, sharpening]


def _is_far_out(margins: Tensor) -> Tensor:
    """Where classes lie well apart, all answers are about as sure, and noise looks just like an unsure classifier.
    But then a wrong label's margin is nowhere near the others'."""
    middle = margins.median()
    spread = 1.48 * (margins - middle).abs().median()  # a standard deviation that the outliers do not widen
    return (margins < middle - _FAR_OUT * spread) & (margins < -middle / 2)
