"""What a fit tried, and what each step of it gained."""

from collections.abc import Sequence
from dataclasses import dataclass

from shotgap.pipeline.candidates import Candidate, Filter, any_candidate
from shotgap.pipeline.cross_validation import CrossValidation


@dataclass(frozen=True)
class Tried:
    """One candidate. `accuracy` is its own in cross-validation, and `weight` its share of the model."""

    features: str
    augmentation: str
    learner: str
    accuracy: float
    weight: float


@dataclass(frozen=True)
class Step:
    """The ensemble of all the candidates up to this step. `weight` is the model's share that needs the step."""

    name: str
    accuracy: float
    gain: float  # over the first step
    weight: float


# In order: each step's name, and whether a candidate needs it.
_STEPS: dict[str, Filter] = {
    "the last layer": any_candidate,
    "intermediate layers": lambda candidate: not (candidate.group.is_last_layers or candidate.group.reads_patches),
    "zoom and shift augmentation": lambda candidate: bool(candidate.augmentations),
    "mirror augmentation": lambda candidate: candidate.mirrors,
    "quarter-turn augmentation": lambda candidate: candidate.turns,
    "further encoders": lambda candidate: any(candidate.group.encoders) and not candidate.group.reads_patches,
    "zero-shot from class names": lambda candidate: candidate.is_zero_shot,
    "patches": lambda candidate: candidate.group.reads_patches,
}


def steps_of(cv: CrossValidation) -> list[Step]:
    """None where too few images were scored to tell the steps apart."""
    taken = [(name, needs) for name, needs in _STEPS.items() if cv.is_calibrated and any(map(needs, cv.candidates))]
    weights, steps = cv.ensemble.weights(any_candidate), list[Step]()
    for place, (name, needs) in enumerate(taken):
        later = [later_needs for _, later_needs in taken[place + 1 :]]
        within = {candidate for candidate in cv.candidates if not any(step(candidate) for step in later)}
        accuracy = cv.score(cv.logits_of(within.__contains__)).mean
        gain = accuracy - steps[0].accuracy if steps else 0.0
        steps.append(Step(name, accuracy, gain, float(weights[cv.ensemble.marks(needs)].sum())))
    return steps


def tried_in(cv: CrossValidation) -> list[Tried]:
    """The heaviest first; and likewise none."""
    if not cv.is_calibrated:
        return []
    tried = [
        Tried(one.group.name, _augmentation_of(one), one.learner, cv.score(logits).mean, weight)
        for one, logits, weight in zip(
            cv.candidates, cv.logits, cv.ensemble.weights(any_candidate).tolist(), strict=True
        )
    ]
    return sorted(tried, key=lambda one: (-one.weight, -one.accuracy))


def describe_ensemble(candidates: Sequence[Tried], learner: str, encoder: str) -> str:
    members = sum(candidate.weight > 0 for candidate in candidates)
    return f"an ensemble of {members} linear heads on {encoder}" if members > 1 else f"{learner} on {encoder}"


def _augmentation_of(candidate: Candidate) -> str:
    kinds = {"zoomed": bool(candidate.augmentations), "mirrored": candidate.mirrors, "turned": candidate.turns}
    return ", ".join(kind for kind in kinds if kinds[kind]) or "none"
