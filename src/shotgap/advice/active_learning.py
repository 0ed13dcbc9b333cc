"""Active learning: greedy kernel coverage (MaxHerding), weighted by uncertainty (Uncertainty Herding)."""

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array
from shotgap.encoders.feature_set import FeatureSet
from shotgap.learners.base import unit_length
from shotgap.model.feature_groups import shares_of_all

UNCERTAINTY_POWER = 0.25  # enough to send most picks to confused classes
ANSWERS_WEIGHT = 1.0  # of how the model's answers for two images differ, beside how their features do

_LEAST_UNCERTAINTY = 0.01  # a model is sure of a class that it has never seen
_MOST_WIDTH = 1024


def most_informative(features: FeatureSet, pool: int, count: int, logits: Tensor | None) -> Array:
    """Rows of the pool, the most useful first. The cost is the pool's size squared.

    The `features`, and a model's `logits`, are of `pool` images, and then of those that are labelled. The logits
    are (images, classes); or (images, labels, 2), for and against each label.
    A label covers the images that resemble it, and that the model answers alike. Each pick is the one that adds the
    most coverage to the labels before it, where an image counts by the model's uncertainty, to some power.
    """
    points, weights = points_of(features), torch.ones(pool)
    if logits is not None:
        answers = unit_length((logits / 2).softmax(dim=-1).sqrt().flatten(1))  # softened, so that the runner-up shows
        points = unit_length(torch.cat([points, ANSWERS_WEIGHT**0.5 * answers], dim=1))
        weights = uncertainty_of(logits[:pool]) ** UNCERTAINTY_POWER
    within, to_labelled = (1 - points[:pool] @ points.T).clamp_(min=0).split([pool, len(points) - pool], dim=1)
    if pool < len(points):
        nearest = to_labelled.amin(dim=1)
        reach = nearest.median()  # so that the kernel narrows as the labels grow denser
    else:
        nearest, reach = torch.full((pool,), torch.inf), within.mean()
    reach = reach.clamp(min=1e-6)
    return herd((within / -reach).exp_(), (nearest / -reach).exp(), weights, count)


def uncertainty_of(logits: Tensor) -> Tensor:
    best = logits.softmax(dim=-1).topk(2).values
    return 1 + _LEAST_UNCERTAINTY - (best[..., 0] - best[..., 1]).reshape(len(logits), -1).mean(dim=1)


def herd(kernel: Tensor, covered: Tensor, weights: Tensor, count: int) -> Array:
    """Greedily maximise sum_j weights_j max(covered_j, max over the picks i of kernel_ij). The kernel is symmetric."""
    gains = weights @ (kernel - covered[:, None]).clamp_(min=0)
    picks = []
    for _ in range(count):
        picks.append(int(gains.argmax()))
        now_covered = torch.maximum(covered, kernel[picks[-1]])
        rows = (now_covered > covered).nonzero()[:, 0]  # only these change anybody's gain
        lost = torch.minimum(kernel[rows], now_covered[rows, None]) - covered[rows, None]
        gains -= weights[rows] @ lost.clamp_(min=0)
        gains[picks[-1]], covered = -torch.inf, now_covered
    return np.array(picks, dtype=np.int64)


def points_of(features: FeatureSet) -> Tensor:
    """All the features as one vector of unit length. A wide one is folded with random signs, which keeps its angles."""
    matrices = list(features.pooled.values())
    width = min(_MOST_WIDTH, sum(matrix.shape[1] for matrix in matrices))
    points, start, signs = torch.zeros(len(matrices[0]), width), 0, torch.Generator().manual_seed(0)
    for matrix, share in zip(matrices, shares_of_all(len(matrices)), strict=True):
        centred = unit_length(matrix.float())
        centred -= centred.mean(dim=0)
        centred *= (share * len(centred)) ** 0.5 / centred.norm().clamp(min=1e-6)
        centred *= torch.randint(2, matrix.shape[1:], generator=signs) * 2 - 1
        while centred.shape[1]:
            part, centred = centred[:, : width - start], centred[:, width - start :]
            points[:, start : start + part.shape[1]] += part
            start = (start + part.shape[1]) % width
    return unit_length(points)
