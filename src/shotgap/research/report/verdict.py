"""A learner's verdict and forecast, in plain words."""

from shotgap._utils.messages import count, first_few, percent
from shotgap.advice.forecast import Target
from shotgap.metrics.intervals import with_interval
from shotgap.report.blocks import Table
from shotgap.research.analysis.verdict import LearnerVerdict

_NAMES = {"labels": "more labels", "learner": "another learner", "features": "better features"}


def headline(verdict: LearnerVerdict) -> str:
    if verdict.action == "learner":
        return f"Use another learner: {verdict.best_other_learner}."
    return {"labels": "Label more images.", "features": "Get better features."}.get(verdict.action, "No clear verdict.")


def explanation(verdict: LearnerVerdict) -> str:
    where = (
        f"all your labels ({verdict.shot} per class, with the rest held out to score)"
        if verdict.all_labels
        else f"{count(verdict.shot, 'label')} per class"
    )
    sentences = [f"This is for {verdict.learner} with {where}."]
    if verdict.gains["labels"] is None:
        sentences.append(
            "There are too few images to tell what more labels or better features would gain. "
            "Ten of each class would show it."
        )
    elif all(gain is None or gain.mean < 0.01 for gain in verdict.gains.values()):
        sentences.append("No action would gain as much as one point.")
    elif verdict.action == "unclear":
        sentences.append(f"The data cannot tell {' from '.join(_NAMES[action] for action in verdict.tied)}.")
        sentences.append("Twice the labels would narrow the intervals, and show more of the curve.")
    else:
        sentences.append(f"The gain from {_NAMES[verdict.action]} is the largest.")
    if verdict.still_falling and verdict.gains["labels"] is not None:
        sentences.append(
            "The error is still falling at the most labels held, so the measured floor is higher than the true one."
        )
    if verdict.classes_short_of_labels:
        sentences.append(f"These classes need the labels most: {first_few(verdict.classes_short_of_labels)}.")
    return " ".join(sentences)


def gains_table(verdict: LearnerVerdict) -> Table:
    rows = {
        "labels": "More labels, without limit",
        "learner": f"The best other learner ({verdict.best_other_learner})",
        "features": "Better features, at most",
    }
    return Table(
        "What each action would gain",
        ["action", "points (95% confidence interval)"],
        [[text, with_interval(verdict.gains[action], signed=True)] for action, text in rows.items()],
    )


def target_sentence(target: Target) -> str:
    goal = f"{percent(target.accuracy)}% accuracy with {target.learner}"
    if target.reachable is None:
        return f"There is no forecast, so the labels needed for {goal} are unknown."
    if not target.reachable:
        return f"{goal} is not shown to be reachable by labelling."
    return (
        f"{goal} takes about {count(target.shots or 0, 'label')} per class ({target.low} to "
        f"{target.high or 'no limit'})."
    )
