"""Transductive prediction: a model's answers, corrected by what the batch itself shows."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from shotgap._utils.hardware import choose_device
from shotgap._utils.messages import option, require
from shotgap._utils.options.read import ReadOptions
from shotgap.encoders.feature_set import FeatureSet, stacked
from shotgap.inference.answers import AnswerBatch
from shotgap.inference.predictor import Device
from shotgap.learners.base import Support
from shotgap.learners.prototypes import prototypes
from shotgap.learners.registry import is_built_in, learner_for_any_width
from shotgap.learners.transductive import METHODS, refine, shares_of
from shotgap.model.classifier import Classifier
from shotgap.model.feature_groups import FeatureSpace, group_of_all
from shotgap.model.input_features import input_batches

_ROUNDS = 3
_SURENESS = 4  # an image's weight is its confidence to this power, so that doubtful ones teach little


def refined_answers(
    model: Classifier, inputs: Any, reading: ReadOptions, device: Device, method: str, with_heat: bool
) -> Iterator[AnswerBatch]:
    """Every batch is read before one is answered."""
    require(
        not model.is_detector,
        f"{option('transductive')} moves the means of classes, and a detector knows only one. Leave it out.",
    )
    batches = list(input_batches(inputs, model.encoders, model.width, reading, choose_device(device), with_heat))
    readable = [batch.features for batch in batches if len(batch.features)]
    logits = refined_logits(model, stacked(readable), method) if readable else torch.zeros(0, len(model.classes))
    yield from map(model.answer, batches, logits.split([len(batch.features) for batch in batches]))


@torch.no_grad()
def refined_logits(model: Classifier, features: FeatureSet, method: str) -> Tensor:
    """For a whole batch at once."""
    head = model.head_for(features)
    support, batch = _in_one_space(model, features.only(head.keys))
    logits, present = head.logits(features), torch.ones(batch.shape[:2], dtype=torch.bool)
    # A stored name may be a plug-in's, and opening a model must never import one.
    learner = learner_for_any_width(model.learner if is_built_in(model.learner) else "pn", model.width)

    # The model may be an ensemble, with augmentation. So it keeps its answers, and takes only the refit's change.
    before = _centred(learner(support).logits(batch)[0])
    scale = _centred(logits).std(correction=0) / before.std(correction=0).clamp(min=1e-9)
    if learner is prototypes:
        after = _centred(refine(METHODS[method], learner, support, batch, present).logits(batch)[0])
        return logits + scale * (after - before)

    # The class means would label the batch worse than such a learner does. They only say which images are of no class.
    belonging = shares_of(METHODS[method], support, batch, present)[0].sum(dim=0)
    refined = logits
    for _ in range(_ROUNDS):
        confidence, guesses = refined.softmax(dim=1).max(dim=1)
        weights = torch.cat([torch.ones(support.labels.shape[1]), belonging * confidence**_SURENESS])
        rows, labels = torch.cat([support.features, batch], dim=1), torch.cat([support.labels[0], guesses])
        refit = learner(Support.balanced(rows, labels[None], support.way, weights[None]))
        after = _centred(refit.logits(batch)[0])
        refined = logits + scale * (after * before.std(correction=0) / after.std(correction=0).clamp(min=1e-9) - before)
    return refined


def _in_one_space(model: Classifier, features: FeatureSet) -> tuple[Support, Tensor]:
    """All the labelled images and the batch, in the group of all the batch's features."""
    both, labelled = stacked([model.reference.features_like(features), features]), len(model.reference)
    rows = FeatureSpace(both, group_of_all(both.keys), labelled).rows[None]
    return Support.balanced(rows[:, :labelled], model.reference.targets[None], len(model.classes)), rows[:, labelled:]


def _centred(logits: Tensor) -> Tensor:
    return logits - logits.mean(dim=1, keepdim=True)
