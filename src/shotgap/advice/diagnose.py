"""The diagnosis of the model that `fit` would ship, read from that fit's own cross-validation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shotgap._utils.messages import warn
from shotgap.advice.actions import Verdict
from shotgap.advice.causes import chance
from shotgap.advice.experience import shipped_experience
from shotgap.advice.findings import Findings, ModelError, ModelSummary
from shotgap.advice.forecast import CurvePoint, Target
from shotgap.advice.label_issues import find_label_issues
from shotgap.advice.learning_curve import HORIZON, LEARNER, LearningCurve
from shotgap.advice.pilot import error_with_fewer, pilot_of
from shotgap.advice.plan import Situation, actions_at_chance, first_labels, ranked_actions
from shotgap.advice.questions import Questions
from shotgap.data.dataset import Array, Dataset
from shotgap.metrics.accuracy import is_chance, paired_gain
from shotgap.metrics.confusions import confusions
from shotgap.metrics.folds import groups_per_class
from shotgap.metrics.intervals import Estimate
from shotgap.pipeline.cost import thorough_minutes
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.summary import describe_ensemble, steps_of, tried_in


def diagnose_model(cv: CrossValidation, questions: Questions, normal: CrossValidation | None = None) -> Findings:
    """Under a thorough effort, `normal` is the normal one on the same folds."""
    data, scored, accuracy = cv.data, cv.scored_data, cv.accuracy
    description = describe_ensemble(tried_in(cv), cv.main_learner, " + ".join(one.name for one in cv.space.encoders))
    summary = ModelSummary(accuracy, description, cv.space.effort, len(scored), steps_of(cv))
    if accuracy is None:
        sizes = groups_per_class(data.targets, data.group_ids).tolist()
        target = None if questions.target is None else Target(LEARNER, questions.target, None)
        return Findings(model=summary, verdict=Verdict("unclear", [first_labels(data.classes, sizes)]), target=target)

    curve, predicted = LearningCurve(pilot_of(cv), shipped_experience()), np.array(data.classes)[cv.predicted]
    at_chance, classes = is_chance(accuracy, len(data.classes)), _by_class(data, scored, predicted)
    issues = [] if at_chance else find_label_issues(cv.held_out_logits, scored.labels, data.classes, scored.paths)
    errors = {row.name: row.error for row in classes}
    situation = Situation(
        classes=data.classes,
        class_errors=[errors.get(name, 0.0) for name in data.classes],
        label_issues=len(issues),
        effort=cv.space.effort,
        has_images=data.images is not None,
        has_groups=data.group_ids is not None,
        thorough_minutes=thorough_minutes(data),
        thorough_gain=None if normal is None else measured_gain(cv, normal),
    )
    actions = actions_at_chance(curve, situation, accuracy) if at_chance else ranked_actions(curve, situation)
    return Findings(
        causes=[chance(accuracy, len(data.classes), actions[0])] if at_chance else [],
        model=replace(_with_floor(summary, curve), classes=classes),
        verdict=Verdict(actions[0].kind, actions),
        confusions=confusions(scored.labels, predicted, scored.paths),
        suspects=issues[: questions.suspects],
        curve=_measured_curve(cv, accuracy, round(curve.pilot.shots)),
        forecast=_forecast(cv, curve, questions.forecast),
        target=None if questions.target is None else curve.labels_for(questions.target),
    )


def measured_gain(cv: CrossValidation, baseline: CrossValidation) -> Estimate:
    is_right, was_right = (one.predicted == one.targets for one in (cv, baseline))
    return paired_gain(is_right.astype(float) - was_right, cv.scored_data)


def _by_class(data: Dataset, scored: Dataset, predicted: Array) -> list[ModelError]:
    """Worst first. A class that could not be scored is left out."""
    sizes = dict(zip(data.classes, np.bincount(data.targets).tolist(), strict=True))
    errors = np.bincount(scored.targets, predicted != scored.labels) / np.bincount(scored.targets)
    rows = [ModelError(name, sizes[name], error) for name, error in zip(scored.classes, errors.tolist(), strict=True)]
    return sorted(rows, key=lambda row: -row.error)


def _with_floor(summary: ModelSummary, curve: LearningCurve) -> ModelSummary:
    floor, today = curve.error(curve.horizon), curve.pilot.error
    floor = replace(floor, mean=min(floor.mean, today), low=min(floor.low, today))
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

    return [at(labels) for labels in sorted(set(asked or (round(times * pilot.shots) for times in (2, 4, HORIZON))))]
