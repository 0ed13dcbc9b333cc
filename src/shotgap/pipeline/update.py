"""A model with more photos or classes: the fit of `fit.py` again, with the reference set in place of the old photos."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import cause_of, command, count, first_few, note, option, require, warn
from shotgap._utils.options.checked import Options
from shotgap._utils.options.read import ReadOptions
from shotgap.data.class_names import spelt_as
from shotgap.data.dataset import Array, Dataset
from shotgap.data.descriptions import Descriptions, read_descriptions
from shotgap.data.label_sets import NO_CLASS
from shotgap.data.leakage import History, rows_to_fit
from shotgap.data.multi_label import by_rarest_label
from shotgap.data.near_duplicates.groups import group_near_duplicates
from shotgap.encoders.augmentation import AugmentationPlan
from shotgap.encoders.extract import extract_augmented, extract_features
from shotgap.encoders.feature_set import FeatureKey, FeatureSet, keys_of, stacked
from shotgap.encoders.patch_backbone import patch_backbone_of
from shotgap.inference.inputs import check_takes
from shotgap.inference.normal_class import ANOMALY
from shotgap.learners.base import Learner
from shotgap.learners.registry import is_built_in
from shotgap.model.model import Model
from shotgap.model.ood import nearest_distance
from shotgap.model.reference_set import ReferenceSet, group_digests, group_names
from shotgap.pipeline.anomaly_detector import build_detector
from shotgap.pipeline.binary_relevance import BinaryRelevance
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.fit import build_model, learnable, rows_to_score, score_candidates
from shotgap.pipeline.from_names import by_names_alone, with_named_classes
from shotgap.pipeline.photos import remember_photos
from shotgap.pipeline.search_space import SearchSpace
from shotgap.pipeline.update_inspection import with_inspection, with_patches_learned
from shotgap.pipeline.zero_shot import NoTextTowerError

_SAME_IMAGE = 1e-4  # a cosine distance


@dataclass(frozen=True)
class Update:
    """What an update kept and added, and what a fit on all the photos would have done besides."""

    old_images: int
    new_images: int
    replaced_images: int  # old ones that came again, and now have their new labels
    forgotten_images: int  # old ones that are now labelled as of no class
    new_classes: list[str]
    not_redone: list[str]


def update_model(
    old: Model,
    new: Dataset,
    learner: str | Learner,
    names: Descriptions | None,
    false_alarms: float | None,
    options: Options,
    thumbnails: bool,
) -> tuple[Model, Dataset, CrossValidation | BinaryRelevance | None, Update]:
    """The encoders stay as they are, and all else is refitted. A detector that stays one has no cross-validation."""
    not_redone: list[str] = []
    new = check_takes(spelt_as(new, old.classes), old.resize_settings)
    require(
        new.images is not None or not old.looks_at_patches,
        "This model looks at photos patch by patch, which no feature file holds. Give the images. "
        f"For a model that takes features, fit with {option('tiles', 0)}.",
    )
    new = rows_to_fit(new, options.selection.split, [encoder.history for encoder in old.encoders])
    new = new if old.is_multi_label else _without_unlearned_outsiders(new, old)
    space = _search_space(old, new, learner, names, options.reading, not_redone)
    new, new_features = extract_features(new, old.encoders, options.device, options.reading.skip_bad)
    require(
        new_features.keys == keys_of(old.encoders),
        "These features lack some of the model's layers. "
        f"Give the images, or a file that {command('embed')} wrote with its encoder.",
    )
    require(
        old.reference.keys == new_features.keys, "This model has not kept its images' features. Fit on all the photos."
    )

    # An old image that comes again gives way to its new row, or is forgotten if that is of no class.
    is_outsider = (new.labels == NO_CLASS) & (not old.is_multi_label)
    added_rows, outsider_rows = np.flatnonzero(~is_outsider), np.flatnonzero(is_outsider)
    added, added_features = new.select(added_rows), new_features.select(added_rows)
    is_replaced = _come_again(old, added.digests, added_features)
    is_forgotten = _come_again(old, new.digests[outsider_rows], new_features.select(outsider_rows)) & ~is_replaced
    if replaced := int(is_replaced.sum()):
        note(f"The model has {count(replaced, 'image')} of these already. Each counts once, with its new label.")
    kept = np.flatnonzero(~(is_replaced | is_forgotten))

    features = added_features
    if len(old.reference):
        features = stacked([old.reference.features_like(new_features, kept), added_features])
    data = _joined(old, kept, added, features)
    data = learnable(data) if data.is_multi_label else data
    stays_alone = old.is_detector and data.classes == sorted(set(old.classes) - {ANOMALY})
    require(
        len(data.classes) >= 2 or stays_alone or space.named_classes,
        "With these labels the model would have one class. A classifier needs two.",
    )
    if not patch_backbone_of(old.encoder):  # whose output says little of which photo is which
        data = group_near_duplicates(data, options.reading)
    space = with_inspection(space, old, data.classes, false_alarms, options, not_redone)
    if old.looks_at_patches:
        kinds = by_rarest_label(data)
        features, space = with_patches_learned(old, new, added, kinds, features, space, options, not_redone)
    plan = _augmentation_plan(old.reference, kept, replace(data, images=new.images), space, not_redone)
    features = replace(features, plan=plan, augmented=_augmented(old, kept, added, features, plan, options.device))

    cv: CrossValidation | BinaryRelevance | None = None
    if stays_alone:
        require(len(added) or space.normal_scores, "That would leave a detector with no threshold. Fit it again.")
        model = build_detector(data, features, space, added, options)
    elif len(data.classes) == 1:
        model = by_names_alone(space, data, features, options.seed)
    else:
        scorable, leaks = rows_to_score(data, space, options.selection)
        try:
            cv = score_candidates(data, features, space, scorable, leaks, options)
        except NoTextTowerError as error:  # a model does not store it
            not_redone.append(f"The class names are not used: {cause_of(error)}")
            cv = score_candidates(data, features, replace(space, can_read_names=False), scorable, leaks, options)
        can_be_shown = np.append(np.isin(kept, old.reference.exemplar_rows.numpy()), np.ones(len(added), dtype=bool))
        model = with_named_classes(build_model(cv, can_be_shown), space, cv.data, cv.features)

    learned_before = np.setdiff1d(old.history.learned, np.concatenate([data.digests, new.digests]))
    model = replace(model, history=History(np.concatenate([data.digests, learned_before])))
    new_classes = sorted(set(data.label_names) - set(old.classes))
    if new_classes and old.is_multi_label:
        warn(f"The model's old images count as not having {first_few(new_classes)}. Give again any that do.")
    update = Update(len(kept), len(added), replaced, int(is_forgotten.sum()), new_classes, not_redone)
    return remember_photos(model, added, thumbnails, earlier=old), data, cv, update


def _without_unlearned_outsiders(new: Dataset, old: Model) -> Dataset:
    """An image of no class matters to an update only if the model has it to forget."""
    is_idle = (new.labels == NO_CLASS) & ~np.isin(new.digests, old.history.learned)
    require(not is_idle.all(), f"Every label is {NO_CLASS}, and the model has none of these images to forget.")
    if is_idle.any():
        note(f"Left out {count(int(is_idle.sum()), 'image')} labelled {NO_CLASS}.")
    return new.select(~is_idle)


def _search_space(
    old: Model,
    new: Dataset,
    learner: str | Learner,
    names: Descriptions | None,
    reading: ReadOptions,
    not_redone: list[str],
) -> SearchSpace:
    """The first fit's, with what the user asks now."""
    settings = old.settings
    if old.reference.is_anonymous:
        not_redone.append(
            f"This model is from the first release, which kept the last layer of {count(len(old.reference), 'image')}, "
            "and no groups. The new one has no intermediate layers either."
        )
    further = (encoder for encoder in old.encoders[1:] if not patch_backbone_of(encoder))
    if any(np.isin(old.history.learned, encoder.history.learned).any() for encoder in further):
        not_redone.append(
            "The fine-tuned backbone stays as it was: it has not learned from the new photos. "
            "Since it learned from the old ones, only the others are scored and calibrate the confidence."
        )
    # A stored name may be a plug-in's, and opening a model must never import one.
    if learner == "auto" and is_built_in(settings.learner):
        learner = settings.learner
    elif learner == "auto":
        not_redone.append(
            f"Your own learner, {settings.learner}, is not stored. To use it again, give it as {option('learner')}."
        )
    classes = sorted({*old.classes, *new.label_names} - {NO_CLASS})
    descriptions = {**settings.descriptions, **read_descriptions(names, classes, reading.encoding)}
    uses_names = settings.uses_names or bool(descriptions)
    return SearchSpace(old.encoders, settings.effort, learner, uses_names, descriptions, settings.named_classes)


def _come_again(model: Model, digests: Array, features: FeatureSet) -> Array:
    """The rows of the reference set that these images are. One that it has under no digest is known by its features."""
    reference = model.reference
    is_same = np.isin(reference.digests, digests)
    if (is_unplaced := np.isin(digests, np.setdiff1d(model.history.learned, reference.digests))).any():
        distances = nearest_distance(
            reference.features_like(features).output, features.output[torch.from_numpy(is_unplaced)]
        )
        is_same |= distances.numpy() < _SAME_IMAGE
    return is_same


def _joined(old: Model, kept: Array, added: Dataset, features: FeatureSet) -> Dataset:
    """The old images and then the new, as rows of features."""
    reference = old.reference
    data = Dataset.of(
        features.output.numpy(),
        "features",
        [*old.reference_labels[kept], *added.labels],
        paths=[*(f"the model's image {row + 1}" for row in kept), *added.paths],
        splits=[*[""] * len(kept), *added.splits],
        groups=group_names(np.append(reference.groups.numpy()[kept], group_digests(added))),
    )
    learned = np.append(np.zeros(len(kept), dtype=bool), added.learned)
    digests = np.append(reference.digests[kept], added.digests)
    return replace(data, digests=digests, learned=learned, is_multi_label=old.is_multi_label)


def _augmentation_plan(
    reference: ReferenceSet, kept: Array, data: Dataset, space: SearchSpace, not_redone: list[str]
) -> AugmentationPlan:
    """That of a fit on all the photos, as far as the old ones and the new can both give it."""
    wanted = space.augmentation_for(data)
    if not len(reference):
        return wanted
    if not len(reference.augmented):
        if len(wanted):
            not_redone.append("The model has no augmented copies of its old photos, so none are used.")
        return AugmentationPlan()
    if data.images is None:
        not_redone.append("Features have no augmented copies, so those of the old photos are dropped too.")
    rows = np.setdiff1d(wanted.rows, np.flatnonzero(~np.isin(kept, reference.augmented_rows.numpy())))
    return replace(wanted, rows=rows) if len(rows) else AugmentationPlan()


def _augmented(
    old: Model, kept: Array, added: Dataset, features: FeatureSet, plan: AugmentationPlan, device: torch.device
) -> Mapping[FeatureKey, Tensor]:
    if not len(plan):
        return {}
    is_old = plan.rows < len(kept)
    of_new = extract_augmented(added, old.encoder, replace(plan, rows=plan.rows[~is_old] - len(kept)), device)
    if not is_old.any():
        return of_new
    of_old = old.reference.augmented_like(features, kept[plan.rows[is_old]])
    return {key: torch.cat([of_old[key], of_new[key]], dim=1) for key in of_new} or of_old
