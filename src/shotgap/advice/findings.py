"""What a diagnosis finds, as plain data."""

from dataclasses import dataclass, field

from shotgap.advice.actions import Verdict
from shotgap.advice.causes.base import Cause
from shotgap.advice.forecast import CurvePoint, Target
from shotgap.advice.label_issues import LabelIssue
from shotgap.metrics.confusions import Confusion
from shotgap.metrics.intervals import Estimate
from shotgap.metrics.multi_label import MultiLabelScores
from shotgap.pipeline.summary import Step


@dataclass(frozen=True)
class ModelError:
    name: str
    images: int
    error: float


@dataclass(frozen=True)
class ModelSummary:
    """`floor` is the error that is forecast at `floor_shots` labels a class, and `recoverable` the rest of today's."""

    accuracy: Estimate | None
    description: str
    effort: str
    scored_images: int
    steps: list[Step]
    floor: Estimate | None = None
    recoverable: float | None = None
    floor_shots: int | None = None
    expected_accuracy: float | None = None  # of the model on all the labels, where near misses count too
    classes: list[ModelError] = field(default_factory=list)


@dataclass(frozen=True)
class NewPhotosSummary:
    images: int  # that were looked at
    accuracy: Estimate  # the share of right answers that is expected there
    unfamiliar: float  # the share that `predict` would flag
    differences: list[str]  # from the labelled photos, such as "darker"


@dataclass(frozen=True, kw_only=True)
class Findings:
    causes: list[Cause] = field(default_factory=list)  # only those that were found, the weightiest first
    model: ModelSummary | None = None  # None in a diagnosis of one learner in episodes
    multi_label: MultiLabelScores | None = None  # which stands in place of `model`
    new: NewPhotosSummary | None = None
    not_measured: dict[str, str] = field(default_factory=dict)  # for each kind of cause that could not be, why
    verdict: Verdict | None = None
    confusions: list[Confusion] = field(default_factory=list)
    suspects: list[LabelIssue] = field(default_factory=list)
    curve: list[CurvePoint] = field(default_factory=list)
    forecast: list[CurvePoint] = field(default_factory=list)
    target: Target | None = None
