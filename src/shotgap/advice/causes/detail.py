"""The evidence is too small at this resolution, or the crop cuts it off."""

import numpy as np

from shotgap._utils.messages import count
from shotgap.advice.actions import Action
from shotgap.advice.causes.base import MOST_SHOWN, Cause, Finding, Found
from shotgap.advice.situation import Situation
from shotgap.inference.pictures import Picture
from shotgap.metrics.accuracy import paired_gain


def measure(situation: Situation, found: Found) -> Finding | None:
    if (trial := situation.detail) is None or not trial.other.are_clearly_fewer(trial.own):
        return None
    data = trial.cv.scored_data
    gain = paired_gain(trial.own.is_wrong.astype(float) - trial.other.is_wrong, data)
    evidence = (
        "The photos have about {:,.0f} by {:,.0f} pixels, ".format(*trial.photo_size)
        + f"and the model sees {trial.seen}. In a quick trial on {count(len(data), 'photo')}, seeing {trial.then_seen} "
        f"took the accuracy from {1 - trial.own.error:.0%} to {1 - trial.other.error:.0%}."
    )
    cost = "a slower fit, and slower predictions"
    action = Action("detail", f"Let it see {trial.then_seen}", gain, True, cost, tiles=trial.tiles)
    mended = np.flatnonzero(trial.own.is_wrong & ~trial.other.is_wrong)
    shown = mended[np.argsort(trial.other.chances[mended], kind="stable")[:MOST_SHOWN]].tolist()
    pictures = [Picture.of(data, row, f"{data.labels[row]}, right only with more detail") for row in shown]
    title = "What tells the classes apart is too small for the model to see, or is cut off."
    return Finding(
        Cause("detail", title, min(gain.mean, 1 - situation.accuracy.mean), evidence, action, pictures, "floor")
    )
