"""How a model is made, from top to bottom: Dataset -> FeatureSet -> CrossValidation -> Model."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import command, first_few, require, warn
from shotgap._utils.options.checked import Options
from shotgap._utils.options.selection import SelectionOptions
from shotgap.data.dataset import Array, Dataset
from shotgap.data.leakage import History, Leakage, rows_to_fit, scorable_rows
from shotgap.data.multi_label import by_rarest_label, without_constant_labels
from shotgap.data.near_duplicates.groups import group_near_duplicates
from shotgap.encoders.extract import extract_augmented, extract_features
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureSet
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.metrics.folds import cross_fit_folds
from shotgap.model.head import Head
from shotgap.model.mahalanobis import MahalanobisDetector, small_folds
from shotgap.model.model import Model
from shotgap.model.ood import Detector, NearestExemplarDetector
from shotgap.model.reference_set import ReferenceSet, choose_exemplars
from shotgap.pipeline.anomaly_detector import fit_detector
from shotgap.pipeline.binary_relevance import BinaryRelevance
from shotgap.pipeline.candidates import Candidate, Filter, any_candidate
from shotgap.pipeline.cost import announce_cost
from shotgap.pipeline.cross_validation import LEAST_SCORED, CrossValidation
from shotgap.pipeline.good_parts import scores_of
from shotgap.pipeline.patch_features import patch_features
from shotgap.pipeline.photos import remember_photos
from shotgap.pipeline.recall import check_recall, recall_shifts
from shotgap.pipeline.resolution import choose_patches
from shotgap.pipeline.search_space import SearchSpace
from shotgap.pipeline.zero_shot import useful_zero_shot


def fit_model(
    data: Dataset, space: SearchSpace, options: Options, thumbnails: bool
) -> tuple[Model, Dataset, CrossValidation | BinaryRelevance | None]:
    """The model, and the rows that it learned from. One class gives a detector, which has no cross-validation."""
    data, cv = rows_to_fit(data, options.selection.split, space.histories), None
    if len(data.classes) == 1 and not data.is_multi_label:
        model, data = fit_detector(data, space.for_classes(data.classes), options)
    else:
        cv = _cross_validate(data, space, options)
        model, data = build_model(cv), cv.data
    return remember_photos(model, data, thumbnails), data, cv


def cross_validate(data: Dataset, space: SearchSpace, options: Options) -> CrossValidation | BinaryRelevance:
    """All of a fit but the model itself, which a diagnosis can do without."""
    return _cross_validate(learnable(rows_to_fit(data, options.selection.split, space.histories)), space, options)


def _cross_validate(data: Dataset, space: SearchSpace, options: Options) -> CrossValidation | BinaryRelevance:
    # 1. Choose the layers to read.
    space = space.for_labels(learnable(data)) if data.is_multi_label else space.for_classes(data.classes)
    for encoder in space.encoders:
        use_intermediate_layers(encoder, data)
    announce_cost(space, data, options.device)

    # 2. Decode and embed each image once. Unreadable ones drop out here.
    data, features = extract_features(data, space.encoders, options.device, options.reading.skip_bad)
    data = group_near_duplicates(learnable(data), options.reading)
    features = with_augmentation(features, data, space, options.device)

    # 3. Look patch by patch too, where the evidence may be small.
    scorable, leaks = rows_to_score(data, space, options.selection)
    features, space = with_patches(by_rarest_label(data), features, space, scorable, options)

    return score_candidates(data, features, space, scorable, leaks, options)


def score_candidates(
    data: Dataset, features: FeatureSet, space: SearchSpace, scorable: Array, leaks: Leakage, options: Options
) -> CrossValidation | BinaryRelevance:
    # 4. Score every candidate on the same folds, leaving out whatever an encoder has already seen.
    if data.is_multi_label:
        return BinaryRelevance.of(data, features.to(options.device), space, options.seed, scorable, leaks)
    zero_shot = useful_zero_shot(data, features, space)
    cv = CrossValidation(data, features.to(options.device), space, options.seed, scorable, leaks, zero_shot)
    if cv.scored.any() and len(unscored := np.setdiff1d(data.labels[scorable], data.labels[cv.scored])):
        warn(f"The accuracy leaves out the classes that have only one image or group: {first_few(unscored)}.")
    return cv


def has_enough_scored(cv: CrossValidation | BinaryRelevance) -> bool:
    """A multi-label task can have enough scored images although one of its labels is too rare to calibrate."""
    return cv.is_calibrated or (cv.data.is_multi_label and int(cv.scored.sum()) >= LEAST_SCORED)


def build_model(cv: CrossValidation | BinaryRelevance, preferred_exemplars: Array | None = None) -> Model:
    data, features, space = cv.data, cv.features.to(torch.device("cpu")), cv.space

    # 5. Fit the ensemble on all the labels. If it reads more than the last layer, a second head serves bare features.
    if isinstance(cv, BinaryRelevance):
        head, held_out, is_shifted = cv.refit(any_candidate), torch.from_numpy(cv.held_out_logits), False
    else:
        check_recall(cv)
        head, shifts = _head_of(cv, any_candidate)
        held_out, is_shifted = cv.calibrated_logits_by_row() + shifts, bool(shifts.any())
    heads = [head]
    if head.keys != (OUTPUT_KEY,):
        heads += [cv.refit(_is_bare) if isinstance(cv, BinaryRelevance) else _head_of(cv, _is_bare)[0]]

    # 6. Learn what is out of distribution.
    kinds = by_rarest_label(data)
    exemplars = choose_exemplars(kinds.targets, cv.seed, preferred_exemplars)
    detector: Detector
    if has_enough_scored(cv):
        detector = MahalanobisDetector.fit(features, kinds.targets, small_folds(kinds, cv.seed), cv.scored)
    else:
        detector = NearestExemplarDetector.fit(features.output, kinds.targets, exemplars)

    # 7. Keep the labelled images' features, for updates and galleries.
    return Model(
        encoders=tuple(space.encoders),
        classes=data.label_names,
        heads=tuple(heads),
        detector=detector,
        reference=ReferenceSet.of(data, features, held_out, exemplars),
        history=History(data.digests),
        learner=cv.main_learner,
        calibrated=cv.is_calibrated and not is_shifted,
        settings=space.settings(),
        normal=None if data.is_multi_label else space.normal_class(),
        thresholds=cv.thresholds if isinstance(cv, BinaryRelevance) else None,
    )


def _is_bare(candidate: Candidate) -> bool:
    return candidate.reads_only_output


def _head_of(cv: CrossValidation, is_allowed: Filter) -> tuple[Head, Tensor]:
    """And what a promised recall added to each class's logit."""
    shifts = (
        recall_shifts(cv, cv.calibrated_logits(is_allowed)) if cv.space.recall else torch.zeros(len(cv.data.classes))
    )
    return cv.refit(is_allowed).shifted(shifts), shifts


def with_augmentation(features: FeatureSet, data: Dataset, space: SearchSpace, device: torch.device) -> FeatureSet:
    plan = space.augmentation_for(data)
    return replace(features, plan=plan, augmented=extract_augmented(data, space.encoders[0], plan, device))


def with_patches(
    data: Dataset, features: FeatureSet, space: SearchSpace, scorable: Array, options: Options
) -> tuple[FeatureSet, SearchSpace]:
    """If they pay, they come last among the encoders."""
    start, untried_tiles = choose_patches(data, features, space, scorable, options.seed, options.device)
    space = replace(space, untried_tiles=untried_tiles)
    if start is None:
        return features, space
    folds = cross_fit_folds(data.targets, data.group_ids, options.seed)
    patches = patch_features(start, data, folds, space.normal, options.device)
    encoders = [*space.encoders, patches.encoder_like(space.encoders[0])]
    features = patches.added_to(features, len(encoders) - 1)
    return features, replace(space, encoders=encoders, normal_scores=scores_of(patches.is_held_out, data, features))


def rows_to_score(data: Dataset, space: SearchSpace, selection: SelectionOptions) -> tuple[Array, Leakage]:
    return scorable_rows(data, space.histories, selection, lambda untouched, _: len(untouched) >= LEAST_SCORED)


def learnable(data: Dataset) -> Dataset:
    if data.is_multi_label:
        return without_constant_labels(data)
    require(
        len(data.classes) >= 2,
        "A classifier needs two classes. Put each class in a folder of its own. "
        f"Good parts alone give a detector with {command('fit')}.",
    )
    return data
