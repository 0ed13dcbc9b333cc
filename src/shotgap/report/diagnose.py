"""The diagnosis of a model, in plain words and on one screen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from shotgap._utils.messages import count, first_few, in_a_list, option, percent
from shotgap.advice.actions import Action
from shotgap.advice.causes.base import Cause
from shotgap.advice.findings import Findings, ModelSummary
from shotgap.advice.label_issues import LabelIssue
from shotgap.data.leakage import Leakage
from shotgap.metrics.intervals import Estimate, with_interval
from shotgap.metrics.multi_label import MultiLabelScores
from shotgap.report.blocks import Block, Command, Lines, Table
from shotgap.report.fit import step_blocks
from shotgap.report.phrases import confusion_blocks, label_table, leakage_marks, multi_label_sentence
from shotgap.report.result import DataSummary, Result

SHOWN_IN_DETAIL = 24

_CONFUSIONS_NAMED = 2
_PHOTOS_NAMED = 3
_FAULTS = {
    "shortcut": "a shortcut",
    "shift": "a shift",
    "unknown-class": "an unknown class",
    "wrong-labels": "wrong labels",
    "detail": "lost detail",
    "overlap": "overlapping classes",
    "features": "a better encoder",
}
NOTHING_WRONG = "Nothing was found to be wrong."


@dataclass(frozen=True, kw_only=True, repr=False)
class BaseDiagnosis(Result, Findings):
    """A `shotgap.Diagnosis`, less the figures that come from episodes."""

    data: DataSummary
    leaks: Leakage = field(repr=False)
    path: str | None  # where the model was saved
    details: bool = field(repr=False)  # whether it prints its tables
    next_command: str | None
    report: str | None
    to_label: str | None = None  # the table of new photos to label, if one was written


def whole_percent(rate: float) -> str:
    """An estimate from a few dozen photos has no decimals worth showing, until it nears the ends."""
    return f"{100 * rate:.0f}" if 0.02 <= rate <= 0.98 or rate in (0, 1) else f"{100 * rate:.1f}"


def accuracy_sentence(model: ModelSummary) -> str:
    if model.accuracy is None:
        return "There are too few photos to measure your model."
    return f"Your model gets {_in_whole_percent(model.accuracy)} right."


def basis_sentence(result: BaseDiagnosis, model: ModelSummary) -> str:
    marks = leakage_marks(result.leaks)
    part = "" if result.data.split in (None, "all") else f" of the {result.data.split} part"
    return f"That is over {count(model.scored_images, 'photo')}{part}, each scored while it was left out.{marks}"


def new_photo_sentences(result: BaseDiagnosis) -> list[str]:
    if (new := result.new) is None:
        return []
    return [f"On the {count(new.images, 'new photo')}, expect about {_in_whole_percent(new.accuracy)}."]


def cause_sentence(cause: Cause) -> str:
    if cause.points is None:
        return cause.title
    at_least = "at least " if cause.part == "discrepancy" else ""  # it counts only the first doubling
    return f"{cause.title} That costs {at_least}{_in_points(cause.points)}."


def worth_of(action: Action) -> str:
    if action.gain is None or action.kind == "stop":
        return "" if action.kind == "stop" else f"Cost: {action.cost}."
    low, high = (round(100 * rate) for rate in (action.gain.low, action.gain.high))
    source = "measured on your photos" if action.measured else "forecast"
    return f"Gain: {_in_points(action.gain.mean)} ({low} to {high}), {source}. Cost: {action.cost}."


def notes_on(result: BaseDiagnosis, action: Action) -> list[str]:
    """What the user must do before its commands can run."""
    notes = [f"{word} stands for {meaning}." for word, meaning in action.placeholders.items()]
    if action.to_label and result.to_label:
        return [*notes, f"Fill in the label column of {result.to_label}, and then:"]
    return [*notes, "Afterwards:"] if action.kind in ("check", "merge") and result.report else notes


def split_sentences(result: BaseDiagnosis, model: ModelSummary) -> list[str]:
    if model.accuracy is None or model.floor is None or model.accuracy.mean == 1:
        return []
    if any(cause.kind == "chance" for cause in result.causes):  # nothing shows yet what labels would do
        return []
    # From the rounded figures, so that they add up.
    error, floor = round(100 * (1 - model.accuracy.mean)), round(100 * model.floor.mean)
    within, left = [], floor
    for cause in (one for one in result.causes if one.part == "floor"):
        if points := min(left, round(100 * (cause.points or 0))):
            within.append(f"{points} from {_FAULTS[cause.kind].replace('a better', 'the')}")
            left -= points
    parts = f": {in_a_list(within)}" if within else ""
    return [
        f"Of its error of {count(error, 'point')}, labels up to {model.floor_shots:,} a class would remove "
        f"{error - floor} (the discrepancy), and {floor} would stay (the floor{parts})."
    ]


def forecast_sentences(result: BaseDiagnosis, model: ModelSummary) -> list[str]:
    sentences = []
    ahead = [
        f"{point.shot:,} give {_in_whole_percent(point.error.complement())}" for point in result.forecast if point.error
    ]
    if ahead and (model.recoverable or any(point.measured for point in result.forecast)):
        sentences.append(f"By labels a class: {', '.join(ahead)}.")
    if (target := result.target) is not None:
        goal = f"{100 * target.accuracy:g}%"
        if target.reachable:
            most = target.high or f"over {model.floor_shots}"
            sentences.append(
                f"{goal} takes about {count(target.shots or 0, 'label')} a class ({target.low} to {most})."
            )
        elif model.floor_shots is not None:
            sentences.append(f"{goal} is not shown to be reachable with up to {model.floor_shots:,} labels a class.")
    return sentences


def scope_sentences(result: BaseDiagnosis, model: ModelSummary) -> list[str]:
    """What was looked for and not found, and what could not be looked for."""
    if model.accuracy is None:
        return []
    found, by_reason = {cause.kind for cause in result.causes}, dict[str, list[str]]()
    for kind, reason in result.not_measured.items():
        by_reason.setdefault(reason, []).extend([_FAULTS[kind]] if kind in _FAULTS else [])
    absent = [words for kind, words in _FAULTS.items() if kind not in {*found, *result.not_measured, "features"}]
    return [
        *([f"No sign of: {', '.join(absent)}."] if absent else []),
        *(f"Not looked for: {in_a_list(kinds)} ({reason})." for reason, kinds in by_reason.items()),
    ]


def plan_blocks(result: BaseDiagnosis, model: ModelSummary) -> list[Block]:
    """The weightiest cause, the accuracy and that cause's action; and then the other causes."""
    assert result.verdict is not None
    blocks: list[Block] = []
    if result.causes:
        first = result.causes[0]
        blocks.append(Lines([cause_sentence(first), first.evidence, *_photo_sentences(first)], first.pictures))
    elif model.accuracy:
        blocks.append(NOTHING_WRONG)
    basis = [basis_sentence(result, model)] if model.accuracy else []
    blocks.append(Lines([accuracy_sentence(model), *basis, *new_photo_sentences(result)]))
    action = result.verdict.actions[0]
    blocks.append(Lines([f"Verdict: {action.title}.", *_action_lines(result, action)]))
    for cause in result.causes[1:]:
        if cause.action == action:
            blocks.append(Lines([f"Also: {cause_sentence(cause)}", f"   {cause.evidence}"], cause.pictures))
            continue
        about = [*(_photo_sentences(cause) if cause.kind == "wrong-labels" else []), f"{cause.action.title}."]
        lines = [
            f"Also: {cause_sentence(cause)}",
            *(f"   {text}" for text in about),
            *_action_lines(result, cause.action),
        ]
        blocks.append(Lines(lines, cause.pictures))

    closing = split_sentences(result, model) + forecast_sentences(result, model)
    mistaken = [f"{pair.label} for {pair.predicted} ({pair.images})" for pair in result.confusions[:_CONFUSIONS_NAMED]]
    if mistaken:
        closing.append(f"Most often mistaken: {'; '.join(mistaken)}.")
    closing += scope_sentences(result, model)
    closing += [f"{what}: {path}" for what, path in (("Model", result.path), ("Report", result.report)) if path]
    if not result.details:
        closing.append(f"For the tables, add {option('details', True)}.")
    return [*blocks, Lines(closing)] if closing else blocks


def label_blocks(result: BaseDiagnosis, scores: MultiLabelScores) -> list[Block]:
    """For several labels to an image: each label's scores, and then every cause. An action's commands stand once."""
    blocks: list[Block] = [multi_label_sentence(scores) + leakage_marks(result.leaks), label_table(scores)]
    shown: list[list[str]] = []
    for cause in result.causes:
        action = replace(cause.action, commands=[]) if cause.action.commands in shown else cause.action
        about = [cause.evidence, *_photo_sentences(cause), f"{action.title}."]
        lines = [cause_sentence(cause), *(f"   {text}" for text in about), *_action_lines(result, action)]
        blocks.append(Lines(lines, cause.pictures))
        shown.append(action.commands)
    closing = ["A point is of one label's accuracy: the mean of that with it, and without." if shown else NOTHING_WRONG]
    closing += [f"Not looked for: {_FAULTS[kind]} ({reason})." for kind, reason in result.not_measured.items()]
    closing += [f"{what}: {path}" for what, path in (("Model", result.path), ("Report", result.report)) if path]
    return [*blocks, Lines(closing)]


def _photo_sentences(cause: Cause) -> list[str]:
    return [f"See {first_few(cause.examples, _PHOTOS_NAMED)}."] if cause.examples else []


def _action_lines(result: BaseDiagnosis, action: Action) -> list[str]:
    lines = [f"   {text}" for text in [worth_of(action), *notes_on(result, action)] if text]
    lines += [Command(f"   {command}") for command in action.commands]
    return lines + (
        ["   Or label them in the browser:", Command(f"   {action.in_browser}")] if action.in_browser else []
    )


def detail_blocks(result: BaseDiagnosis, model: ModelSummary) -> list[Block]:
    classes = [[row.name, str(row.images), percent(row.error)] for row in model.classes[:SHOWN_IN_DETAIL]]
    return [
        *model_blocks(result, model),
        *([Table("Hardest classes", ["class", "images", "error"], classes)] if classes else []),
        *confusion_blocks(result.confusions),
        *label_issue_blocks(result.suspects),
    ]


def model_blocks(result: BaseDiagnosis, model: ModelSummary) -> list[Block]:
    by_labels = {point.shot: point for point in result.forecast + result.curve if point.error}
    curve = [
        [str(shot), with_interval(point.error), "measured" if point.measured else "forecast"]
        for shot, point in sorted(by_labels.items())
    ]
    return [
        f"The model is {model.description}.",
        *step_blocks(model.steps),
        *([Table("Its error, in %", ["labels a class", "error", ""], curve)] if curve else []),
    ]


def label_issue_blocks(suspects: Sequence[LabelIssue]) -> list[Block]:
    rows = [[suspect.path, suspect.label, suspect.predicted] for suspect in suspects]
    return [Table("Labels worth checking", ["image", "label", "looks like"], rows)] if rows else []


def _in_whole_percent(rate: Estimate) -> str:
    return f"{whole_percent(rate.mean)}% ({whole_percent(rate.low)} to {whole_percent(rate.high)})"


def _in_points(rate: float) -> str:
    return "under a point" if rate < 0.01 else count(round(100 * rate), "point")
