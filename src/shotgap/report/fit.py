"""What `fit` returns and prints."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from shotgap._utils.messages import count, first_few, percent
from shotgap.advice.causes.base import Cause
from shotgap.data.class_names import NO_CLASS
from shotgap.metrics.intervals import Estimate, with_interval
from shotgap.model.model import Model
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.summary import Step, Tried, describe_ensemble, steps_of, tried_in
from shotgap.pipeline.update import Update
from shotgap.report.blocks import Block, Lines, Table
from shotgap.report.phrases import leakage_marks, saved_in, thumbnail_sentences
from shotgap.report.result import DataSummary, Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Fit(Result):
    """What `fit` returns: the `model`, and its cross-validated `accuracy`. It serves wherever a model is wanted."""

    path: str | None
    data: DataSummary
    encoder: str
    learner: str
    classes: list[str]
    accuracy: Estimate | None
    scored_images: int
    calibrated: bool
    includes_learned: bool
    includes_validation: bool
    effort: str
    pooled_features: list[str]  # of the first encoder, such as mean@6
    steps: list[Step]
    candidates: list[Tried]
    thumbnails: int = 0  # of labelled photos, that the model holds
    update: Update | None = None  # where it started from a model
    causes: list[Cause] = field(default_factory=list)  # chance or a shortcut, which put the accuracy in doubt
    model: Model = field(repr=False)

    @classmethod
    def of(
        cls,
        model: Model,
        cv: CrossValidation,
        path: str | None,
        split: str | None,
        update: Update | None,
        causes: list[Cause],
        warnings: list[str],
    ) -> Self:
        return cls(
            path=path,
            data=DataSummary.of(cv.data, split),
            effort=cv.space.effort,
            encoder=model.encoder_name,
            learner=model.learner,
            classes=model.classes,
            accuracy=cv.accuracy,
            scored_images=len(cv.targets),
            calibrated=model.calibrated,
            **vars(cv.leaks),
            pooled_features=list(model.encoder.pooled_names),
            steps=steps_of(cv),
            candidates=tried_in(cv),
            thumbnails=sum(bool(one.thumbnail) for one in model.exemplars),
            update=update,
            causes=causes,
            pictures=[picture for cause in causes for picture in cause.pictures],
            model=model,
            warnings=warnings,
        )

    def _headlines(self) -> dict[str, object]:
        doubts = {"causes": [cause.kind for cause in self.causes]} if self.causes else {}
        return {"model": self.model, "accuracy": self.accuracy, **doubts, "path": self.path}

    def _blocks(self) -> list[Block]:
        made = (
            f"Fitted {describe_ensemble(self.candidates, self.learner, self.encoder)}: "
            f"{count(self.data.classes, 'class')}, "
            f"{count(self.data.images, 'image')}{saved_in(self.path)}."
        )
        accuracy = "There are too few images to measure the accuracy."
        if self.accuracy:
            accuracy = (
                f"Cross-validated accuracy: {with_interval(self.accuracy)}%, "
                f"on {count(self.scored_images, 'image')}.{leakage_marks(self)}"
            )
        shortcuts = (cause for cause in self.causes if cause.kind == "shortcut")
        doubts = [line for one in shortcuts for line in (f"It may be a shortcut. {one.title}", f"{one.action.title}.")]
        summary = [made, accuracy, *doubts, f"Confidence is {'calibrated' if self.calibrated else 'uncalibrated'}."]
        summary += thumbnail_sentences(self.thumbnails) if self.path else []
        return [*step_blocks(self.steps), Lines(summary), *([_update_lines(self.update)] if self.update else [])]


def step_blocks(steps: Sequence[Step]) -> list[Block]:
    if len(steps) < 2:
        return []
    first, *later = steps
    rows = [[first.name, percent(first.accuracy), "", ""]]
    rows += [[f"+ {one.name}", percent(one.accuracy), f"{100 * one.gain:+.1f}", f"{one.weight:.0%}"] for one in later]
    return [Table("What was tried", ["candidates with", "accuracy", "gain", "share of the model"], rows)]


def _update_lines(update: Update) -> Lines:
    added = f"Added {count(update.new_images, 'image')} to the {update.old_images:,} that the model remembered"
    if update.new_classes:
        added += f", with {count(len(update.new_classes), 'new class')}: {first_few(update.new_classes)}"
    changes = [f"{added}."] if update.new_images else []
    if update.forgotten_images:
        changes.append(f"Forgot {count(update.forgotten_images, 'image')} that you labelled {NO_CLASS}.")
    return Lines([" ".join([*changes, "The encoders and their preprocessing are as they were."]), *update.not_redone])
