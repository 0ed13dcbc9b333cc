"""From a `Dataset` to its `FeatureSet`, through the cache."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from shotgap._utils.messages import count, note
from shotgap.data.dataset import Dataset
from shotgap.data.decode import without_unreadable
from shotgap.encoders.augmentation import AugmentationPlan
from shotgap.encoders.embed import embed, embed_augmented
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureKey, FeatureSet
from shotgap.encoders.patch_backbone import patch_backbone_of
from shotgap.encoders.patches import pooled_under
from shotgap.encoders.pooling import OUTPUT
from shotgap.learners.base import unit_length


def extract_features(
    data: Dataset, encoders: Sequence[Encoder], device: torch.device, skip_bad: bool = False
) -> tuple[Dataset, FeatureSet]:
    """The rows that can be read, and their features on the CPU. Rows of a feature file have one encoder's at most."""
    data = _embedded(data, encoders[0], device, skip_bad)
    pooled, data = _unit_features(data, 0), replace(data, pooled={})
    if data.images is None:
        return data, FeatureSet(pooled if len(encoders) == 1 else {OUTPUT_KEY: pooled[OUTPUT_KEY]})
    for place, encoder in enumerate(encoders[1:], 1):
        if not patch_backbone_of(encoder):
            note(f"Then {encoder.name}.")
        pooled |= _unit_features(_embedded(data, encoder, device), place)
    return data, FeatureSet(pooled)


def extract_augmented(
    data: Dataset, encoder: Encoder, plan: AugmentationPlan, device: torch.device
) -> dict[FeatureKey, Tensor]:
    """A `FeatureSet`'s `augmented`. Only the first encoder sees the copies, since a second gains little from them."""
    if not len(plan):
        return {}
    which = "each image" if len(plan.rows) == len(data) else count(len(plan.rows), "image")
    note(f"With so few labels, {len(plan.augmentations)} augmented copies of {which} are used too.")
    chosen = data.select(plan.rows)
    copies = [_unit_features(embed_augmented(chosen, encoder, one, device), 0) for one in plan.augmentations]
    return {key: torch.stack([own[key] for own in copies]) for key in copies[0]}


def _embedded(data: Dataset, encoder: Encoder, device: torch.device, skip_bad: bool = False) -> Dataset:
    """The cache has a patch backbone's patches, which serve under any Gaussian."""
    if data.images is None or (backbone := patch_backbone_of(encoder)) is None:
        return embed(data, encoder, device, skip_bad)
    if skip_bad:
        data = without_unreadable(data, backbone.preprocessing.resize_settings)
    pooled = {name: rows.numpy() for name, rows in pooled_under([backbone.gaussian], data, backbone, device)[0].items()}
    return replace(data, features=pooled.pop(OUTPUT), pooled=pooled)


def _unit_features(embedded: Dataset, encoder: int) -> dict[FeatureKey, Tensor]:
    by_name = {OUTPUT: embedded.matrix, **embedded.pooled}
    return {FeatureKey(encoder, name): unit_length(torch.from_numpy(rows)) for name, rows in by_name.items()}
