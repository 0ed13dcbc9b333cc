"""The new photos differ from the labelled ones, whatever their class."""

from shotgap._utils.messages import count, in_a_list
from shotgap.advice.actions import Action
from shotgap.advice.causes.base import MOST_SHOWN, Cause, Finding, Found
from shotgap.advice.differences import differences
from shotgap.advice.situation import Situation

SIGN = "shift"

_PICKS_A_CLASS, _LEAST_PICKS = 3, 10


def measure(situation: Situation, found: Found) -> Finding | None:
    if (new := situation.new) is None:
        return None
    there, here = new.accuracy(situation.experience), situation.accuracy.mean
    how = differences(situation.facts, new.facts)[:3] if situation.facts and new.facts else []
    title = f"The new photos differ from the labelled ones{f': they are {in_a_list(how)}' if how else ''}."
    evidence = "Whatever their class, they depart from its labelled photos in the same way."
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
    pictures = new.pictures(picks[:MOST_SHOWN]) + situation.pictures_of_each_class(MOST_SHOWN)
    points = here - there.mean if there.high < here else None  # or else the estimate cannot tell it from nothing
    return Finding(Cause("shift", title, points, evidence, action, pictures), {SIGN: new.common_departure})
