"""A model from good parts alone. It calls a photo `anomaly` where its score passes the threshold."""

import math
from dataclasses import replace

import numpy as np
import torch

from shotgap._utils.messages import count, option, require, warn
from shotgap._utils.options.checked import Options
from shotgap.data.dataset import Dataset
from shotgap.data.decode import decode_batches, without_unreadable
from shotgap.data.leakage import History
from shotgap.encoders.arithmetic import embedding_arithmetic
from shotgap.encoders.augmentation import Augmentation
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import FeatureKey, FeatureSet
from shotgap.encoders.patch_gaussian import scores_in
from shotgap.encoders.pooling import SCORE
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.inference.normal_class import ANOMALY, NormalClass, says_normal, threshold_of
from shotgap.learners.base import Linear
from shotgap.metrics.folds import cross_fit_folds
from shotgap.model.head import Head
from shotgap.model.model import Model
from shotgap.model.ood import FURTHEST, NearestExemplarDetector
from shotgap.model.reference_set import ReferenceSet, choose_exemplars
from shotgap.pipeline.good_parts import scores_of
from shotgap.pipeline.patch_features import patch_features
from shotgap.pipeline.resolution import untested_patches
from shotgap.pipeline.search_space import SearchSpace

_COPIES = 4
_SURE = 0.95  # of a typical normal photo


def fit_detector(data: Dataset, space: SearchSpace, options: Options) -> tuple[Model, Dataset]:
    """And the photos that could be read."""
    _check_options(data.classes[0], space, options)
    whole = use_intermediate_layers(space.encoders[0], data.select(np.arange(1)))
    start = untested_patches(data, space)
    if options.reading.skip_bad:
        data = without_unreadable(data, start.preprocessing.resize_settings)
    folds = cross_fit_folds(data.targets, data.group_ids, options.seed)
    learned = patch_features(start, data, folds, None, options.device, nested=False)
    features, encoders = learned.added_to(FeatureSet({}), 0), [learned.encoder_like(whole)]
    space = replace(space, encoders=encoders, normal_scores=scores_of(learned.is_held_out, data, features))
    return build_detector(data, features, space, data, options), data


def _check_options(name: str, space: SearchSpace, options: Options) -> None:
    require(name != ANOMALY, f"A detector learns from good parts, and this class is named {ANOMALY}.")
    has_one_encoder = len(space.encoders) == 1 or space.effort == "thorough"
    require(
        space.tiles != 0 and space.learner == "auto" and has_one_encoder and not options.images.mirror,
        f"One class gives a detector, which reads the patches of one encoder. Leave out {option('tiles', 0)}, "
        f"{option('learner')}, {option('mirror')} and any second {option('encoder')}; or add a class.",
    )
    if not says_normal(name) and options.inspection.normal is None:
        warn(
            f"There is only one class, so {name} is taken for good parts, and the model is a detector. If that is "
            f"meant, give {option('normal', name)}. A classifier needs two classes, each in a folder of its own."
        )


def build_detector(
    data: Dataset, features: FeatureSet, space: SearchSpace, at_hand: Dataset, options: Options
) -> Model:
    """`at_hand` has the images of some of the data."""
    require(
        not space.recall, "A recall can only be promised from labelled defects. For a detector, set its false alarms."
    )
    (name,), encoder, scores = data.classes, space.encoders[0], space.normal_scores
    normal = NormalClass(name=name, is_alone=True, false_alarms=space.false_alarms).with_scores(scores)
    if not scores:
        warn(
            f"{'One photo' if len(data) == 1 else 'One part, in ' + count(len(data), 'photo') + ','} cannot show how "
            "good parts vary, so the threshold is a guess from shifted copies, and its false-positive rate is not "
            "known. The anomaly score still ranks photos. Add photos of other good parts: ten or more if you can."
        )
        scores = _scores_of_copies(at_hand, encoder, options.device)
        normal = normal.model_copy(update={"threshold": threshold_of(scores, space.false_alarms)})
    classes, exemplars = sorted([name, ANOMALY]), choose_exemplars(data.targets, options.seed)
    assert normal.threshold is not None
    heads = _heads(features, classes.index(ANOMALY), normal.threshold, float(np.median(scores)))
    reference = ReferenceSet.of(data, features, heads[0].logits(features), exemplars)
    return Model(
        encoders=(encoder,),
        classes=classes,
        heads=heads,
        detector=NearestExemplarDetector(features.output[exemplars], FURTHEST),  # `anomaly` says that already
        reference=replace(reference, targets=torch.full((len(data),), classes.index(name))),
        history=History(data.digests),
        learner="a Gaussian of patches",
        calibrated=False,
        settings=space.settings(),
        normal=normal,
    )


def _heads(features: FeatureSet, anomaly: int, threshold: float, typical: float) -> tuple[Head, Head]:
    """The feature is (score, 1) at unit length, so these logits are equal just where the score is the threshold."""
    slope = math.log(_SURE / (1 - _SURE)) * math.hypot(typical, 1) / max(threshold - typical, 0.05 * threshold)
    weights = {key: torch.zeros(1, 2, rows.shape[1]) for key, rows in features.pooled.items()}
    weights[FeatureKey(0, SCORE)][0, anomaly] = slope * torch.tensor([1, -threshold])
    bias = torch.zeros(1, 2)
    return (
        Head(features.keys, Linear(torch.cat(list(weights.values()), dim=2), bias)),
        Head(features.keys[:1], Linear(weights[features.keys[0]], bias.clone())),
    )


@torch.no_grad()
def _scores_of_copies(data: Dataset, encoder: Encoder, device: torch.device) -> list[float]:
    assert encoder.resize_settings is not None
    encoder.place_on(device)
    pixels = torch.from_numpy(next(decode_batches(data, np.arange(1), encoder.resize_settings, 1)).pixels).to(device)
    copies = (Augmentation(number) for number in range(_COPIES))
    with embedding_arithmetic(device):
        found = [encoder.extract(one.apply(pixels, one.digests(data.digests[:1])))[SCORE] for one in copies]
    return list(scores_in(torch.cat(found)).clamp(min=1e-6).tolist())
