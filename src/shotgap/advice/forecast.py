"""What a diagnosis says of other numbers of labels."""

from dataclasses import dataclass

from shotgap.metrics.intervals import Estimate


@dataclass(frozen=True)
class CurvePoint:
    learner: str
    shot: int
    error: Estimate | None
    measured: bool


@dataclass(frozen=True)
class Target:
    """The labels per class that reach an accuracy. `reachable` is None where there is no forecast."""

    learner: str
    accuracy: float
    reachable: bool | None
    shots: int | None = None
    low: int | None = None
    high: int | None = None
