"""What `fit` tried, and what each step of it gained."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from shotgap.pipeline.blending import Trials
from shotgap.pipeline.candidates import Candidate
from shotgap.pipeline.evidence import Filter


@dataclass(frozen=True)
class Tried:
    """One candidate. `accuracy` is its own in cross-validation, and `weight` its share of the model."""

    read_outs: str
    views: str
    learner: str
    accuracy: float
    weight: float


@dataclass(frozen=True)
class Step:
    """The blend of all the candidates up to this step. `weight` is the model's share that needs the step."""

    name: str
    accuracy: float
    gain: float  # over the first step
    weight: float


# In order: each step's name, and whether a candidate needs it.
_STEPS: dict[str, Filter] = {
    "the last layer": lambda candidate: True,
    "further read-outs": lambda candidate: not candidate.mix.is_last_layers,
    "zoomed and shifted views": lambda candidate: bool(candidate.views),
    "mirrored views": lambda candidate: candidate.mirrors,
    "quarter-turned views": lambda candidate: candidate.turns,
    "further encoders": lambda candidate: any(candidate.mix.encoders),
    "class names": lambda candidate: candidate.is_names,
}


def describe_blend(candidates: Sequence[Tried], learner: str, encoder: str) -> str:
    blended = sum(candidate.weight > 0 for candidate in candidates)
    return (
        f"a blend of {blended} of {len(candidates)} candidates on {encoder}"
        if blended > 1
        else f"{learner} on {encoder}"
    )


def share_of(trials: Trials, weights: Tensor, is_counted: Filter) -> float:
    return float(weights[trials.evidence.marks(is_counted)].sum())


def steps_of(trials: Trials, weights: Tensor) -> list[Step]:
    taken = [(name, needs) for name, needs in _STEPS.items() if any(map(needs, trials.candidates))]
    steps: list[Step] = []
    for place, (name, needs) in enumerate(taken):
        later = [later_needs for _, later_needs in taken[place + 1 :]]
        within = {candidate for candidate in trials.candidates if not any(step(candidate) for step in later)}
        accuracy = trials.accuracy_of(trials.blended_logits(within.__contains__)).mean
        gain = accuracy - steps[0].accuracy if steps else 0.0
        steps.append(Step(name, accuracy, gain, share_of(trials, weights, needs)))
    return steps


def tried_in(trials: Trials, weights: Tensor) -> list[Tried]:
    """The heaviest first."""
    tried = [
        Tried(one.mix.name, _views_of(one), one.learner, trials.accuracy_of(logits).mean, weight)
        for one, logits, weight in zip(trials.candidates, trials.logits, weights.tolist(), strict=True)
    ]
    return sorted(tried, key=lambda one: (-one.weight, -one.accuracy))


def _views_of(candidate: Candidate) -> str:
    kinds = {"zoomed": bool(candidate.views), "mirrored": candidate.mirrors, "turned": candidate.turns}
    return ", ".join(kind for kind in kinds if kinds[kind]) or "none"
