"""The diagnosis of a model, in plain words and on one screen."""

from shotgap._utils.messages import count, first_few, option
from shotgap.advice.actions import Action
from shotgap.advice.findings import ModelSummary
from shotgap.metrics.intervals import Estimate
from shotgap.report.blocks import Block, Command, Lines
from shotgap.results.measuring import Diagnosis

_CONFUSIONS_NAMED = 2
_SUSPECTS_NAMED = 3
_NOTICEABLE = 0.03


def whole_percent(rate: float) -> str:
    """An estimate from a few dozen photos has no decimals worth showing, until it nears the ends."""
    return f"{100 * rate:.0f}" if 0.02 <= rate <= 0.98 or rate in (0, 1) else f"{100 * rate:.1f}"


def accuracy_sentence(model: ModelSummary) -> str:
    if model.accuracy is None:
        return "There are too few photos to measure your model."
    return f"Your model gets {_with_range(model.accuracy)} right."


def basis_sentence(result: Diagnosis, model: ModelSummary) -> str:
    marks = ""
    if result.settings.includes_learned:
        marks += " IT INCLUDES IMAGES THAT THE ENCODER LEARNED FROM."
    if result.settings.includes_validation:
        marks += " IT INCLUDES IMAGES THAT CHOSE THE ENCODER'S CHECKPOINT."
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


def forecast_sentences(result: Diagnosis, model: ModelSummary) -> list[str]:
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
    ahead = [f"{point.shot:,} give {_with_range(point.error.complement())}" for point in result.forecast if point.error]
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


def plan_blocks(result: Diagnosis, model: ModelSummary) -> list[Block]:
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
    if result.suspects:
        closing.append(f"Labels to check: {first_few((one.path for one in result.suspects), _SUSPECTS_NAMED)}.")
    closing += [f"{what}: {path}" for what, path in (("Model", result.path), ("Report", result.report)) if path]
    if not result.details:
        closing.append(f"For the tables, add {option('details', True)}.")
    return [*blocks, Lines(closing)] if closing else blocks


def _with_range(rate: Estimate) -> str:
    return f"{whole_percent(rate.mean)}% ({whole_percent(rate.low)} to {whole_percent(rate.high)})"
