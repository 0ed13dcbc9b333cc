"""The new photos differ from the labelled ones, whatever their class."""

from shotgap._utils.messages import in_a_list
from shotgap.advice.causes.base import MOST_SHOWN, Cause, Finding, Found
from shotgap.advice.situation import Situation

SIGN = "shift"

_PICKS_A_CLASS, _LEAST_PICKS = 3, 10


def measure(situation: Situation, found: Found) -> Finding | None:
    if (new := situation.new) is None:
        return None
    (points, gain), how = situation.at_stake_on_new("shift"), situation.differences[:3]
    title = f"The new photos differ from the labelled ones{f': they are {in_a_list(how)}' if how else ''}."
    evidence = "Whatever their class, they depart from its labelled photos in the same way."
    picks = new.most_typical(max(_LEAST_PICKS, _PICKS_A_CLASS * new.kernels.classes))
    action = new.to_label(picks, "the new photos", gain)
    pictures = new.pictures(picks[:MOST_SHOWN]) + situation.pictures_of_each_class(MOST_SHOWN)
    return Finding(Cause("shift", title, points, evidence, action, pictures), {SIGN: new.common_departure})
