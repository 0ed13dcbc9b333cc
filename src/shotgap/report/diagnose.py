"""The diagnosis of a model, in plain words and on one screen."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from shotgap._utils.messages import count, first_few, option, percent
from shotgap.advice.actions import Action
from shotgap.advice.findings import Findings, ModelSummary
from shotgap.advice.label_issues import LabelIssue
from shotgap.data.leakage import Leakage
from shotgap.metrics.intervals import Estimate, with_interval
from shotgap.report.blocks import Block, Command, Lines, Table
from shotgap.report.fit import step_blocks
from shotgap.report.phrases import confusion_blocks, leakage_marks
from shotgap.report.result import DataSummary, Result

SHOWN_IN_DETAIL = 24

_CONFUSIONS_NAMED = 2
_ISSUES_NAMED = 3
_NOTICEABLE = 0.03


@dataclass(frozen=True, kw_only=True, repr=False)
class BaseDiagnosis(Result, Findings):
    """A `shotgap.Diagnosis`, less the figures that come from episodes."""

    data: DataSummary
    leaks: Leakage = field(repr=False)
    path: str | None  # where the model was saved
    details: bool = field(repr=False)  # whether it prints its tables
    next_command: str | None
    report: str | None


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


def worth_of(action: Action) -> str:
    if action.gain is None or action.kind == "stop":
        return "" if action.kind == "stop" else f"Cost: {action.cost}."
    mean, low, high = (round(100 * rate) for rate in (action.gain.mean, action.gain.low, action.gain.high))
    source = "measured on your photos" if action.measured else "from experience on other data"
    gain = "under a point" if action.gain.mean < 0.01 else count(mean, "point")
    return f"Gain: {gain} ({low} to {high}), {source}. Cost: {action.cost}."


def placeholder_notes(action: Action) -> list[str]:
    return [f"{word} stands for {meaning}." for word, meaning in action.placeholders.items()]


def forecast_sentences(result: BaseDiagnosis, model: ModelSummary) -> list[str]:
    sentences = []
    if model.accuracy and model.expected_accuracy and abs(model.expected_accuracy - model.accuracy.mean) >= _NOTICEABLE:
        expected = whole_percent(model.expected_accuracy)
        sentences.append(
            f"Gains count from {expected}%, the estimate that allows for near misses and for all your labels."
        )
    if model.floor is not None and model.recoverable is not None and model.floor.mean + model.recoverable > 0:
        sentences.append(
            f"Of the error, about {whole_percent(model.recoverable)} points are recoverable by labelling. "
            f"A floor of {whole_percent(model.floor.mean)} would stay at {model.floor_shots:,} labels a class."
        )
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


def label_issue_sentences(result: BaseDiagnosis) -> list[str]:
    paths = [issue.path for issue in result.suspects]
    return [f"Labels to check: {first_few(paths, _ISSUES_NAMED)}."] if paths else []


def plan_blocks(result: BaseDiagnosis, model: ModelSummary) -> list[Block]:
    assert result.verdict is not None
    opening = [accuracy_sentence(model), *([basis_sentence(result, model)] if model.accuracy else [])]
    blocks: list[Block] = [Lines([*opening, f"Verdict: {result.verdict.actions[0].title}."])]
    for number, action in enumerate(result.verdict.actions, 1):
        lines = [f"{number}. {action.title}", *(f"   {text}" for text in [worth_of(action)] if text)]
        commands: list[str] = [Command(f"   {command}") for command in action.commands]
        if action.in_browser:
            commands += ["   Or label them in the browser:", Command(f"   {action.in_browser}")]
        blocks.append(Lines([*lines, *commands, *(f"   {note}" for note in placeholder_notes(action))]))

    closing = forecast_sentences(result, model)
    mistaken = [f"{pair.label} for {pair.predicted} ({pair.images})" for pair in result.confusions[:_CONFUSIONS_NAMED]]
    if mistaken:
        closing.append(f"Most often mistaken: {'; '.join(mistaken)}.")
    closing += label_issue_sentences(result)
    closing += [f"{what}: {path}" for what, path in (("Model", result.path), ("Report", result.report)) if path]
    if not result.details:
        closing.append(f"For the tables, add {option('details', True)}.")
    return [*blocks, Lines(closing)] if closing else blocks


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
