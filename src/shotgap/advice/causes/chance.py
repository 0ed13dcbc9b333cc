"""The accuracy cannot be told from guessing."""

from dataclasses import replace

from shotgap._utils.messages import count
from shotgap.advice.actions import Action
from shotgap.advice.causes import detail, features
from shotgap.advice.causes.base import MOST_SHOWN, Cause, Finding, Found
from shotgap.advice.causes.few_labels import label_more
from shotgap.advice.situation import Situation
from shotgap.metrics.accuracy import is_chance
from shotgap.metrics.intervals import Estimate


def measure(situation: Situation, found: Found) -> Finding | None:
    """Its action states no gain, unless a trial has shown that these classes can be learned."""
    accuracy, classes = situation.accuracy, len(situation.cv.data.classes)
    if not is_chance(accuracy, classes):
        return None
    title = "Check that each label belongs to its photo, and that the class can be seen in the photo"
    action = Action("check", title, None, False, "a look at the report")
    if better_view := detail.measure(situation, found) or features.measure(situation, found):
        action = better_view.cause.action
    elif 1 - accuracy.high < (1 - 1 / classes) / 2:  # it may be useful, and only too few photos hide that
        action = label_more(situation, situation.is_mistaken)
    mistakes = situation.is_mistaken.nonzero()[0]
    pictures = situation.pictures_of_mistakes(mistakes[:: max(1, len(mistakes) // MOST_SHOWN)][:MOST_SHOWN])
    return Finding(replace(chance(accuracy, classes, action), pictures=pictures))


def chance(accuracy: Estimate, classes: int, action: Action) -> Cause:
    evidence = (
        f"Among {count(classes, 'class')}, guessing or always naming the largest gets {1 / classes:.0%} of a class "
        f"on average, and the accuracy's confidence interval is {accuracy.low:.0%} to {accuracy.high:.0%}."
    )
    return Cause("chance", "The accuracy cannot be told from chance.", None, evidence, action)
