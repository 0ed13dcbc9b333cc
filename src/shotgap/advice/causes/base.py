"""What every cause has: a measurement on the user's data, its cost, the photos that show it, and an action."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from shotgap.advice.actions import Action
from shotgap.advice.learning_curve import LearningCurve
from shotgap.advice.situation import Situation
from shotgap.inference.pictures import Picture

MOST_SHOWN = 6  # photos of one sort


@dataclass(frozen=True)
class Cause:
    """One reason for the error. `points` is the share of all answers that it costs, where that can be measured."""

    kind: str
    title: str
    points: float | None
    evidence: str
    action: Action
    pictures: Sequence[Picture] = field(default=(), repr=False, compare=False)
    part: str | None = None  # of the stated error: "floor" or "discrepancy". The others lie outside it.
    classes: Sequence[str] = ()  # those that it is about, where it is not about all
    label: str | None = None  # the one that it is about, in a multi-label diagnosis
    examples: list[str] = field(init=False)  # the paths of the pictures

    def __post_init__(self) -> None:
        object.__setattr__(self, "examples", [picture.path for picture in self.pictures])


@dataclass(frozen=True)
class Finding:
    """A cause as it would be reported. It is found if one of its `signs` reaches that sign's threshold."""

    cause: Cause
    signs: Mapping[str, float] = field(default_factory=dict)  # with none, it is certain
    explains: Sequence[int] = ()  # the mistakes that it accounts for, as places among the scored images

    def is_found(self, thresholds: Mapping[str, float]) -> bool:
        return not self.signs or any(strength >= thresholds[sign] for sign, strength in self.signs.items())


Found = Mapping[str, Finding]  # by kind


class Measure(Protocol):
    def __call__(self, situation: Situation, found: Found) -> Finding | None:
        """None where nothing points to this cause. `found` has those that were looked for before it, and found."""


def explained(found: Found) -> list[int]:
    return [place for one in found.values() for place in one.explains]


def lasting_points(found: Found) -> float:
    """Of the error that neither more labels of the same sort nor better features would remove."""
    return sum(one.cause.points or 0.0 for one in found.values() if one.explains)


def curve_under(situation: Situation, found: Found) -> LearningCurve:
    """The learning curve, whose floor holds the causes that were found in it."""
    from_encoder = found["features"].cause.points if "features" in found else None
    return replace(situation.curve, lasting=lasting_points(found), from_encoder=from_encoder or 0.0)
