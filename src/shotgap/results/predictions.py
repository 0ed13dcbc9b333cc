"""What `predict` returns. It is apart from the other outcomes, whose parts import torch."""

from dataclasses import dataclass

from shotgap.inference.prediction import Prediction
from shotgap.results.base import Result


@dataclass(frozen=True)
class Sorted:
    """How many photos were copied into `path`, by where they went."""

    path: str
    sure: int
    doubtful: int
    unfamiliar: int
    already_there: int
    sure_from: float  # the confidence that parts the sure from the doubtful


@dataclass(frozen=True, kw_only=True, repr=False)
class Predictions(Result):
    """What `predict` returns. With `out`, the rows go to the file as they come, and `predictions` is None."""

    path: str | None
    images: int
    abstained: int  # labels left blank for low confidence
    unfamiliar: int
    unreadable: int
    calibrated: bool
    transductive: bool
    predictions: list[Prediction] | None
    rejected: int = 0  # labels left blank for being unfamiliar; one may count as `abstained` too
    sorted: Sorted | None = None
    report: str | None = None
    labelled_in_report: int = 0  # how many of the model's own photos the gallery shows

    def _headlines(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("images", "abstained", "unfamiliar", "unreadable", "path")}
