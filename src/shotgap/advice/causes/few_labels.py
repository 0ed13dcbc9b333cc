"""The paper's discrepancy: more labels will help."""

from dataclasses import replace

import numpy as np

from shotgap._utils.messages import count, first_few
from shotgap.advice.actions import WORTH_ACTING_ON, Action
from shotgap.advice.causes.base import MOST_SHOWN, Cause, Finding, Found, curve_under, explained
from shotgap.advice.situation import Situation
from shotgap.data.dataset import Array

_LEAST_LABELS = 5  # of each class, to ask for where there is no accuracy yet
_NAMED = 3


def measure(situation: Situation, found: Found) -> Finding | None:
    cv, curve = situation.cv, curve_under(situation, found)
    if alone := [name for name, size in zip(cv.data.classes, curve.pilot.sizes, strict=True) if size == 1]:
        title = f"These classes have only one photo, or one group of photos: {first_few(alone, _NAMED)}."
        evidence = "They cannot be scored, so the accuracy says nothing of them."
        pictures = situation.pictures(np.flatnonzero(np.isin(cv.data.labels, alone))[:MOST_SHOWN])
        return Finding(
            Cause("few-labels", title, None, evidence, first_labels(alone, [1] * len(alone)), pictures, classes=alone)
        )

    if not cv.is_calibrated:
        title, evidence = "There are too few labels to judge the model.", "Even a high accuracy on so few may be luck."
        return Finding(Cause("few-labels", title, None, evidence, first_labels(cv.data.classes, curve.pilot.sizes)))

    is_mistaken, goal = situation.is_mistaken.copy(), curve.doubled
    is_mistaken[explained(found)] = False
    action = label_more(situation, is_mistaken)
    if (gain := curve.pilot.error - curve.mean_error(goal)) < WORTH_ACTING_ON:
        return None
    title = (
        f"There are too few labels{f', above all of {first_few(action.classes, _NAMED)}' if action.classes else ''}."
    )
    evidence = f"With {goal:,} a class, the forecast is {1 - curve.mean_error(goal):.0%}."
    mistakes = is_mistaken.nonzero()[0]
    mistakes = mistakes[np.argsort(~np.isin(cv.scored_data.labels[mistakes], action.classes), kind="stable")]
    action = replace(action, gain=situation.gain("few-labels", gain))
    # The stated accuracy is a fold's, which lacks some labels. That part of the gain is no cost of the shipped model.
    points = min(gain, max(WORTH_ACTING_ON, (curve.error_now - curve.lasting) * curve.fall(goal)))
    pictures = situation.pictures_of_mistakes(mistakes[:MOST_SHOWN])
    return Finding(Cause("few-labels", title, points, evidence, action, pictures, "discrepancy", action.classes))


def label_more(situation: Situation, is_mistaken: Array) -> Action:
    """With no gain. It names the classes that need labels most, by those mistakes."""
    cv, goal = situation.cv, situation.curve.doubled
    sizes, classes = np.array(situation.pilot.sizes), cv.data.classes
    short = [classes[place] for place in np.argsort(sizes, kind="stable") if sizes[place] < goal]
    enough = str(goal) if cv.data.group_ids is None else f"{goal} unrelated photos"
    if len(short) < len(sizes):
        named, title = short, f"Label the small classes up to {enough} each: {first_few(short, _NAMED)}"
    else:
        scored = np.bincount(cv.targets, minlength=len(classes)).clip(min=1)
        errors = np.bincount(cv.targets, is_mistaken, len(classes)) / scored
        worst = np.argsort(-errors, kind="stable")[:_NAMED]
        named = [classes[place] for place in worst if errors[place] > errors.mean()]
        title = f"Double the labels, to {enough} a class" + (f", starting with {first_few(named)}" if named else "")
    photos = int(np.maximum(goal - sizes, 0).sum())
    return Action("labels", title, None, False, f"{count(photos, 'photo')} to label", photos, named)


def first_labels(classes: list[str], sizes: list[int]) -> Action:
    """For classes that allow no accuracy."""
    photos = sum(max(1, _LEAST_LABELS - size) for size in sizes)
    title = f"Label {_LEAST_LABELS} unrelated photos each, so that these can be measured: {first_few(classes, _NAMED)}"
    return Action("labels", title, None, False, f"{count(photos, 'photo')} to label", photos, list(classes))
