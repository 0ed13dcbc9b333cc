"""The diagnosis of the model that `fit` would ship, from that fit's own candidates and folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shotgap._utils.messages import warn
from shotgap.advice.actions import WORTH_ACTING_ON, Action
from shotgap.advice.experience import shipped_experience
from shotgap.advice.forecast import CurvePoint, Target
from shotgap.advice.label_issues import find_label_issues
from shotgap.advice.learning_curve import HORIZON, LEARNER, LearningCurve
from shotgap.advice.pilot import error_with_fewer, pilot_of
from shotgap.advice.plan import Situation, actions_at_chance, better_features, first_labels, label_more, ranked_actions
from shotgap.data.dataset import Array, Dataset
from shotgap.metrics.accuracy import is_chance, paired_gain
from shotgap.metrics.confusions import confusions
from shotgap.metrics.folds import effective_shots, groups_per_class
from shotgap.metrics.intervals import Estimate
from shotgap.pipeline.accounting import Step
from shotgap.pipeline.efforts import thorough_minutes
from shotgap.pipeline.fitting import Fitted
from shotgap.research.analysis.diagnosis import Findings, Questions
from shotgap.research.analysis.verdict import Verdict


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
    expected_accuracy: float | None = None  # with all the labels; what the gains and the forecast start from
    classes: list[ModelError] = field(default_factory=list)


@dataclass(frozen=True)
class Subject:
    """The fit that is diagnosed."""

    data: Dataset
    fitted: Fitted
    effort: str
    description: str
    seed: int
    plainer: Fitted | None = None  # under a thorough effort, the normal fit on the same folds


def diagnose_model(subject: Subject, questions: Questions) -> tuple[ModelSummary, Findings]:
    """The findings have no `results` or `classes`, which come from episodes."""
    data, fitted = subject.data, subject.fitted
    known = fitted.accuracy, subject.description, subject.effort, int(fitted.scored.sum()), fitted.steps
    pilot = pilot_of(data, fitted, subject.seed)
    if pilot is None or fitted.held_out_logits is None or fitted.accuracy is None:
        target = None if questions.target is None else Target(LEARNER, questions.target, None)
        return ModelSummary(*known), Findings([], [], [], [], _unclear(subject), target=target)

    curve, scored = LearningCurve(pilot, shipped_experience()), data.select(fitted.scored)
    predicted = np.array(data.classes)[fitted.held_out_logits.argmax(dim=1).numpy()]
    at_chance = is_chance(fitted.accuracy, len(data.classes))
    suspects = [] if at_chance else find_label_issues(fitted.held_out_logits, scored.labels, data.classes, scored.paths)
    classes = _by_class(data, scored, predicted)
    errors = {row.name: row.error for row in classes}
    situation = Situation(
        classes=data.classes,
        class_errors=[errors.get(name, 0.0) for name in data.classes],
        suspects=len(suspects),
        effort=subject.effort,
        has_images=data.images is not None,
        has_groups=data.group_ids is not None,
        thorough_minutes=thorough_minutes(data),
        thorough_gain=None if subject.plainer is None else measured_gain(data, fitted, subject.plainer),
    )
    floor = curve.error(curve.horizon)
    floor = replace(floor, mean=min(floor.mean, pilot.error), low=min(floor.low, pilot.error))
    summary = ModelSummary(*known, floor, pilot.error - floor.mean, curve.horizon, 1 - curve.error_now, classes)
    if at_chance:
        actions = actions_at_chance(curve, situation, fitted.accuracy)
        verdict = _without_gains(subject, actions[0].kind, actions)
    else:
        verdict = _verdict(subject, curve, situation)
    return summary, Findings(
        results=[],
        classes=[],
        confusions=confusions(scored.labels, predicted, scored.paths),
        suspects=suspects[: questions.suspects],
        verdict=verdict,
        curve=_measured_curve(subject, curve),
        forecast=_forecast(subject, curve, questions.forecast),
        target=None if questions.target is None else curve.labels_for(questions.target),
    )


def measured_gain(data: Dataset, fitted: Fitted, plainer: Fitted) -> Estimate:
    return paired_gain(_hits(data, fitted) - _hits(data, plainer), data.select(fitted.scored))


def _hits(data: Dataset, fitted: Fitted) -> Array:
    assert fitted.held_out_logits is not None
    return np.asarray(fitted.held_out_logits.argmax(dim=1).numpy() == data.targets[fitted.scored], dtype=float)


def _by_class(data: Dataset, scored: Dataset, predicted: Array) -> list[ModelError]:
    """Worst first. A class that could not be scored is left out."""
    sizes = dict(zip(data.classes, np.bincount(data.targets).tolist(), strict=True))
    errors = np.bincount(scored.targets, predicted != scored.labels) / np.bincount(scored.targets)
    rows = [ModelError(name, sizes[name], error) for name, error in zip(scored.classes, errors.tolist(), strict=True)]
    return sorted(rows, key=lambda row: -row.error)


def _verdict(subject: Subject, curve: LearningCurve, situation: Situation) -> Verdict:
    actions, labels = ranked_actions(curve, situation), label_more(curve, situation)
    first, (learner, learner_gain) = actions[0], _best_learner_alone(subject)
    overlapping = [one.kind for one in actions if one.gain and first.gain and one.gain.high >= first.gain.low]
    return Verdict(
        shot=round(curve.pilot.shots),
        action=first.kind,
        gains={"labels": labels.gain, "learner": learner_gain, "features": better_features(curve, situation).gain},
        all_labels=True,
        learner=LEARNER,
        best_other_learner=learner,
        tied=overlapping if len(overlapping) > 1 else [],
        still_falling=labels.gain is not None and labels.gain.mean >= WORTH_ACTING_ON,
        classes_short_of_labels=labels.classes,
        actions=actions,
    )


def _best_learner_alone(subject: Subject) -> tuple[str, Estimate | None]:
    """The learner that weighs most in the blend, and what fixing it would gain."""
    fitted, trials = subject.fitted, subject.fitted.trials
    if trials is None:
        return fitted.learner, None
    logits = trials.blended_logits(lambda candidate: candidate.learner == fitted.learner or candidate.is_names)
    hits = logits.argmax(dim=1).numpy() == trials.targets
    return fitted.learner, paired_gain(hits - _hits(subject.data, fitted), trials.data)


def _unclear(subject: Subject) -> Verdict:
    sizes = groups_per_class(subject.data.targets, subject.data.group_ids)
    return _without_gains(subject, "unclear", [first_labels(subject.data.classes, sizes.tolist())])


def _without_gains(subject: Subject, kind: str, actions: list[Action]) -> Verdict:
    shots = round(effective_shots(groups_per_class(subject.data.targets, subject.data.group_ids)))
    gains: dict[str, Estimate | None] = dict.fromkeys(("labels", "learner", "features"))
    return Verdict(shots, kind, gains, True, LEARNER, subject.fitted.learner, [], False, [], actions)


def _measured_curve(subject: Subject, curve: LearningCurve) -> list[CurvePoint]:
    accuracy, trials, held = subject.fitted.accuracy, subject.fitted.trials, round(curve.pilot.shots)
    assert accuracy is not None
    today = CurvePoint(LEARNER, held, accuracy.complement(), True)
    if trials is None:
        return [today]
    fewer = sorted({held // 4, held // 2} - {0})
    return [
        *(CurvePoint(LEARNER, shots, error_with_fewer(trials, shots, subject.seed), True) for shots in fewer),
        today,
    ]


def _forecast(subject: Subject, curve: LearningCurve, asked: Sequence[int]) -> list[CurvePoint]:
    pilot, trials = curve.pilot, subject.fitted.trials

    def at(labels: int) -> CurvePoint:
        if trials is not None and labels <= min(min(pilot.sizes), pilot.fitted_shots):
            return CurvePoint(LEARNER, labels, error_with_fewer(trials, labels, subject.seed), True)
        if labels > curve.horizon:
            warn(f"No forecast past {curve.horizon:,} labels a class, which is {HORIZON} times what you have.")
            return CurvePoint(LEARNER, labels, None, False)
        return CurvePoint(LEARNER, labels, curve.error(labels), False)

    return [at(labels) for labels in sorted(set(asked or (round(times * pilot.shots) for times in (2, 4, HORIZON))))]
