"""One Gaussian over the patches of normal photos, and the poolings that keep what departs from it.

PaDiM (Defard et al., 2021) has a Gaussian for each place. One for all places needs few photos, lets the part move, and
keeps none of their patches.
"""

import numpy as np
import torch
from torch import Tensor, nn

from shotgap.data.dataset import Array
from shotgap.encoders.pooling import HEAT, OUTPUT, SCORE

POOLED_NAMES = ("max", "min", SCORE)  # besides the output

_SHRINKAGE = 0.1  # of the mean variance, added in every direction
_SHARPNESS = 8  # a patch's weight in the output is its distance to this power
_PEAK = 5  # the furthest patches, whose mean distance is the photo's score


def moments_of(patches: Tensor) -> Tensor:
    """The sum of x x^T, where x is a patch and a one. Those of two photos add up, and so can be taken apart again."""
    rows = nn.functional.pad(patches.flatten(0, -2), (0, 1), value=1.0)
    return (rows.T @ rows).cpu().double()


class PatchGaussian(nn.Module):
    def __init__(self, moments: Tensor, learned: Array | None = None) -> None:
        """`learned` has the digests of the photos that the moments are of."""
        super().__init__()
        self.moments, self.learned = moments, np.zeros(0, np.int64) if learned is None else learned
        means = moments / moments[-1, -1].clamp(min=1)
        centre = means[-1, :-1]
        variances, axes = torch.linalg.eigh(means[:-1, :-1] - centre[:, None] * centre)
        variances = variances.clamp(min=0) + _SHRINKAGE * variances.mean().clamp(min=1e-4)
        self.centre: Tensor
        self.whitening: Tensor
        self.register_buffer("centre", centre.float(), persistent=False)
        # Symmetric, so that a feature means much the same under the Gaussians of other folds and of later updates.
        whitening = axes * variances.rsqrt() @ axes.T
        self.register_buffer("whitening", whitening.float().contiguous(), persistent=False)

    def forward(self, patches: Tensor) -> dict[str, Tensor]:
        """(images, down, across, width) to the features by name, and to `HEAT`: each patch's Mahalanobis distance."""
        residuals = nn.functional.linear(patches - self.centre, self.whitening, None).flatten(1, 2)
        distances = residuals.square().mean(dim=2).sqrt()
        score = distances.topk(min(_PEAK, distances.shape[1])).values.mean(dim=1, keepdim=True)
        # What all of a photo's patches share is its light or its batch, and no defect.
        residuals = residuals - residuals.mean(dim=1, keepdim=True)
        weights = (_SHARPNESS * distances.clamp(min=1e-6).log()).softmax(dim=1)
        return {
            OUTPUT: (weights[:, None] @ residuals)[:, 0],
            "max": residuals.amax(dim=1),
            "min": residuals.amin(dim=1),
            SCORE: torch.cat([score, torch.ones_like(score)], dim=1),
            HEAT: distances.reshape(patches.shape[:3]),
        }


def scores_in(feature: Tensor) -> Tensor:
    """Every feature is scaled to unit length. So the score comes beside a one, which keeps its size."""
    return (feature[:, :1] / feature[:, 1:]).flatten()  # OpenCV 4 has no tensors of one axis
