"""Two classes cannot be told apart, and more labels will not help."""

import numpy as np
from torch import Tensor

from shotgap.advice.actions import Action
from shotgap.advice.causes.base import MOST_SHOWN, Cause, Finding, Found
from shotgap.advice.situation import Situation
from shotgap.data.dataset import Array
from shotgap.learners.calibration import temperature_scaled

SIGN = "overlap"

_LEAST_OF_A_CLASS = 4
_ENOUGH = 40  # photos of a pair. More must not make a slight overlap count.


def measure(situation: Situation, found: Found) -> Finding | None:
    cv, classes = situation.cv, situation.cv.data.classes
    shared = _shared_probability(situation.logits, cv.targets)
    if (trial := situation.trial) is not None:  # what other features tell apart is no overlap
        places = np.searchsorted(classes, trial.classes)
        by_others = _shared_probability(temperature_scaled(trial.other_logits, trial.targets), trial.targets)
        shared[np.ix_(places, places)] = (shared[np.ix_(places, places)] + by_others) / 2
    if "detail" in found and (closer := situation.detail) is not None:  # nor what more pixels do
        within = np.ix_(*[np.searchsorted(classes, closer.cv.data.classes)] * 2)
        shared[within] = np.minimum(shared[within], _shared_probability(closer.other.logits, closer.cv.targets))
    sizes = np.bincount(cv.targets, minlength=len(classes))
    strengths = shared - 0.5 / np.sqrt((sizes[:, None] + sizes).clip(1, _ENOUGH))  # less the luck of a few photos
    is_judged = np.triu(np.minimum(sizes[:, None], sizes) >= _LEAST_OF_A_CLASS, 1)
    if not is_judged.any():
        return None
    pair = np.unravel_index(np.where(is_judged, strengths, -np.inf).argmax(), strengths.shape)
    first, second = (classes[target] for target in pair)
    is_of_pair = np.isin(cv.targets, pair)
    is_mixed_up = is_of_pair & np.isin(cv.predicted, pair) & situation.is_mistaken
    if not is_mixed_up.any():
        return None
    evidence = (
        f"{is_mixed_up.sum():,} of their {is_of_pair.sum():,} photos are taken for the other, where tossing a coin "
        f"between them would give {is_of_pair.sum() // 2:,}."
    )
    title = f"Make {first} and {second} one class; or, if you can tell them apart, photograph that more closely"
    action = Action("merge", title, None, True, "a look at these photos", classes=[first, second])
    # The mistaken photos of each come first.
    by_class = (np.flatnonzero(cv.targets == target) for target in pair)
    shown = np.concatenate([own[np.argsort(~is_mixed_up[own], kind="stable")][:MOST_SHOWN] for own in by_class])
    pictures = situation.pictures(np.flatnonzero(cv.scored)[shown])
    title, points = f"The model cannot tell {first} from {second}.", situation.points_of(is_mixed_up)
    cause = Cause("overlap", title, points, evidence, action, pictures, "floor", [first, second])
    return Finding(cause, {SIGN: float(strengths[pair])}, np.flatnonzero(is_mixed_up).tolist())


def _shared_probability(logits: Tensor, targets: Array) -> Array:
    """For each two classes, the mean probability that a photo of one gives to the other. A half is a toss of a coin."""
    sums = np.zeros((logits.shape[1],) * 2)
    np.add.at(sums, targets, logits.softmax(dim=1).numpy())
    means = sums / np.bincount(targets, minlength=len(sums)).clip(min=1)[:, None]
    return np.asarray((means + means.T) / 2)
