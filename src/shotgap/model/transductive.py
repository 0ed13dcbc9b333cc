"""Transductive prediction: a model's answers, corrected by what the batch itself shows."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from shotgap._utils.hardware import choose_device
from shotgap._utils.options.read import ReadOptions
from shotgap.encoders.pooling import OUTPUT
from shotgap.inference.answers import AnswerBatch
from shotgap.inference.predictor import Device
from shotgap.learners.base import Support, unit_length
from shotgap.learners.prototypes import prototypes
from shotgap.learners.registry import is_built_in
from shotgap.learners.transductive import METHODS, refine, shares_of
from shotgap.model.inputs import input_batches
from shotgap.model.model import Model
from shotgap.pipeline.fitting import head_for
from shotgap.pipeline.mixes import Block, Space, mixes_of

_ROUNDS = 3
_SURENESS = 4  # an image's weight is its confidence to this power, so that doubtful ones teach little


def refined_answers(
    model: Model, inputs: Any, reading: ReadOptions, device: Device, method: str
) -> Iterator[AnswerBatch]:
    """Every batch is read before one is answered."""
    batches = list(input_batches(inputs, model.encoders, model.width, reading, choose_device(device)))
    sizes = [len(batch.blocks[0]) for batch in batches]
    # A feature file among photos may have fewer read-outs than they do.
    blocks = [
        torch.cat(parts) for parts in zip(*(batch.blocks for batch in batches if len(batch.blocks[0])), strict=False)
    ]
    logits = refined_logits(model, blocks, method) if blocks else torch.zeros(0, len(model.classes))
    yield from map(model.answer, batches, logits.softmax(dim=1).split(sizes))


@torch.no_grad()
def refined_logits(model: Model, blocks: Sequence[Tensor], method: str) -> Tensor:
    """For a whole batch at once. `blocks` are as `Model.classify` takes them."""
    blocks = blocks[:1] if model.blend is None else blocks  # the further layers have not earned a place
    support, batch = _in_one_space(model, blocks)
    logits, present = model.logits(blocks), torch.ones(batch.shape[:2], dtype=torch.bool)
    # A stored name may be a plug-in's, and opening a model must never import one.
    learner = head_for(model.learner if is_built_in(model.learner) else "pn", model.width)

    # The model may be a blend, and may have seen views. So it keeps its answers, and takes only the refit's change.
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
        features, labels = torch.cat([support.features, batch], dim=1), torch.cat([support.labels[0], guesses])
        refit = learner(Support.balanced(features, labels[None], support.way, weights[None]))
        after = _centred(refit.logits(batch)[0])
        refined = logits + scale * (after * before.std(correction=0) / after.std(correction=0).clamp(min=1e-9) - before)
    return refined


def _in_one_space(model: Model, blocks: Sequence[Tensor]) -> tuple[Support, Tensor]:
    """All the labelled images and the batch, under the mix of every read-out that the batch has."""
    labelled, targets = model.labelled, model.labelled_targets
    if labelled is None or targets is None:  # format 1 kept only the exemplars
        labelled, targets = model.exemplars, model.exemplar_targets
    names = [(place, name) for place, encoder in enumerate(model.encoders) for name in (OUTPUT, *encoder.pooled_names)]
    widths = [block.shape[1] for block in blocks]
    known = labelled[:, : sum(widths)].float().split(widths, dim=1)
    joined = [
        Block(*name, unit_length(torch.cat([own, block])))
        for name, own, block in zip(names, known, blocks, strict=False)
    ]
    rows = Space(joined, mixes_of(joined, ())[:2][-1], len(targets)).rows[None]
    return Support.balanced(rows[:, : len(targets)], targets[None], len(model.classes)), rows[:, len(targets) :]


def _centred(logits: Tensor) -> Tensor:
    return logits - logits.mean(dim=1, keepdim=True)
