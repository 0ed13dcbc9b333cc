"""A quick trial of the encoders that a thorough fit would use: a sample of the photos, one learner, no augmentation."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from shotgap._utils.messages import note, option, silenced
from shotgap._utils.options.checked import Options
from shotgap.data.dataset import Array, Dataset
from shotgap.encoders import choose
from shotgap.encoders.extract import extract_features
from shotgap.encoders.feature_set import FeatureKey, FeatureSet, score_key
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.pipeline import search_space
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.search_space import SearchSpace, search_space_for
from shotgap.pipeline.trial import trial_rows
from shotgap.pipeline.zero_shot import useful_zero_shot

_LEARNER = "lda@0.9"


@dataclass(frozen=True, eq=False)
class EncoderTrial:
    """Held-out logits of the same photos under the same folds, on the model's own features and on the others."""

    encoders: list[str]  # those that the model lacks
    data: Dataset
    classes: list[str]  # the columns of the logits
    targets: Array
    own_logits: Tensor
    other_logits: Tensor


def try_other_encoders(cv: CrossValidation, options: Options) -> EncoderTrial | None:
    """None where the model has them all. Raises an InputError where one cannot be had."""
    rows = trial_rows(cv.data.targets, cv.scored, cv.folds, cv.seed)
    data, options = cv.data.select(rows), replace(options, images=replace(options.images, image_size=None))
    if not {choose.DEFAULT_ENCODER, search_space.SECOND_ENCODER} <= {one.name for one in cv.space.encoders}:
        note(
            f"Trying the encoders of {option('effort', 'thorough')} on {len(data)} photos. Their first use downloads "
            f"0.9 GB; {option('skip_trial', True)} leaves this out."
        )
    encoders = search_space_for(data, options, "thorough", None).encoders
    own = {(one.name, one.resize_settings) for one in cv.space.encoders}
    lacking = [one.name for one in encoders if (one.name, one.resize_settings) not in own]
    if not lacking:
        return None
    space = SearchSpace([use_intermediate_layers(one, data) for one in encoders], learner=_LEARNER)
    space = replace(space, uses_names=True, descriptions=cv.space.descriptions)
    own_features = cv.features.to(torch.device("cpu")).select(rows)
    features = extract_features(data, space.encoders, options.device)[1]
    if score := score_key(cv.features.keys):  # a thorough fit would have the patches too
        own_patches = {
            key.name: vectors for key, vectors in own_features.pooled.items() if key.encoder == score.encoder
        }
        patches = {FeatureKey(len(encoders), name): vectors for name, vectors in own_patches.items()}
        features, space = FeatureSet({**features.pooled, **patches}), replace(space, normal=cv.space.normal)
    with silenced():
        zero_shot = useful_zero_shot(data, features, space)
    other = CrossValidation(data, features.to(options.device), space, cv.seed, zero_shot=zero_shot)
    baseline = CrossValidation(data, own_features.to(options.device), replace(cv.space, learner=_LEARNER), cv.seed)
    return EncoderTrial(
        lacking, other.scored_data, data.classes, other.targets, baseline.held_out_logits, other.held_out_logits
    )
