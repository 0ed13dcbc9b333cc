"""All that `diagnose` finds, from one pass over the episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from shotgap._utils.messages import option, warn
from shotgap.advice.findings import Findings
from shotgap.advice.label_issues import find_label_issues
from shotgap.advice.questions import Questions
from shotgap.data.dataset import Dataset
from shotgap.learners.base import Learner, unit_length
from shotgap.learners.out_of_fold import answerer_of, out_of_fold_logits, support_of
from shotgap.learners.registry import LEARNERS
from shotgap.metrics.confusions import confusions
from shotgap.metrics.folds import most_shots
from shotgap.research.analysis.cells import ERROR, FLOOR
from shotgap.research.analysis.engine import Job
from shotgap.research.analysis.episode_classifiers import LearnerAtShot
from shotgap.research.analysis.forecast import Curve
from shotgap.research.analysis.measurement import LEAST_FLOOR_SHOTS, Decomposition, Measurement
from shotgap.research.analysis.verdict import reach_verdict
from shotgap.research.episodes.plan import Plan

RIVALS = ("pn", "rr", "lda")  # always measured, since they cost one solve each

_LADDER = (1, 2, 3, 5, 10, 20, 50, 100)
_ROUND_NUMBERS = (10, 20, 50, 100, 200, 500, 1000, 2000, 5000)
# The rows of support that a contender may cost if it only shapes the curve. An interval over images runs it 11 times.
_ROWS_PER_POINT = {"classes": 250_000, "images": 12_000}


@dataclass(frozen=True)
class ClassError:
    """For the first learner, at `shot` shots."""

    name: str
    images: int
    shot: int
    error: float
    floor: float | None
    recoverable: float | None


def diagnose_learners(
    features: Tensor,
    data: Dataset,
    plan: Plan,
    learners: Mapping[str, Learner],
    questions: Questions,
    encoder: str,
    verdict_shot: int | None,
) -> tuple[Findings, list[Decomposition], list[ClassError]]:
    """Without a `verdict_shot`, the verdict is for all the labels held."""
    held_out = plan.protocol == "held-out"
    everyone = {**learners, **{name: LEARNERS[name] for name in RIVALS if name not in learners and held_out}}
    asked = [LearnerAtShot(name, shot) for name in learners for shot in plan.shots]
    draws = _curve_draws(plan, everyone, questions.forecast, verdict_shot) if held_out else {}
    measurement = Measurement(
        features, plan, Job(everyone, draws | dict.fromkeys(asked, plan.draws), with_floor=True), encoder
    )
    warn_of_missing_floors(measurement)

    best = min(everyone, key=lambda name: np.nanmean(measurement.floor(name).episodes))
    labelled = support_of(unit_length(features), data, plan.folds)
    (logits,) = out_of_fold_logits([answerer_of(everyone[best])], labelled, plan.folds)
    suspects = find_label_issues(logits, data.labels, data.classes, data.paths) if measurement.has_floor(0) else []
    results, classes = list(map(measurement.decomposition, asked)), errors_by_class(measurement, asked[0], data)
    findings = Findings(
        confusions=confusions(data.labels, np.array(data.classes)[logits.argmax(dim=1).numpy()], data.paths),
        suspects=suspects[: questions.suspects],
    )
    if not held_out:
        warn(
            f"Under {option('protocol', 'paper')}, h* is scored on the images it was fitted on. "
            "That supports no verdict or forecast."
        )
        return findings, results, classes

    curves = {name: Curve(measurement, name) for name in everyone}
    own = curves[asked[0].learner]
    for name in learners:
        if not curves[name].is_falling:
            warn(
                f"No forecast for {name}: "
                + (
                    "its error does not fall steadily with more shots."
                    if own.is_fitted
                    else "that takes 4 images per class."
                )
            )
    beyond = [shot for shot in _ROUND_NUMBERS if shot > 1.2 * measurement.floor_shots][:3]
    findings = replace(
        findings,
        verdict=reach_verdict(measurement, curves, own.learner, verdict_shot, data.classes),
        curve=[point for name in learners for point in curves[name].measured()],
        forecast=[
            curves[name].forecast(shot) for name in learners for shot in sorted(set(questions.forecast or beyond))
        ],
        target=None if questions.target is None else own.labels_for(questions.target),
    )
    return findings, results, classes


def _curve_draws(
    plan: Plan, learners: Mapping[str, Learner], forecast: Sequence[int], verdict_shot: int | None
) -> dict[LearnerAtShot, int]:
    available = most_shots(plan.targets, plan.folds)
    ladder = [shot for shot in _LADDER if shot <= 0.8 * available.max() and (shot != 3 or available.max() <= 20)]
    ladder += [shot for shot in forecast if shot <= available.min()]
    rows = _ROWS_PER_POINT[plan.interval]
    draws = {shot: int(np.clip(rows / (plan.tasks * plan.way * shot), 1, plan.draws)) for shot in ladder}
    draws |= dict.fromkeys({1, verdict_shot or 1}, plan.draws)
    return {LearnerAtShot(name, shot): count for name in learners for shot, count in draws.items()}


def warn_of_missing_floors(measurement: Measurement) -> None:
    if missing := [shot for shot in measurement.plan.shots if not measurement.has_floor(shot)]:
        needed = max(LEAST_FLOOR_SHOTS, max(missing) + 1)
        warn(
            f"No floor at {' or '.join(map(str, missing))} shots: h* would be fitted on only {measurement.floor_shots} "
            f"images per class. Label {-(-needed * 5 // 4)} or more of each class to get one."
        )


def errors_by_class(measurement: Measurement, contender: LearnerAtShot, data: Dataset) -> list[ClassError]:
    """Worst first. A class that no episode drew is left out."""
    has_floor, sizes = measurement.has_floor(contender.shot), np.bincount(data.targets)
    rows = [
        ClassError(
            name, int(size), contender.shot, error, floor if has_floor else None, error - floor if has_floor else None
        )
        for name, size, (error, floor) in zip(
            data.classes, sizes, measurement.scores.classes[contender][:, [ERROR, FLOOR]].tolist(), strict=True
        )
        if not np.isnan(error)
    ]
    return sorted(rows, key=lambda row: -row.error)
