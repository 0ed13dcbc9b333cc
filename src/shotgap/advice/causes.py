"""Why the classifier errs: what was found in the user's data, and what to do about it."""

from dataclasses import dataclass

from shotgap._utils.messages import count
from shotgap.advice.actions import Action
from shotgap.metrics.intervals import Estimate


@dataclass(frozen=True)
class Cause:
    """One reason for the error. `points` is the share of all answers that it costs, where that can be measured."""

    kind: str  # "chance"
    title: str
    points: float | None
    evidence: str
    examples: list[str]  # the paths of photos that show it
    action: Action


def chance(accuracy: Estimate, classes: int, action: Action) -> Cause:
    evidence = (
        f"Among {count(classes, 'class')}, guessing or always naming the largest gets {1 / classes:.0%}, "
        f"and the accuracy's confidence interval is {accuracy.low:.0%} to {accuracy.high:.0%}."
    )
    return Cause("chance", "The accuracy cannot be told from chance.", None, evidence, [], action)
