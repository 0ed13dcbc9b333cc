"""Temperature scaling: the factor on a classifier's logits that makes their softmax a probability."""

import numpy as np
import torch
from scipy.optimize import brentq, minimize, minimize_scalar
from torch import Tensor
from torch.nn.functional import cross_entropy

from shotgap.data.dataset import Array

_CALIBRATION_CELLS = 5_000_000  # logits used to fit one number
_LEAST_SLOPE = 0.1  # for each standard deviation of the margins


def label_margins(logits: Tensor, targets: Array) -> Tensor:
    """By how much each row's own class leads the best other one. A mistake's is negative."""
    own = torch.from_numpy(targets)[:, None]
    return logits.gather(1, own)[:, 0] - logits.scatter(1, own, -torch.inf).amax(dim=1)


def smoothed_cross_entropy(logits: Tensor, targets: Array, smoothing: float | None = None) -> Tensor:
    """Each row's cross-entropy. The default label smoothing is Platt's: no mistake in n tries is not certainty."""
    smoothing = 1 / (len(targets) + 2) if smoothing is None else smoothing
    return cross_entropy(logits, torch.from_numpy(targets), reduction="none", label_smoothing=smoothing)


def inverse_temperature(logits: Tensor, targets: Array, smoothing: float | None = None) -> float:
    """The factor on the logits that makes their softmax likeliest, with classes weighed equally."""
    stride = 1 + logits.numel() // _CALIBRATION_CELLS
    logits, targets = logits[::stride].double(), targets[::stride]
    weights = torch.from_numpy(1 / np.bincount(targets)[targets])
    typical = float(logits.std(dim=1).mean().clamp(min=1e-9))

    def loss(log_scale: float) -> float:
        return float(smoothed_cross_entropy(logits * (np.exp(log_scale) / typical), targets, smoothing) @ weights)

    return float(np.exp(minimize_scalar(loss, bounds=(-6, 6), method="bounded", options={"xatol": 1e-2}).x) / typical)


def temperature_scaled(logits: Tensor, targets: Array) -> Tensor:
    return inverse_temperature(logits, targets) * logits


def confidence_inverse_temperature(logits: Tensor, targets: Array) -> float:
    """The factor that makes the top probability the chance of being right.

    Label smoothing would lower every confidence by several points at a few labels a class. Here it only caps the mean.
    """
    factor, most = inverse_temperature(logits, targets, smoothing=0.0), 1 - 1 / (len(targets) + 2)

    def excess(share: float) -> float:
        return float((share * factor * logits).softmax(dim=1).amax(dim=1).mean()) - most

    return factor if excess(1) <= 0 else factor * float(brentq(excess, 0, 1, xtol=1e-5))


def platt_scaling(margins: Array, is_positive: Array) -> tuple[float, float]:
    """The slope and intercept that make log-odds of the margins (Platt, 1999). The slope keeps their order."""
    positives, negatives, spread = is_positive.sum(), (~is_positive).sum(), max(float(margins.std()), 1e-9)
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss(line: Array) -> float:
        log_odds = line[0] * margins.astype(float) / spread + line[1]
        return float(np.mean(np.logaddexp(0, log_odds) - targets * log_odds))

    slope, intercept = minimize(loss, [1.0, 0.0], bounds=[(_LEAST_SLOPE, None), (None, None)]).x
    return float(slope / spread), float(intercept)
