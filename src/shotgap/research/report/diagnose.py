"""The diagnosis of one learner in episodes, for the terminal and for the page."""

from collections.abc import Sequence

from shotgap._utils.messages import percent
from shotgap.metrics.intervals import with_interval
from shotgap.report.blocks import Block, Command, Table
from shotgap.report.diagnose import SHOWN_IN_DETAIL, BaseDiagnosis, label_issue_blocks
from shotgap.report.phrases import confusion_blocks
from shotgap.research.analysis.diagnosis import ClassError
from shotgap.research.analysis.measurement import Decomposition
from shotgap.research.analysis.verdict import LearnerVerdict
from shotgap.research.report.verdict import explanation, gains_table, headline, target_sentence

_SHOWN_IN_TERMINAL = 5


def learner_blocks(result: BaseDiagnosis, decomposition: list[Block], classes: Sequence[ClassError]) -> list[Block]:
    shown = SHOWN_IN_DETAIL if result.details else _SHOWN_IN_TERMINAL
    worst = [
        [row.name, str(row.images), percent(row.floor), percent(row.recoverable), percent(row.error)]
        for row in classes[:shown]
    ]
    header = ["class", "images", "floor", "recoverable", "error"]
    blocks = [
        *decomposition,
        *_forecast_blocks(result),
        Table(f"Hardest classes at shot {classes[0].shot}", header, worst),
    ]
    blocks += confusion_blocks(result.confusions[:shown]) + label_issue_blocks(result.suspects[:shown])
    if isinstance(verdict := result.verdict, LearnerVerdict):  # last, where a terminal leaves it in view
        blocks += [f"Verdict: {headline(verdict)}", explanation(verdict), gains_table(verdict)]
        blocks.append(Command(f"Next: {result.next_command}"))
    return blocks + ([f"Report: {result.report}"] if result.report else [])


def learner_page_parts(result: BaseDiagnosis, decomposition: list[Block], first: Decomposition) -> dict[str, object]:
    """What learner.html shows."""
    from shotgap.report.figures import error_by_shots  # Matplotlib and t-SNE take a second to import

    curve, forecast = ([one for one in own if one.learner == first.learner] for own in (result.curve, result.forecast))
    floor = curve[-1].error if curve and first.floor is not None else None
    verdict = result.verdict if isinstance(result.verdict, LearnerVerdict) else None
    return {
        "first": first,
        "headline": headline(verdict) if verdict else "No verdict.",
        "verdict": [explanation(verdict), gains_table(verdict)] if verdict else [],
        "tables": _forecast_blocks(result) + decomposition,
        "curve": error_by_shots(curve, forecast, floor) if curve else None,
    }


def _forecast_blocks(result: BaseDiagnosis) -> list[Block]:
    rows = [
        [point.learner, str(point.shot), with_interval(point.error), "measured" if point.measured else "forecast"]
        for point in result.forecast
        if point.error
    ]
    blocks: list[Block] = [Table("With more labels", ["learner", "shot", "error", ""], rows)] if rows else []
    return blocks + ([target_sentence(result.target)] if result.target else [])
