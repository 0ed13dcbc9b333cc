"""What `fit` returns and prints."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from shotgap._utils.messages import count, first_few, percent
from shotgap.advice.causes.base import Cause
from shotgap.data.dataset import Dataset
from shotgap.data.label_sets import NO_CLASS
from shotgap.data.leakage import Leakage
from shotgap.encoders.patch_backbone import patch_backbone_of
from shotgap.inference.normal_class import ANOMALY
from shotgap.metrics.intervals import Estimate, with_interval
from shotgap.metrics.multi_label import MultiLabelScores
from shotgap.model.model import Model
from shotgap.pipeline.binary_relevance import BinaryRelevance
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.recall import Recall, labels_needed, recalls_of
from shotgap.pipeline.summary import Step, Tried, describe_ensemble, steps_of, tried_in
from shotgap.pipeline.update import Update
from shotgap.pipeline.zero_shot import ZERO_SHOT
from shotgap.report.blocks import Block, Lines, Table
from shotgap.report.phrases import label_table, leakage_marks, multi_label_sentence, saved_in, thumbnail_sentences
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
    normal: str | None = None  # the class without defects
    tiles: tuple[int, int] | None = None  # across and down, where the model looks patch by patch
    anomaly_threshold: float | None = None
    false_alarms: float | None = None  # that threshold's rate among good parts; None where none could be held out
    recall: list[Recall] = field(default_factory=list)
    classes_without_photos: list[str] = field(default_factory=list)  # which it knows by their names alone
    multi_label: MultiLabelScores | None = None  # whose `accuracy` is the share of images with every label right
    model: Model = field(repr=False)

    @classmethod
    def of(
        cls,
        model: Model,
        data: Dataset | None,
        scored: CrossValidation | BinaryRelevance | None,
        path: str | None,
        split: str | None,
        update: Update | None,
        causes: list[Cause],
        warnings: list[str],
    ) -> Self:
        patched, normal = patch_backbone_of(model.encoders[-1]), model.normal
        cv = scored if isinstance(scored, CrossValidation) else None
        scores = scored.scores if isinstance(scored, BinaryRelevance) else None
        return cls(
            path=path,
            data=DataSummary(len(model.classes), 0, None, "") if data is None else DataSummary.of(data, split),
            effort=model.settings.effort,
            encoder=model.encoder_name,
            learner=model.learner,
            classes=model.classes,
            accuracy=cv.accuracy if cv else scores.accuracy if scores else None,
            multi_label=scores,
            classes_without_photos=model.classes_without_photos,
            scored_images=int(scored.scored.sum()) if scored else 0,
            calibrated=model.calibrated,
            **vars(scored.leaks if scored else Leakage()),
            pooled_features=list(model.encoder.pooled_names),
            steps=steps_of(cv) if cv else [],
            candidates=tried_in(cv) if cv else [],
            normal=normal.name if normal else None,
            tiles=(patched.tiling.columns, patched.tiling.rows) if patched else None,
            anomaly_threshold=normal.threshold if normal else None,
            false_alarms=normal.false_alarms if normal and normal.held_out_scores else None,
            recall=recalls_of(cv) if cv else [],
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
        table: Sequence[Block]
        if self.multi_label:
            table, summary = [label_table(self.multi_label)], self._of_labels(self.multi_label)
        else:
            table, summary = (
                step_blocks(self.steps),
                self._of_detector() if self.model.is_detector else self._of_classifier(),
            )
        if self.learner == ZERO_SHOT:
            made = f"Made a zero-shot model of {count(len(self.classes), 'class')} on {self.encoder}"
            summary = [f"{made}{saved_in(self.path)}.", "Its accuracy is unmeasured, and its confidence uncalibrated."]
        if self.classes_without_photos:
            summary.append(
                f"It knows only the name of {first_few(self.classes_without_photos)}. Until every class has a photo, "
                "no accuracy covers those, and nothing is flagged as unfamiliar. To add photos, update the model."
            )
        summary += thumbnail_sentences(self.thumbnails) if self.path else []
        return [*table, Lines(summary), *([_update_lines(self.update)] if self.update else [])]

    def _of_labels(self, scores: MultiLabelScores) -> list[str]:
        made = f"Fitted a linear head for each of {count(self.data.classes, 'label')} on {self.encoder}"
        return [
            f"{made}: {count(self.data.images, 'image')}{saved_in(self.path)}.",
            f"Cross-validated. {multi_label_sentence(scores)}{leakage_marks(self)}",
            *self._of_shortcuts(),
            *self._of_patches(""),
            f"The probabilities are {'calibrated' if self.calibrated else 'not all calibrated'}.",
        ]

    def _of_detector(self) -> list[str]:
        made = f"Fitted a detector on {self.encoder}, from {count(self.data.images, 'image')} of {self.normal}"
        rule = f"A photo is called {ANOMALY}"
        unknown = "How many defects it finds is not known. To measure that, evaluate it on some."
        return [f"{made}{saved_in(self.path)}.", *self._of_patches(rule), unknown]

    def _of_patches(self, rule: str) -> list[str]:
        if (patched := patch_backbone_of(self.model.encoders[-1])) is None:
            return []
        looks, normal = f"It looks patch by patch, at {patched.tiling}.", self.model.normal
        if normal is None or normal.threshold is None:
            return [looks]
        rule += f" past an anomaly score of {normal.threshold:.3g}"
        if self.false_alarms is None:
            return [looks, f"{rule}, which is a guess."]
        held_out, needed = len(normal.held_out_scores), labels_needed(1 - self.false_alarms)
        rate = f"{rule}, as about {percent(self.false_alarms)}% of good parts will be."
        doubt = f"That is extrapolated from {held_out:,} held out; {needed:,} different ones would measure it."
        return [looks, f"{rate} {doubt}" if held_out < needed else rate]

    def _of_classifier(self) -> list[str]:
        made = (
            f"Fitted {describe_ensemble(self.candidates, self.learner, self.encoder)}: "
            f"{count(len(self.classes), 'class')}, "
            f"{count(self.data.images, 'image')}{saved_in(self.path)}."
        )
        accuracy = "There are too few images to measure the accuracy."
        if self.accuracy:
            accuracy = (
                f"Cross-validated accuracy: {with_interval(self.accuracy)}%, "
                f"on {count(self.scored_images, 'image')}.{leakage_marks(self)}"
            )
        doubts = self._of_shortcuts()
        rule = f"A photo that it takes for {self.normal} is flagged as unfamiliar"
        confidence = f"Confidence is {'calibrated' if self.calibrated else 'uncalibrated'}."
        return [made, accuracy, *doubts, *self._of_patches(rule), *map(self._of_recall, self.recall), confidence]

    def _of_shortcuts(self) -> list[str]:
        shortcuts = (cause for cause in self.causes if cause.kind == "shortcut")
        return [line for one in shortcuts for line in (f"It may be a shortcut. {one.title}", f"{one.action.title}.")]

    def _of_recall(self, one: Recall) -> str:
        (found_before, found), (alarms_before, alarms) = (map(percent, pair) for pair in (one.recall, one.false_alarms))
        victims = f"{self.normal} is rejected" if self.normal not in (None, one.name) else "the rest is taken for it"
        if one.false_alarms[1] is None:
            return f"The threshold for {one.name} finds {found}% of it held out. No other photo could show its cost."
        if (found, alarms) == (found_before, alarms_before):
            return f"{found}% of held-out {one.name} is found with no threshold, and {alarms}% of {victims}."
        return (
            f"The threshold for {one.name} finds {found}% of it held out, up from {found_before}%. "
            f"The cost: {alarms}% of {victims}, where it was {alarms_before}%. The accuracy is from before it."
        )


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
