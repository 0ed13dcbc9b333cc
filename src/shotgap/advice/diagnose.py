"""The diagnosis of the model that `fit` would ship, read from that fit's own cross-validation."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from shotgap._utils.messages import warn
from shotgap.advice.actions import Action, Verdict
from shotgap.advice.causes import (
    chance,
    detail,
    features,
    few_labels,
    overlap,
    shift,
    shortcut,
    unknown_class,
    wrong_labels,
)
from shotgap.advice.causes.base import Cause, Finding, Found, Measure, curve_under
from shotgap.advice.findings import Findings, ModelError, ModelSummary, NewPhotosSummary
from shotgap.advice.forecast import CurvePoint, Target
from shotgap.advice.label_issues import LabelIssue, issues_at
from shotgap.advice.learning_curve import HORIZON, LEARNER, LearningCurve
from shotgap.advice.new_photos import request_for_new_photos
from shotgap.advice.pilot import error_with_fewer
from shotgap.advice.questions import Questions
from shotgap.advice.situation import Situation
from shotgap.data.dataset import Array, Dataset
from shotgap.encoders.patch_backbone import names_of
from shotgap.metrics.confusions import confusions
from shotgap.metrics.folds import groups_per_class
from shotgap.metrics.intervals import Estimate
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.summary import describe_ensemble, steps_of, tried_in

# In the order in which they are looked for: each leaves out what those before it explain.
CAUSES: dict[str, Measure] = {
    "chance": chance.measure,
    "shift": shift.measure,
    "shortcut": shortcut.measure,
    "unknown-class": unknown_class.measure,
    "detail": detail.measure,
    "overlap": overlap.measure,
    "wrong-labels": wrong_labels.measure,
    "features": features.measure,
    "few-labels": few_labels.measure,
}
_BESIDE_CHANCE = ("detail", "features")  # the others read answers that are only guesses
_NEED_CALIBRATION = ("overlap", "wrong-labels")
KEEP = Action(
    "stop", "Keep this model: twice the labels would gain under a point", Estimate(0, 0, 0, "images"), False, "nothing"
)


def find_causes(situation: Situation, kinds: Sequence[str] = tuple(CAUSES)) -> Found:
    found: dict[str, Finding] = {}
    for kind in kinds:
        if "chance" in found and kind not in _BESIDE_CHANCE:
            continue
        if kind in _NEED_CALIBRATION and not situation.cv.is_calibrated:
            continue
        if (finding := CAUSES[kind](situation, found)) and finding.is_found(situation.experience.thresholds):
            found[kind] = finding
    return found


def by_weight(found: Found) -> list[Cause]:
    return weightiest_first(one.cause for one in found.values())


def weightiest_first(causes: Iterable[Cause]) -> list[Cause]:
    """A cause whose cost cannot be measured leads: while it stands, every other figure is in doubt."""
    # Among those a shift comes last, since a shortcut can be what makes the new photos differ.
    causes = sorted(causes, key=lambda cause: cause.kind == "shift")
    return sorted(causes, key=lambda cause: -np.inf if cause.points is None else -cause.points)


def actions_of(causes: Sequence[Cause]) -> list[Action]:
    return list({cause.action.title: cause.action for cause in causes}.values())


def diagnose_model(situation: Situation, questions: Questions) -> Findings:
    cv = situation.cv
    data, scored, accuracy = cv.data, cv.scored_data, cv.accuracy
    description = describe_ensemble(tried_in(cv), cv.main_learner, " + ".join(names_of(cv.space.encoders)))
    summary = ModelSummary(accuracy, description, cv.space.effort, len(scored), steps_of(cv))
    if accuracy is None:
        action = few_labels.first_labels(data.classes, groups_per_class(data.targets, data.group_ids).tolist())
        target = None if questions.target is None else Target(LEARNER, questions.target, None)
        return Findings(model=summary, verdict=Verdict("unclear", [action]), target=target)

    found = find_causes(situation)
    causes, curve = by_weight(found), curve_under(situation, found)
    actions, predicted = actions_of(causes) or [KEEP], np.array(data.classes)[cv.predicted]
    return Findings(
        causes=causes,
        model=replace(_with_floor(summary, curve), classes=_by_class(data, scored, predicted)),
        new=_of_new_photos(situation, found),
        not_measured=_not_measured(situation, found),
        verdict=Verdict(actions[0].kind, actions),
        confusions=confusions(scored.labels, predicted, scored.paths),
        suspects=suspects_in(situation, found)[: questions.suspects],
        curve=_measured_curve(cv, accuracy, round(curve.pilot.shots)),
        forecast=_forecast(cv, curve, questions.forecast or _usual_forecast(curve)),
        target=None if questions.target is None else curve.labels_for(questions.target),
    )


def _of_new_photos(situation: Situation, found: Found) -> NewPhotosSummary | None:
    if (new := situation.new) is None:
        return None
    unknown = found["unknown-class"].cause.points if "unknown-class" in found else None
    accuracy = new.accuracy(situation.experience, unknown or 0.0)
    return NewPhotosSummary(len(new), accuracy, float(new.is_flagged.mean()), situation.differences)


def _not_measured(situation: Situation, found: Found) -> dict[str, str]:
    if "chance" in found:
        return {kind: "the accuracy may be chance" for kind in CAUSES if kind not in ("chance", *_BESIDE_CHANCE)}
    why = {}
    if not situation.cv.is_calibrated:
        why = dict.fromkeys(("shift", "unknown-class", "detail", *_NEED_CALIBRATION), "there are too few labels")
    elif situation.new is None:
        why = dict.fromkeys(("shift", "unknown-class"), request_for_new_photos())
    elif unknown_class.is_hidden(found):
        why["unknown-class"] = "label the new photos that were picked, and diagnose again"
    return why | (dict.fromkeys(("shortcut", "detail"), "it takes the photos") if situation.facts is None else {})


def suspects_in(situation: Situation, found: Found) -> list[LabelIssue]:
    if "wrong-labels" not in found:
        return []
    cv, places = situation.cv, np.array(found["wrong-labels"].explains)
    return issues_at(places, situation.logits_of_both, cv.scored_data.labels, cv.data.classes, cv.scored_data.paths)


def _by_class(data: Dataset, scored: Dataset, predicted: Array) -> list[ModelError]:
    """Worst first. A class that could not be scored is left out."""
    sizes = dict(zip(data.classes, np.bincount(data.targets).tolist(), strict=True))
    errors = np.bincount(scored.targets, predicted != scored.labels) / np.bincount(scored.targets)
    rows = [ModelError(name, sizes[name], error) for name, error in zip(scored.classes, errors.tolist(), strict=True)]
    return sorted(rows, key=lambda row: -row.error)


def _with_floor(summary: ModelSummary, curve: LearningCurve) -> ModelSummary:
    floor, today = curve.error(curve.horizon), curve.pilot.error
    split = replace(summary, floor=floor, recoverable=today - floor.mean, floor_shots=curve.horizon)
    return replace(split, expected_accuracy=1 - curve.error_now)


def _measured_curve(cv: CrossValidation, accuracy: Estimate, held: int) -> list[CurvePoint]:
    fewer = sorted({held // 4, held // 2} - {0}) if cv.is_calibrated else []
    points = [CurvePoint(LEARNER, shots, error_with_fewer(cv, shots), True) for shots in fewer]
    return [*points, CurvePoint(LEARNER, held, accuracy.complement(), True)]


def _forecast(cv: CrossValidation, curve: LearningCurve, asked: Sequence[int]) -> list[CurvePoint]:
    pilot = curve.pilot

    def at(labels: int) -> CurvePoint:
        if cv.is_calibrated and labels <= min(min(pilot.sizes), pilot.fitted_shots):
            return CurvePoint(LEARNER, labels, error_with_fewer(cv, labels), True)
        if labels > curve.horizon:
            warn(f"No forecast past {curve.horizon:,} labels a class, which is {HORIZON} times what you have.")
            return CurvePoint(LEARNER, labels, None, False)
        return CurvePoint(LEARNER, labels, curve.error(labels), False)

    return [at(labels) for labels in sorted(set(asked))]


def _usual_forecast(curve: LearningCurve) -> list[int]:
    """It starts with the labels that the action asks for."""
    return [min(labels, curve.horizon) for labels in (curve.doubled, 2 * curve.doubled, curve.horizon)]
