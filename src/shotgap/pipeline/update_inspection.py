"""What an update does with a model's normal class, its promised recalls and its Gaussian of patches."""

from dataclasses import replace

import numpy as np

from shotgap._utils.messages import require
from shotgap._utils.options.checked import Options
from shotgap.data.dataset import Array, Dataset
from shotgap.data.near_duplicates.signatures import is_near_duplicate
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import FeatureSet
from shotgap.encoders.patch_backbone import patch_backbone_of
from shotgap.inference.normal_class import ANOMALY
from shotgap.metrics.folds import cross_fit_folds
from shotgap.model.model import Model
from shotgap.pipeline.good_parts import scores_of
from shotgap.pipeline.patch_features import patch_features, without_photos
from shotgap.pipeline.search_space import SearchSpace


def with_inspection(
    space: SearchSpace,
    old: Model,
    classes: list[str],
    false_alarms: float | None,
    options: Options,
    not_redone: list[str],
) -> SearchSpace:
    """The first fit's normal class and promises, unless the user asks for others now."""
    asked, normal = options.inspection, old.normal.name if old.normal else old.settings.normal
    if old.looks_at_patches:
        require(
            asked.normal in (None, normal) and normal in (None, *classes),
            f"The model's patches were learned from {normal or 'all its classes'}, which an update cannot change. "
            "Fit on all the photos, without the model.",
        )
    else:
        normal = asked.normal or (normal if normal in classes else None)
        if asked.normal:
            not_redone.append("The model has not looked at its old photos patch by patch, so it does not now.")
    recall = asked.checked_recall()
    if asked.recall is None:
        promised, named = old.settings.recall, [*classes, ANOMALY] if normal else classes
        recall = {name: share for name, share in promised.items() if name in named}
        not_redone += [f"The recall of {name} is dropped with that class." for name in promised if name not in named]
    space = replace(
        space, normal=normal, recall=recall, false_alarms=false_alarms or (old.normal or space).false_alarms
    )
    return space.for_classes(classes, guesses_normal=False)


def with_patches_learned(
    old: Model,
    new: Dataset,
    added: Dataset,
    data: Dataset,
    features: FeatureSet,
    space: SearchSpace,
    options: Options,
    not_redone: list[str],
) -> tuple[FeatureSet, SearchSpace]:
    """The Gaussian forgets the photos that come again, and learns from the normal ones among the `added`."""
    *others, last = old.encoders
    backbone, kept = patch_backbone_of(last), len(data) - len(added)
    assert backbone is not None
    backbone, is_new = without_photos(backbone, new, options.device), np.arange(len(data)) >= kept
    is_held_out = (data.labels == space.normal) & ~is_new & bool(old.normal and old.normal.held_out_scores)
    if len(added):
        folds = cross_fit_folds(data.targets, data.group_ids, options.seed)
        patches = patch_features(backbone, added, folds[kept:], space.normal, options.device, numbers=np.unique(folds))
        backbone, features = patches.backbone, patches.added_to(features, len(others), features.select(np.arange(kept)))
        is_held_out[is_new] = patches.is_held_out & ~_are_known(added, data, old)
    # The old scores are from a Gaussian that knew less, and so too high, once as many new photos have joined it.
    scores = scores_of(is_held_out & is_new, data, features)
    if len(scores) < len(scores_of(is_held_out & ~is_new, data, features)):
        scores = scores_of(is_held_out, data, features)
    if kept and len(data.classes) > 1:
        not_redone.append("The old photos keep the patch features that they had before the new ones were learned.")
    encoders = [*others, Encoder(last.name, backbone, history=last.history)]
    return features, replace(space, encoders=encoders, normal_scores=scores)


def _are_known(added: Dataset, data: Dataset, old: Model) -> Array:
    """Copies of the old photos that stay, and further photos of their groups: no fold holds those out."""
    kept, history = len(data) - len(added), old.history
    signatures = history.signatures[np.isin(history.learned, data.digests[:kept])[: len(history.signatures)]]
    is_of_old_group = data.group_ids is not None and np.isin(data.group_ids[kept:], data.group_ids[:kept])
    return np.asarray(is_near_duplicate(added, signatures) | is_of_old_group)
