"""The actions that would improve the model, and their order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shotgap._utils.messages import count, first_few
from shotgap.advice.actions import WORTH_ACTING_ON, Action
from shotgap.advice.learning_curve import LearningCurve
from shotgap.metrics.intervals import Estimate

_CHEAPEST_FIRST = ("check", "features", "labels")  # a look at some photos, the computer's time, and then the user's
_CHEAPEST_FROM_FEATURES = ("check", "labels", "features")  # whose photos may not be at hand
_LEAST_LABELS = 5  # of each class, to ask for where there is no accuracy yet
_NAMED = 3


@dataclass(frozen=True)
class Situation:
    """What the plan needs to know besides the curve."""

    classes: Sequence[str]
    class_errors: Sequence[float]
    label_issues: int
    effort: str
    has_images: bool
    has_groups: bool
    thorough_minutes: float
    thorough_gain: Estimate | None = None  # where it was measured


def gain_scale(gain: float, error: float, images: float) -> float:
    """A gain is in doubt by about its own size, and by the luck of the images."""
    return math.sqrt(gain**2 + error / images)


def ranked_actions(curve: LearningCurve, situation: Situation) -> list[Action]:
    """The largest gain leads, unless a cheaper action's confidence interval overlaps its own."""
    actions = [label_more(curve, situation), better_features(curve, situation)]
    checks = [check_labels(curve, situation.label_issues)] if situation.label_issues else []
    left = [action for action in actions + checks if _gain(action).mean >= WORTH_ACTING_ON]
    order = _CHEAPEST_FIRST if situation.has_images else _CHEAPEST_FROM_FEATURES
    left.sort(key=lambda action: order.index(action.kind))
    ranked = []
    while left:
        largest = max(map(_gain, left), key=lambda gain: gain.mean)
        ranked.append(next(action for action in left if _gain(action).high >= largest.low))
        left.remove(ranked[-1])
    alone = [name for name, size in zip(situation.classes, curve.pilot.sizes, strict=True) if size == 1]
    if alone:  # the accuracy says nothing of them, so it cannot say what they would gain
        ranked = [first_labels(alone, [1] * len(alone)), *(action for action in ranked if action.kind != "labels")]
    if not ranked:
        nothing = Estimate(0.0, 0.0, 0.0, "images")
        ranked.append(Action("stop", "Keep this model: nothing would gain a point", nothing, False, "nothing"))
    return ranked + [check for check in checks if check not in ranked]  # a wrong label is worth a look in any case


def actions_at_chance(curve: LearningCurve, situation: Situation, accuracy: Estimate) -> list[Action]:
    """None states a gain, since nothing shows yet that these classes can be learned."""
    title = "Check that each label belongs to its photo, and that the class can be seen in the photo"
    check = Action("check", title, None, False, "a look at the report")
    labels = replace(label_more(curve, situation), gain=None)
    features = [] if situation.effort == "thorough" else [replace(better_features(curve, situation), gain=None)]
    may_be_useful = 1 - accuracy.high < curve.pilot.guessing_error / 2  # and only too few photos hide it
    return [labels, check, *features] if may_be_useful else [check, *features]


def label_more(curve: LearningCurve, situation: Situation) -> Action:
    """Halve the variance that comes from the labels. Where classes are unequal, the small ones give that cheapest."""
    sizes = np.array(curve.pilot.sizes)
    goal = next(labels for labels in range(sizes.min(), 2 * sizes.max() + 1) if _doubles(curve, labels))
    short = [situation.classes[place] for place in np.argsort(sizes, kind="stable") if sizes[place] < goal]
    enough = f"{goal} unrelated photos" if situation.has_groups else str(goal)
    if len(short) < len(sizes):
        named, title = short, f"Label the small classes up to {enough} each: {first_few(short, _NAMED)}"
    else:
        errors = np.array(situation.class_errors)
        worst = np.argsort(-errors, kind="stable")[:_NAMED]
        named = [situation.classes[place] for place in worst if errors[place] > errors.mean()]
        title = f"Double the labels, to {enough} a class" + (f", starting with {first_few(named)}" if named else "")
    photos = int(np.maximum(goal - sizes, 0).sum())
    gain = _from_experience("labels", curve.error_now - curve.mean_error(goal), curve)
    return Action("labels", title, gain, False, f"{count(photos, 'photo')} to label", photos, named)


def better_features(curve: LearningCurve, situation: Situation) -> Action:
    title, gain = "Get better features, by a thorough fit", situation.thorough_gain
    cost = f"about {count(max(1, round(situation.thorough_minutes)), 'minute')} on two cores"
    if gain is not None:
        return Action("features", f"{title}; the accuracy above includes its gain", gain, True, "seconds: it is cached")
    usual = _from_experience(
        "features", curve.experience.removed_by_thorough[situation.effort] * curve.error_now, curve
    )
    # Near chance, the error may be one that no features remove, or one that they remove whole.
    likeness = curve.pilot.likeness
    gain = replace(usual, mean=likeness * usual.mean, low=usual.low - (1 - likeness) * usual.mean)
    return Action("features", title, gain, False, cost)


def check_labels(curve: LearningCurve, issues: int) -> Action:
    share = issues / max(issues, sum(curve.pilot.sizes))
    gain = _from_experience("check", min(curve.experience.gain_per_wrong_label * share, curve.error_now), curve)
    title = f"Check {count(issues, 'label')} that may be wrong"
    return Action("check", title, gain, False, f"{count(issues, 'photo')} to look at", issues)


def first_labels(classes: Sequence[str], sizes: Sequence[int]) -> Action:
    """For classes that allow no accuracy."""
    photos = sum(max(1, _LEAST_LABELS - size) for size in sizes)
    title = f"Label {_LEAST_LABELS} unrelated photos each, so that these can be measured: {first_few(classes, _NAMED)}"
    return Action("labels", title, None, False, f"{count(photos, 'photo')} to label", photos, list(classes))


def _doubles(curve: LearningCurve, labels: int) -> bool:
    return curve.shots_with(labels) >= 2 * curve.pilot.shots - 1e-6


def _from_experience(kind: str, gain: float, curve: LearningCurve) -> Estimate:
    scale, spread = gain_scale(gain, curve.error_now, curve.pilot.images), curve.experience.spreads[kind]
    return Estimate(gain, gain - spread.under * scale, min(1.0, gain + spread.over * scale), "data sets")


def _gain(action: Action) -> Estimate:
    assert action.gain is not None
    return action.gain
