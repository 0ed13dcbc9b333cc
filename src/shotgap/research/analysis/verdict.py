"""More labels, another learner, or better features?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shotgap.advice.actions import WORTH_ACTING_ON, Verdict
from shotgap.metrics.intervals import Estimate
from shotgap.research.analysis.episode_classifiers import LearnerAtShot
from shotgap.research.analysis.forecast import Curve
from shotgap.research.analysis.measurement import Measurement


@dataclass(frozen=True)
class LearnerVerdict(Verdict):
    """What each action would gain at `shot` labels per class. It has no `actions`.

    `action` is what clearly gains most: "labels", "features" or "learner"; or else "unclear".
    """

    shot: int
    gains: dict[str, Estimate | None]
    all_labels: bool  # whether `shot` stands for all the labels held, less the fold that is scored
    learner: str
    best_other_learner: str
    tied: list[str]  # the actions that the data cannot tell apart
    still_falling: bool
    classes_short_of_labels: list[str]


def reach_verdict(
    measurement: Measurement, curves: Mapping[str, Curve], learner: str, shot: int | None, classes: Sequence[str]
) -> LearnerVerdict:
    jackknife = measurement.jackknife
    series = {
        name: measurement.floor(name) if shot is None else measurement.series(LearnerAtShot(name, shot))
        for name in curves
    }
    errors = {name: jackknife.replicates(one) for name, one in series.items()}
    rival = min((name for name in curves if name != learner), key=lambda name: errors[name][0])
    own = curves[learner]
    best_curve = min(curves.values(), key=lambda curve: curve.asymptote[0])

    replicates = {"learner": errors[learner] - errors[rival]}
    gains: dict[str, Estimate | None] = dict.fromkeys(("labels", "learner", "features"))
    gains["learner"] = jackknife.difference(series[learner] - series[rival])
    if own.is_fitted and measurement.has_floor(0):
        replicates |= {"labels": errors[learner] - own.asymptote, "features": best_curve.asymptote}
        gains["labels"] = jackknife.derived(replicates["labels"].clip(min=0), is_rate=True)
        gains["features"] = jackknife.derived(replicates["features"], is_rate=True)

    top = max(replicates, key=lambda action: replicates[action][0])
    beaten = {action for action in replicates if jackknife.derived(replicates[top] - replicates[action]).low > 0}
    # Until a curve flattens, its asymptote is a guess. So it cannot blame the features, nor excuse the labels.
    if top == "features" and best_curve.falls_fast:
        beaten.discard("labels")
    if top == "labels" and own.falls_fast and jackknife.derived(own.gain_from_last(3 / 4)).low > 0:
        beaten |= {"features"} if jackknife.derived(replicates["learner"]).low > 0 else {"features", "learner"}
    tied = [action for action in gains if action not in beaten]
    is_clear = tied == [top] and replicates[top][0] >= WORTH_ACTING_ON
    return LearnerVerdict(
        actions=[],
        shot=measurement.floor_shots if shot is None else shot,
        action=top if is_clear else "unclear",
        gains=gains,
        all_labels=shot is None,
        learner=learner,
        best_other_learner=rival,
        tied=tied if len(tied) > 1 else [],
        still_falling=own.falls_fast,
        classes_short_of_labels=_short_of_labels(measurement, own, classes),
    )


def _short_of_labels(measurement: Measurement, curve: Curve, classes: Sequence[str]) -> list[str]:
    """Smallest first: the classes with under half the labels of the largest, where the curve says that it shows."""
    held = measurement.plan.floor_shots
    at_most = curve.error_at(held.max())[0]
    return [
        classes[index]
        for index in np.argsort(held, kind="stable")
        if held[index] < held.max() / 2 and curve.error_at(max(1, held[index]))[0] - at_most >= WORTH_ACTING_ON
    ]
