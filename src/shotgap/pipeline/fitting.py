"""From the labelled read-outs to a classifier: what is tried, what is shipped, and how far to trust it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array, Dataset
from shotgap.encoders.augmentation import Augmentation
from shotgap.learners.base import Learner, Linear
from shotgap.learners.calibration import confidence_inverse_temperature
from shotgap.learners.registry import find_learner, name_of
from shotgap.metrics.accuracy import cross_validated_accuracy, draws_by_row
from shotgap.metrics.folds import cross_fit_folds, most_shots
from shotgap.metrics.intervals import Estimate
from shotgap.pipeline.accounting import Step, Tried, share_of, steps_of, tried_in
from shotgap.pipeline.augmentation import AugmentationPlan
from shotgap.pipeline.blending import Trials
from shotgap.pipeline.candidates import NAMES, Candidate, Workbench
from shotgap.pipeline.evidence import Filter, share_earned
from shotgap.pipeline.mixes import Block, Mix, mixes_of
from shotgap.pipeline.names import Names

LEAST_SCORED = 10  # images, for a choice or a calibration to mean something
HEADS = ("lda@0.1", "lda@0.9", "rr@0.1", "pn")  # what `auto` blends

NAMES_UNCHOSEN = 0.5  # their weight where no cross-validation can set it

_UNCHOSEN_HEAD = "rr@1"  # on the last layer, where no label can be held out
_FEW_LABELS_HEAD = "lda@0.9"
_HASTY_HEAD = "lda@0.5"
_UNAUGMENTED = AugmentationPlan()
_UNCALIBRATED_SPREAD = 2.0  # standard deviation of a labelled image's logits


@dataclass(frozen=True)
class Scaled:
    classifier: Linear
    scale: float  # on its logits, to make their softmax a confidence


@dataclass(frozen=True)
class Fitted:
    learner: str  # the one that weighs most
    plain: Scaled  # on the first encoder's output
    blend: Scaled | None  # on all the blocks side by side, where `plain` does not do as well
    calibrated: bool
    folds: Array
    scored: Array  # the rows that cross-validation could score
    accuracy: Estimate | None = None
    held_out_logits: Tensor | None = None  # of the scored rows; what `accuracy` comes from
    candidates: list[Tried] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    trials: Trials | None = None  # where there was enough to calibrate on

    def predict(self, read_outs: Tensor) -> Tensor:
        """From all the blocks side by side: (images, width) -> (images,)."""
        classifier = (self.blend or self.plain).classifier
        return classifier.predict(read_outs[None, :, : classifier.weight.shape[2]])[0]


def head_for(choice: str | Learner, width: int) -> Learner:
    """A mix can have any width, so LDA's shrinkage is always that for features as wide as the encoder's output."""
    learner: Callable[..., Linear] = find_learner(choice)
    is_lda = isinstance(choice, str) and choice.strip().partition("@")[0] == "lda"
    return partial(learner, width=width) if is_lda else learner


@torch.no_grad()
def fit_classifier(
    data: Dataset,
    scorable: Array,
    blocks: Sequence[Block],
    learner: str | Learner,
    seed: int,
    augmentation: AugmentationPlan = _UNAUGMENTED,
    encoder_names: Sequence[str] = (),
    names: Names | None = None,
) -> Fitted:
    """Every row is fitted on, and only the `scorable` ones are scored."""
    folds = cross_fit_folds(data.targets, data.group_ids, seed)
    scored = (most_shots(data.targets, folds) > 0)[data.targets] & scorable
    calibrated = bool(scored.sum() >= LEAST_SCORED)
    can_compare = len(np.unique(data.targets[scored])) > 1
    heads: Sequence[str | Learner] = [learner]
    if learner == "auto":
        heads = [_UNCHOSEN_HEAD] if not can_compare else HEADS if calibrated else [_UNCHOSEN_HEAD, _FEW_LABELS_HEAD]
    learners = {name_of(head): head_for(head, blocks[0].rows.shape[1]) for head in heads}
    bench = Workbench(data, folds, blocks, augmentation, learners | ({NAMES: names} if names else {}))
    mixes = mixes_of(blocks, encoder_names)

    simplest = Candidate(_last_layers(mixes), (), next(iter(learners)))
    if not calibrated:
        rival = Candidate(mixes[:2][-1], _gentle(augmentation.views), [*learners][-1]) if can_compare else None
        return _fit_uncalibrated(bench, simplest, rival, names, scored)
    candidates = list(dict.fromkeys([replace(simplest, mix=mixes[0]), simplest]))
    if can_compare:
        candidates = [
            Candidate(mix, views, name)
            for mix in mixes
            for views in (_view_sets(augmentation.views) if 0 in mix.encoders else [()])
            for name in learners
        ]
    if names is not None:
        candidates.append(_by_names(names, blocks))

    trials = Trials(bench, candidates, scored)
    weights = trials.evidence.weights(_any)
    plain = _calibrated(trials, _on_last_layer, trials.blended_logits(_on_last_layer))
    shipped = _calibrated(trials, _any, trials.held_out_logits)
    return Fitted(
        max(learners, key=lambda name: share_of(trials, weights, lambda candidate: candidate.learner == name)),
        *_plain_and_blend(plain, shipped, blocks),
        calibrated=True,
        folds=folds,
        scored=scored,
        accuracy=trials.accuracy_of(trials.held_out_logits),
        held_out_logits=trials.held_out_logits,
        candidates=tried_in(trials, weights),
        steps=steps_of(trials, weights),
        trials=trials,
    )


@torch.no_grad()
def fit_in_haste(data: Dataset, blocks: Sequence[Block], seed: int) -> Linear:
    """A calibrated blend of the mixes under one learner, with no accuracy, for someone who is waiting."""
    folds = cross_fit_folds(data.targets, data.group_ids, seed)
    scored = (most_shots(data.targets, folds) > 0)[data.targets]
    bench = Workbench(data, folds, blocks, _UNAUGMENTED, {_HASTY_HEAD: head_for(_HASTY_HEAD, blocks[0].rows.shape[1])})
    candidates = [Candidate(mix, (), _HASTY_HEAD) for mix in mixes_of(blocks, ())]
    if scored.sum() >= LEAST_SCORED and len(np.unique(data.targets[scored])) > 1:
        return Trials(bench, candidates, scored).fit_blend(_any)
    unsure = _uncalibrated(bench, candidates[0])
    return Linear(unsure.scale * unsure.classifier.weight, unsure.scale * unsure.classifier.bias)


def _any(_: Candidate) -> bool:
    return True


def _on_last_layer(candidate: Candidate) -> bool:
    return candidate.mix.is_plain and not candidate.is_names


def _last_layers(mixes: Sequence[Mix]) -> Mix:
    """Of every encoder."""
    return max((mix for mix in mixes if mix.is_last_layers), key=lambda mix: len(mix.encoders))


def _gentle(views: Sequence[Augmentation]) -> tuple[Augmentation, ...]:
    """Those that change no image's class, whatever the classes are."""
    return tuple(view for view in views if not view.mirrored and not view.turned)


def _view_sets(views: Sequence[Augmentation]) -> list[tuple[Augmentation, ...]]:
    """None; and the gentle ones, with and without mirrors, and with and without quarter turns."""
    sets = [
        tuple(view for view in views if view.mirrored <= mirrors and view.turned <= turns)
        for mirrors in (False, True)
        for turns in (False, True)
    ]
    return list(dict.fromkeys([(), *sets]))


def _by_names(names: Names, blocks: Sequence[Block]) -> Candidate:
    shares = [float(place == names.block) for place in range(len(blocks))]
    return Candidate(Mix.of("last layer", shares, blocks), (), NAMES)


def _scored_alone(bench: Workbench, candidate: Candidate, scored: Array) -> tuple[Estimate, Tensor]:
    """Its accuracy, and its logits out of fold."""
    logits = bench.out_of_fold_logits([candidate])[0, scored]
    is_right = logits.argmax(dim=1).numpy() == bench.data.targets[scored]
    return cross_validated_accuracy(is_right, bench.data.select(scored)), logits


def _fit_uncalibrated(
    bench: Workbench, simplest: Candidate, rival: Candidate | None, names: Names | None, scored: Array
) -> Fitted:
    """For too few images to calibrate on, or to choose among many candidates. One rival can still earn a share.

    Names learn from none of the images, so all of those can say how good they are.
    """
    shipped, learner = _uncalibrated(bench, simplest), simplest.learner
    accuracy, logits = _scored_alone(bench, simplest, scored) if scored.any() else (None, None)
    if rival is not None and logits is not None:
        other, other_logits = _uncalibrated(bench, rival), _scored_alone(bench, rival, scored)[1]
        held_out, targets = bench.data.select(scored), torch.from_numpy(bench.data.targets[scored])
        of_rival, of_simplest = ((own.argmax(dim=1) != targets).numpy() for own in (other_logits, logits))
        share = share_earned(draws_by_row(held_out) @ (of_simplest.astype(float) - of_rival))
        factor = share * other.scale / shipped.scale
        shipped = Scaled(_sum(1 - share, shipped.classifier, factor, other.classifier), shipped.scale)
        logits, learner = (1 - share) * logits + factor * other_logits, rival.learner if share > 0.5 else learner
        accuracy = cross_validated_accuracy((logits.argmax(dim=1) == targets).numpy(), held_out)
    if names is not None:
        factor = NAMES_UNCHOSEN * names.evidence(bench.blocks, bench.data)[0] / shipped.scale
        prior = bench.fit(_by_names(names, bench.blocks))
        shipped = Scaled(_sum(1, shipped.classifier, factor, prior), shipped.scale)
    plain = _uncalibrated(bench, replace(simplest, mix=mixes_of(bench.blocks, ())[0]))
    return Fitted(
        learner, *_plain_and_blend(plain, shipped, bench.blocks), False, bench.folds, scored, accuracy, logits
    )


def _sum(factor: float, first: Linear, other_factor: float, second: Linear) -> Linear:
    return Linear(
        factor * first.weight + other_factor * second.weight, factor * first.bias + other_factor * second.bias
    )


def _uncalibrated(bench: Workbench, candidate: Candidate) -> Scaled:
    classifier = bench.fit(candidate)
    sample = torch.cat([block.rows[: min(len(bench.data), 1000)] for block in bench.blocks], dim=1)
    spread = classifier.logits(sample[None]).std(dim=2).mean().clamp(min=1e-6)
    return Scaled(classifier, _UNCALIBRATED_SPREAD / float(spread))


def _calibrated(trials: Trials, is_allowed: Filter, held_out_logits: Tensor) -> Scaled:
    return Scaled(trials.fit_blend(is_allowed), confidence_inverse_temperature(held_out_logits, trials.targets))


def _plain_and_blend(plain: Scaled, shipped: Scaled, blocks: Sequence[Block]) -> tuple[Scaled, Scaled | None]:
    def on_cpu(scaled: Scaled, width: int | None) -> Scaled:
        return Scaled(Linear(scaled.classifier.weight[..., :width].cpu(), scaled.classifier.bias.cpu()), scaled.scale)

    width = blocks[0].rows.shape[1]
    if not shipped.classifier.weight[..., width:].any():
        return on_cpu(shipped, width), None
    return on_cpu(plain, width), on_cpu(shipped, None)
