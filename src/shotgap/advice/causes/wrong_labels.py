"""Some labels are wrong."""

import numpy as np

from shotgap._utils.messages import count
from shotgap.advice.actions import Action
from shotgap.advice.causes.base import MOST_SHOWN, Cause, Finding, Found, explained
from shotgap.advice.label_issues import SIGN, suspect_rows
from shotgap.advice.situation import Situation


def measure(situation: Situation, found: Found) -> Finding | None:
    cv, guesses = situation.cv, situation.logits_of_both.argmax(dim=1).numpy()
    places, evidence = suspect_rows(situation.logits_of_both, cv.targets)
    # Between classes that overlap, no label can be called wrong.
    pair = np.flatnonzero(np.isin(cv.data.classes, found["overlap"].cause.classes if "overlap" in found else ()))
    places = places[~(np.isin(cv.targets[places], pair) & np.isin(guesses[places], pair))]
    if not len(places):
        return None
    counted = np.setdiff1d(places, explained(found))
    points, several = situation.points_of(np.isin(np.arange(len(cv.targets)), counted)), len(places) > 1
    explanation = (
        f"A model that learned from the other photos is sure that {'these are' if several else 'this is'} something "
        "else. A wrong label counts as a mistake, so it inflates the stated error and its floor. It also misleads "
        "the model, which costs less: that is the gain on new photos."
    )
    action = Action(
        "check",
        f"Check {count(len(places), 'label')}, and correct those that are wrong" if several else "Check that label",
        situation.gain("wrong-labels", points),
        False,
        f"{count(len(places), 'photo')} to look at",
        len(places),
    )
    shown = places[: 2 * MOST_SHOWN]
    captions = [f"labelled {cv.scored_data.labels[one]}, looks like {cv.data.classes[guesses[one]]}" for one in shown]
    pictures = situation.pictures(np.flatnonzero(cv.scored)[shown], captions)
    title = f"{count(len(places), 'label')} {'look' if several else 'looks'} wrong."
    return Finding(
        Cause("wrong-labels", title, points, explanation, action, pictures, "floor"), {SIGN: evidence}, places.tolist()
    )
