"""The paper's floor: another encoder does better."""

import numpy as np

from shotgap._utils.messages import count, in_a_list
from shotgap.advice.actions import WORTH_ACTING_ON, Action
from shotgap.advice.causes.base import MOST_SHOWN, Cause, Finding, Found, lasting_points
from shotgap.advice.pilot import soft_error
from shotgap.advice.situation import Situation
from shotgap.inference.pictures import Picture
from shotgap.metrics.accuracy import cross_validated_accuracy, is_chance
from shotgap.pipeline.cost import thorough_minutes


def measured_gain(situation: Situation, found: Found) -> float:
    """The share of the error that the trial removed, of the error that no other cause explains."""
    trial, lasting = situation.trial, lasting_points(found)
    assert trial is not None
    own, other = (soft_error(logits, trial.targets, trial.data) for logits in (trial.own_logits, trial.other_logits))
    return (situation.pilot.error - lasting) * (own - other) / max(own - lasting, own / 2, 1e-6)


def measure(situation: Situation, found: Found) -> Finding | None:
    if (trial := situation.trial) is None:
        return None
    was_right, is_right = (one.argmax(dim=1).numpy() == trial.targets for one in (trial.own_logits, trial.other_logits))
    before, after = (cross_validated_accuracy(one, trial.data) for one in (was_right, is_right))
    gain = situation.gain("features", measured_gain(situation, found))
    if gain.mean < WORTH_ACTING_ON or after.mean <= before.mean or is_chance(after, len(trial.classes)):
        return None
    evidence = (
        f"In a quick trial on {count(len(trial.data), 'photo')}, with one simple head, {in_a_list(trial.encoders)} "
        f"took the accuracy from {before.mean:.0%} to {after.mean:.0%}."
    )
    cost = f"about {count(max(1, round(thorough_minutes(situation.cv.data))), 'minute')} on two cores"
    action = Action("features", "Get better features, by a thorough fit", gain, True, cost)
    mended = np.flatnonzero(is_right & ~was_right)[:MOST_SHOWN]
    pictures = [Picture.of(trial.data, row, f"{trial.data.labels[row]}, right only with it") for row in mended.tolist()]
    return Finding(
        Cause(
            "features",
            "The encoder misses things that another one sees.",
            gain.mean,
            evidence,
            action,
            pictures,
            "floor",
        )
    )
