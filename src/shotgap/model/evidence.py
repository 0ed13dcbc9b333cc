"""Class activation maps (Zhou et al., 2016) for an ensemble, whose heads also read features that have no places.

So ridge regressions first say the model's own logits from the weighted means of one layer. Those are linear in the
patches, and a patch's share of a logit is its heat. Each mean counts as far as the model leans on its pooling.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self, cast

import torch
from torch import Tensor, nn

from shotgap.encoders.feature_set import FeatureKey, FeatureSet
from shotgap.encoders.pooling import POOLINGS, Layer
from shotgap.model.head import Head

_MEANS = ("mean", "centre", "core")  # the first stands in for every other pooling
_RIDGE = 0.1  # of the mean squared length of a centred feature


@dataclass(frozen=True, eq=False)
class EvidenceMapper:
    directions: Tensor  # (classes, means, width)
    baselines: Tensor  # (classes, means): what an average patch gives along them
    place_weights: Tensor  # (means, places)

    @classmethod
    def of(cls, head: Head, labelled: FeatureSet, layer: int, places: int, is_multi_label: bool) -> Self:
        centred = partial(_centred, classes_compete=not is_multi_label)
        logits, keys = centred(head.logits(labelled)), (FeatureKey(0, f"{name}@{layer}") for name in _MEANS)
        means = {key.pooling: labelled.pooled[key] for key in keys if key in labelled.pooled}
        shares = dict.fromkeys(means, 1e-9)
        weights = head.linear.weight[0].split([labelled.pooled[key].shape[1] for key in head.keys], dim=1)
        for key, weight in zip(head.keys, weights, strict=True):
            share = float((centred(labelled.pooled[key] @ weight.T) * logits).mean())
            shares[key.pooling if key.pooling in means else _MEANS[0]] += max(0.0, share)
        directions = torch.stack([_regression(rows, logits) for rows in means.values()], dim=1)
        baselines = (directions * torch.stack([rows.mean(dim=0) for rows in means.values()])).sum(dim=2)
        each_alone = Layer(torch.eye(places)[None])  # so that a pooling gives its weights
        bells = torch.cat([cast(Tensor, POOLINGS[name].of(each_alone)) for name in means])
        leaning = torch.tensor(list(shares.values())) / sum(shares.values())
        return cls(directions, baselines, places * leaning[:, None] * bells)

    def maps(self, patches: Tensor, answers: Tensor) -> Tensor:
        """(images, places, width), and each image's class -> (images, side, side)"""
        side, length = math.isqrt(patches.shape[1]), math.sqrt(patches.shape[2])  # of a normalised patch
        shares = self.directions[answers] @ patches.mT / length - self.baselines[answers][:, :, None]
        heat = (shares * self.place_weights).sum(dim=1).reshape(-1, 1, side, side)
        return heat[:, 0].lerp(nn.functional.avg_pool2d(heat, 3, 1, 1, count_include_pad=False)[:, 0], 0.75)


def _centred(logits: Tensor, classes_compete: bool) -> Tensor:
    """Over the images, and over classes that compete."""
    logits = logits - logits.mean(dim=0)
    return logits - logits.mean(dim=1, keepdim=True) if classes_compete else logits


def _regression(rows: Tensor, logits: Tensor) -> Tensor:
    rows = rows - rows.mean(dim=0)
    ridge = _RIDGE * rows.square().sum(dim=1).mean().clamp(min=1e-8) * torch.eye(rows.shape[1])
    directions: Tensor = torch.linalg.solve(rows.T @ rows + ridge, rows.T @ logits).T
    return directions
