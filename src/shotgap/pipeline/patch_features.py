"""Features of patches. Their Gaussian is learned from the normal class, so each fold has one that never saw it."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array, Dataset
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import FeatureKey, FeatureSet
from shotgap.encoders.patch_backbone import PatchBackbone
from shotgap.encoders.patch_gaussian import PatchGaussian, moments_of
from shotgap.encoders.patches import patches_of, pooled_under
from shotgap.learners.base import unit_length

_MOST_LEARNED = 200  # photos in one call. Their patches are far more than a Gaussian needs.

ByName = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class PatchFeatures:
    backbone: PatchBackbone  # whose Gaussian has learned from every fold
    out_of_fold: ByName  # each photo's, as it will be for a new photo
    without_folds: dict[frozenset[int], ByName]
    is_held_out: Array  # the normal photos whose Gaussian was of others

    def encoder_like(self, whole: Encoder) -> Encoder:
        return Encoder(whole.name, self.backbone, history=whole.history)

    def added_to(self, features: FeatureSet, place: int, earlier: FeatureSet | None = None) -> FeatureSet:
        """As those of the encoder at that place. The rows of `earlier` come first, and stay as they were stored."""

        def keyed(by_name: ByName) -> dict[FeatureKey, Tensor]:
            own = {FeatureKey(place, name): unit_length(rows) for name, rows in by_name.items()}
            return own if earlier is None else {key: torch.cat([earlier.pooled[key], own[key]]) for key in own}

        without_folds = {folds: keyed(own) for folds, own in self.without_folds.items()}
        return replace(features, pooled={**features.pooled, **keyed(self.out_of_fold)}, without_folds=without_folds)


def patch_features(
    start: PatchBackbone,
    data: Dataset,
    folds: Array,
    normal: str | None,
    device: torch.device,
    nested: bool = True,
    numbers: Array | None = None,
) -> PatchFeatures:
    """The photos join whatever `start` has learned. With no `normal` class, all do: what is rare among them counts.

    `numbers` are those of all the folds, where these photos are not in every one.
    """
    is_normal = np.ones(len(data), dtype=bool) if normal is None else data.labels == normal
    rows = np.flatnonzero(is_normal)
    rows = rows[np.unique(data.digests[rows], return_index=True)[1][:_MOST_LEARNED]]
    by_fold = {
        int(fold): torch.zeros_like(start.gaussian.moments)
        for fold in (np.unique(folds) if numbers is None else numbers)
    }
    for place, patches in patches_of(data.select(rows), start, device):
        by_fold[int(folds[rows[place]])] += moments_of(patches)

    def moments_without(held_out: frozenset[int]) -> Tensor:
        return sum((own for fold, own in by_fold.items() if fold not in held_out), start.gaussian.moments)

    whole = PatchGaussian(moments_without(frozenset()), np.append(start.gaussian.learned, data.digests[rows]))
    # Where the folds hold every normal photo, none of those is scored.
    held_outs = [frozenset(own) for size in range(1, 2 + nested) for own in combinations(by_fold, size)]
    is_left = {own: bool(moments_without(own)[-1, -1] > 0.5) for own in held_outs}
    gaussians = [PatchGaussian(moments_without(own)) if is_left[own] else whole for own in held_outs]
    without_folds = dict(zip(held_outs, pooled_under(gaussians, data, start, device), strict=True))

    # The shipped head learns from these too, so it meets normal photos as they will come.
    of_row = [frozenset([fold]) for fold in folds.tolist()]
    out_of_fold = {
        name: torch.stack([without_folds[own][name][row] for row, own in enumerate(of_row)])
        for name in without_folds[of_row[0]]
    }
    return PatchFeatures(
        start.with_gaussian(whole), out_of_fold, without_folds, is_normal & [is_left[own] for own in of_row]
    )


def without_photos(backbone: PatchBackbone, data: Dataset, device: torch.device) -> PatchBackbone:
    """As if it had never learned from those of these photos that it did."""
    gaussian = backbone.gaussian
    rows = np.intersect1d(data.digests, gaussian.learned, return_indices=True)[1]
    moments = gaussian.moments - sum(moments_of(own) for _, own in patches_of(data.select(rows), backbone, device))
    learned = np.setdiff1d(gaussian.learned, data.digests)
    return backbone.with_gaussian(PatchGaussian(moments if len(learned) else torch.zeros_like(moments), learned))
