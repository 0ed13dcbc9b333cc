"""The new photos differ from the labelled ones, whatever their class."""

import numpy as np

from shotgap._utils.messages import count, in_a_list
from shotgap.advice.actions import Action
from shotgap.advice.causes.base import MOST_SHOWN, Cause, Finding, Found
from shotgap.advice.differences import differences
from shotgap.advice.new_photos import NewPhotos
from shotgap.advice.situation import Situation
from shotgap.data.dataset import rows_by

SIGN = "shift"

_PICKS_A_CLASS, _LEAST_PICKS = 3, 10
_LEAST_PAIRS = 0.2  # of all, that are of two classes. With fewer, the shift may have sent every photo to one.


def measure(situation: Situation, found: Found) -> Finding | None:
    if (new := situation.new) is None or len(new) < 2:
        return None
    there, here = new.accuracy(situation.experience), situation.accuracy.mean
    how = differences(situation.facts, new.facts)[:3] if situation.facts and new.facts else []
    title = f"The new photos differ from the labelled ones{f': they are {in_a_list(how)}' if how else ''}."
    evidence = (
        f"Whatever their class, they depart from its labelled photos in the same way, and "
        f"{(new.unfamiliarity > 0.9).mean():.0%} of them are less familiar than nine in ten of those."
    )
    picks = new.most_typical(max(_LEAST_PICKS, _PICKS_A_CLASS * new.kernels.classes))
    action = Action(
        "labels",
        f"Label {len(picks)} of the new photos",
        situation.gain("shift", 1 - there.mean, 1 - there.mean),
        False,
        f"{count(len(picks), 'photo')} to label",
        len(picks),
        to_label=new.data.paths[picks].tolist(),
    )
    # Each beside a labelled photo of the class that it is taken for.
    shown, targets = picks[:MOST_SHOWN], situation.cv.data.targets
    pictures = new.pictures(shown) + situation.pictures(int(np.argmax(targets == one)) for one in new.predicted[shown])
    points = here - there.mean if there.high < here else None  # or else the estimate cannot tell it from nothing
    return Finding(Cause("shift", title, points, evidence, action, pictures), {SIGN: _common_departure(new)})


def _common_departure(new: NewPhotos) -> float:
    """The mean cosine between two new photos' departures from the middle of their predicted classes.

    Each is measured from another half of the labelled photos, or the luck of those would be common to all.
    """
    kernel, targets = new.kernels.every, new.kernels.targets
    departures = []
    for half in (0, 1):
        means = np.zeros((new.kernels.classes, len(targets)))
        for target, rows in enumerate(rows_by(targets)):
            own = rows[half::2] if len(rows) > 1 else rows
            means[target, own] = 1 / len(own)
        weights = np.hstack([-means[new.predicted], np.eye(len(new))])
        lengths = np.sqrt(((weights @ kernel) * weights).sum(axis=1).clip(min=1e-12))
        departures.append(weights / lengths[:, None])
    cosines = departures[0] @ kernel @ departures[1].T
    # Photos of one unknown kind depart alike too, but are mostly taken for one class.
    pairs = new.predicted[:, None] != new.predicted
    pairs = pairs if pairs.mean() >= _LEAST_PAIRS else ~np.eye(len(new), dtype=bool)
    return float(cosines[pairs].mean()) - 0.5 / len(new)  # less the luck of a few photos
