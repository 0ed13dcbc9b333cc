"""Starting points for the adapter: shrink the directions in which images of one class differ."""

import torch
from torch import Tensor

from shotgap.learners.base import Support, unit_length


def within_class_whitening(features: Tensor, targets: Tensor, shrinkage: float) -> tuple[Tensor, Tensor]:
    """The centre, and Sigma^-1/2 for the within-class covariance shrunk towards the identity (all the way at 1)."""
    unit = unit_length(features)
    support = Support.balanced(unit[None], targets[None], int(targets.max()) + 1)
    means = support.class_means()[0]
    residuals = (unit - means[targets]) * support.weights[0, :, None].sqrt()
    variances, directions = torch.linalg.eigh((residuals.T @ residuals).double())
    shrunk = (1 - shrinkage) * variances.clamp(min=0) / variances.mean().clamp(min=1e-12) + shrinkage
    return means.mean(dim=0), ((directions * shrunk.rsqrt()) @ directions.T).float()
