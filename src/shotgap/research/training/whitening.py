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
    variances, directions = _principal_axes(residuals)
    typical = (variances.sum() / features.shape[1]).clamp(min=1e-12)
    factors = ((1 - shrinkage) * variances.clamp(min=0) / typical + shrinkage).rsqrt()
    elsewhere = shrinkage**-0.5  # the factor where no class varies at all
    whitening = (directions * (factors - elsewhere)).float() @ directions.T.float()
    whitening.diagonal().add_(elsewhere)
    return means.mean(dim=0), whitening


def _principal_axes(residuals: Tensor) -> tuple[Tensor, Tensor]:
    """Variances, and directions as columns. Few rows of wide features span only as many directions as they are."""
    if len(residuals) < residuals.shape[1]:
        _, spreads, directions = torch.linalg.svd(residuals.double(), full_matrices=False)
        return spreads**2, directions.T
    variances, directions = torch.linalg.eigh((residuals.T @ residuals).double())
    return variances, directions
