"""How a model is made, from top to bottom: Dataset -> FeatureSet -> CrossValidation -> Model."""

from dataclasses import replace

import numpy as np
import torch

from shotgap._utils.messages import first_few, require, warn
from shotgap._utils.options.checked import Options
from shotgap._utils.options.selection import SelectionOptions
from shotgap.data.dataset import Array, Dataset
from shotgap.data.leakage import History, Leakage, rows_to_fit, scorable_rows
from shotgap.data.near_duplicates.groups import group_near_duplicates
from shotgap.encoders.extract import extract_augmented, extract_features
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureSet
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.model.mahalanobis import MahalanobisDetector, small_folds
from shotgap.model.model import Model
from shotgap.model.ood import Detector, NearestExemplarDetector
from shotgap.model.reference_set import ReferenceSet, choose_exemplars
from shotgap.pipeline.cost import announce_cost
from shotgap.pipeline.cross_validation import LEAST_SCORED, CrossValidation
from shotgap.pipeline.photos import remember_photos
from shotgap.pipeline.search_space import SearchSpace
from shotgap.pipeline.zero_shot import useful_zero_shot


def fit_model(data: Dataset, space: SearchSpace, options: Options, thumbnails: bool) -> tuple[Model, CrossValidation]:
    cv = cross_validate(data, space, options)
    return remember_photos(build_model(cv), cv.data, thumbnails), cv


def cross_validate(data: Dataset, space: SearchSpace, options: Options) -> CrossValidation:
    """All of a fit but the model itself, which a diagnosis can do without."""
    # 1. Choose the rows to learn from, and the layers to read.
    data = _with_two_classes(rows_to_fit(data, options.selection.split, space.histories))
    for encoder in space.encoders:
        use_intermediate_layers(encoder, data)
    announce_cost(space, data, options.device)

    # 2. Decode and embed each image once. Unreadable ones drop out here.
    data, features = extract_features(data, space.encoders, options.device, options.reading.skip_bad)
    data = group_near_duplicates(_with_two_classes(data), options.reading)
    features = with_augmentation(features, data, space, options.device)

    # 3. Score every candidate on the same folds, leaving out whatever an encoder has already seen.
    scorable, leaks = rows_to_score(data, space, options.selection)
    zero_shot = useful_zero_shot(data, features, space)
    cv = CrossValidation(data, features.to(options.device), space, options.seed, scorable, leaks, zero_shot)
    if cv.scored.any() and len(unscored := np.setdiff1d(data.labels[scorable], data.labels[cv.scored])):
        warn(f"The accuracy leaves out the classes that have only one image or group: {first_few(unscored)}.")
    return cv


def build_model(cv: CrossValidation, preferred_exemplars: Array | None = None) -> Model:
    data, features, space = cv.data, cv.features.to(torch.device("cpu")), cv.space

    # 4. Fit the ensemble on all the labels. If it reads more than the last layer, a second head serves bare features.
    heads = [cv.refit()]
    if heads[0].keys != (OUTPUT_KEY,):
        heads.append(cv.refit(lambda candidate: candidate.reads_only_output))

    # 5. Learn what is out of distribution.
    exemplars = choose_exemplars(data.targets, cv.seed, preferred_exemplars)
    detector: Detector
    if cv.is_calibrated:
        detector = MahalanobisDetector.fit(features, data.targets, small_folds(data, cv.seed), cv.scored)
    else:
        detector = NearestExemplarDetector.fit(features.output, data.targets, exemplars)

    # 6. Keep the labelled images' features, for updates and galleries.
    return Model(
        encoders=tuple(space.encoders),
        classes=data.classes,
        heads=tuple(heads),
        detector=detector,
        reference=ReferenceSet.of(data, features, cv.calibrated_logits_by_row(), exemplars),
        history=History(data.digests),
        learner=cv.main_learner,
        calibrated=cv.is_calibrated,
        settings=space.settings(),
    )


def with_augmentation(features: FeatureSet, data: Dataset, space: SearchSpace, device: torch.device) -> FeatureSet:
    plan = space.augmentation_for(data)
    return replace(features, plan=plan, augmented=extract_augmented(data, space.encoders[0], plan, device))


def rows_to_score(data: Dataset, space: SearchSpace, selection: SelectionOptions) -> tuple[Array, Leakage]:
    return scorable_rows(data, space.histories, selection, lambda untouched, _: len(untouched) >= LEAST_SCORED)


def _with_two_classes(data: Dataset) -> Dataset:
    require(len(data.classes) >= 2, "A classifier needs two classes. Put each class in a folder of its own.")
    return data
