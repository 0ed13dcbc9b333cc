"""The tables of evaluate, diagnose, compare and bound."""

from collections.abc import Sequence

from shotgap._utils.messages import MISSING, count, percent
from shotgap.advice.findings import ModelSummary
from shotgap.advice.label_issues import LabelIssue
from shotgap.metrics.confusions import Confusion
from shotgap.metrics.intervals import with_interval
from shotgap.pipeline.accounting import Step
from shotgap.report import advice
from shotgap.report.blocks import Block, Command, Lines, Table
from shotgap.report.plan import plan_blocks
from shotgap.research.analysis.bound import THEOREM_TERMS, BoundResult
from shotgap.research.analysis.measurement import Difference, Score
from shotgap.results.measuring import Bound, Comparison, Diagnosis, Evaluation, Measured, range_or

SHOWN_IN_TERMINAL = 5
_SHOWN_IN_DETAIL = 24


def title(result: Measured, first: Score | BoundResult) -> str:
    settings = result.settings
    applies = {
        f"TRANSDUCTIVE ({settings.method})": settings.transductive,
        f"Dirichlet({settings.dirichlet or 0:g}) queries": settings.dirichlet is not None,
        f"{settings.distractors:.0%} distractors": settings.distractors > 0,
        f"centred on the {settings.centre}": settings.centre is not None,
        "IN-SAMPLE floor": settings.protocol == "paper",
        "INCLUDES IMAGES THAT THE ENCODER LEARNED FROM": settings.includes_learned,
        "INCLUDES IMAGES THAT CHOSE THE ENCODER'S CHECKPOINT": settings.includes_validation,
    }
    queries = f"{settings.mean_queries:.3g} {'query' if settings.mean_queries == 1 else 'queries'} a class"
    episodes = count(first.episodes, "episode") + (f" from {settings.episodes_from}" if settings.episodes_from else "")
    way = f"{range_or(settings.way_range, first.way)}-way"
    marks = [way, episodes, queries, *(mark for mark in applies if applies[mark])]
    return f"{', '.join(marks)}; in %, with 95% ranges over new {first.error.interval}"


def decomposition_blocks(result: Diagnosis | Comparison) -> list[Block]:
    results = result.results
    header = ["encoder", "learner", "shot"] if isinstance(result, Comparison) else ["learner", "shot"]
    names = [[str(getattr(row, column)) for column in header] for row in results]

    def table(title: str, columns: Sequence[str]) -> Table:
        cells = [[with_interval(getattr(row, column)) for column in columns] for row in results]
        return Table(title, [*header, *columns], [name + row for name, row in zip(names, cells, strict=True)])

    return [
        table(title(result, results[0]), ["error", "floor", "recoverable"]),
        table("Where few shots and h* differ", ["discrepancy", "lost", "lucky"]),
        f"The floor is the error of h*, the same learner fitted on {results[0].floor_shots} images per class. "
        "Error = floor + recoverable, and recoverable = lost - lucky.",
    ]


def evaluation_blocks(result: Evaluation) -> list[Block]:
    rows = [
        [
            row.learner,
            str(range_or(result.settings.shot_range, row.shot)),
            with_interval(row.accuracy),
            MISSING if row.accuracy.episode_ci95 is None else f"±{100 * row.accuracy.episode_ci95:.2f}",
            with_interval(row.error),
        ]
        for row in result.results
    ]
    table = Table(title(result, result.results[0]), ["learner", "shot", "accuracy", "episode CI", "error"], rows)
    return [table, f"Episodes: {result.saved_episodes}"] if result.saved_episodes else [table]


def verdict_blocks(result: Diagnosis) -> list[Block]:
    if result.verdict is None:
        return []
    return [advice.explanation(result.verdict), advice.gains_table(result.verdict)]


def forecast_blocks(result: Diagnosis) -> list[Block]:
    rows = [
        [point.learner, str(point.shot), with_interval(point.error), "measured" if point.measured else "forecast"]
        for point in result.forecast
        if point.error
    ]
    blocks: list[Block] = [Table("With more labels", ["learner", "shot", "error", ""], rows)] if rows else []
    return blocks + ([advice.target_sentence(result.target)] if result.target else [])


def diagnosis_blocks(result: Diagnosis) -> list[Block]:
    causes: list[Block] = [Lines([cause.title, cause.evidence]) for cause in result.causes]
    if result.model is None:
        return causes + _learner_blocks(result)
    return causes + plan_blocks(result, result.model) + (_model_tables(result, result.model) if result.details else [])


def _model_tables(result: Diagnosis, model: ModelSummary) -> list[Block]:
    classes = [[row.name, str(row.images), percent(row.error)] for row in model.classes[:_SHOWN_IN_DETAIL]]
    return [
        *model_blocks(result, model),
        *([Table("Hardest classes", ["class", "images", "error"], classes)] if classes else []),
        *confusion_blocks(result.confusions),
        *_suspect_blocks(result.suspects),
        *(decomposition_blocks(result) if result.results else []),
    ]


def model_blocks(result: Diagnosis, model: ModelSummary) -> list[Block]:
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


def step_blocks(steps: Sequence[Step]) -> list[Block]:
    if len(steps) < 2:
        return []
    first, *later = steps
    rows = [[first.name, percent(first.accuracy), "", ""]]
    rows += [[f"+ {one.name}", percent(one.accuracy), f"{100 * one.gain:+.1f}", f"{one.weight:.0%}"] for one in later]
    return [Table("What was tried", ["candidates with", "accuracy", "gain", "share of the model"], rows)]


def _suspect_blocks(suspects: Sequence[LabelIssue]) -> list[Block]:
    rows = [[suspect.path, suspect.label, suspect.predicted] for suspect in suspects]
    return [Table("Labels worth checking", ["image", "label", "looks like"], rows)] if rows else []


def _learner_blocks(result: Diagnosis) -> list[Block]:
    shown = _SHOWN_IN_DETAIL if result.details else SHOWN_IN_TERMINAL
    blocks = [*decomposition_blocks(result), *forecast_blocks(result)]
    worst = [
        [row.name, str(row.images), percent(row.floor), percent(row.recoverable), percent(row.error)]
        for row in result.classes[:shown]
    ]
    blocks.append(
        Table(
            f"Hardest classes at shot {result.classes[0].shot}",
            ["class", "images", "floor", "recoverable", "error"],
            worst,
        )
    )
    blocks += confusion_blocks(result.confusions[:shown]) + _suspect_blocks(result.suspects[:shown])
    if result.verdict:  # last, where a terminal leaves it in view
        blocks += [
            f"Verdict: {advice.headline(result.verdict)}",
            *verdict_blocks(result),
            Command(f"Next: {result.next_command}"),
        ]
    return blocks + ([f"Report: {result.report}"] if result.report else [])


def confusion_blocks(confusions: Sequence[Confusion]) -> list[Block]:
    rows = [[pair.label, pair.predicted, str(pair.images), percent(pair.rate)] for pair in confusions]
    return [Table("Commonest confusions", ["class", "taken for", "images", "% of class"], rows)] if rows else []


def comparison_blocks(result: Comparison) -> list[Block]:
    blocks = decomposition_blocks(result)
    for encoder, baseline in dict.fromkeys((row.encoder, row.baseline) for row in result.differences):
        own = [row for row in result.differences if (row.encoder, row.baseline) == (encoder, baseline)]
        columns = ["accuracy", "floor", "recoverable", "discrepancy"]
        rows = [
            [row.learner, str(row.shot), *(with_interval(getattr(row, column), signed=True) for column in columns)]
            for row in own
        ]
        blocks += [
            Table(f"{encoder} minus {baseline}, on the same episodes", ["learner", "shot", *columns], rows),
            "\n".join(map(_cause, own)),
        ]
    return blocks


def _cause(row: Difference) -> str:
    where = f"{row.learner} at shot {row.shot}"
    if row.winner is None:
        return f"{where}: no clear winner."
    parts = {"a lower floor": row.floor, "less recoverable error": row.recoverable}
    causes = [name for name, part in parts.items() if part and part.excludes_zero and part.mean * row.accuracy.mean < 0]
    return f"{where}: {row.winner} wins" + (f", through {' and '.join(causes)}." if causes else ".")


def bound_blocks(result: Bound) -> list[Block]:
    results = result.results
    header = ["", *(f"{row.learner}, shot {row.shot}" for row in results)]
    others = [name for name in results[0].terms if name not in THEOREM_TERMS]
    theorem = [["actual error", *(with_interval(row.error) for row in results)]]
    theorem += [[name, *(percent(row.terms[name]) for row in results)] for name in THEOREM_TERMS]
    theorem += [
        [
            "bound (their sum)",
            *(f"{percent(row.bound)} (vacuous)" if row.vacuous else percent(row.bound) for row in results),
        ]
    ]
    sides = [
        [name, *(" <= ".join(map(percent, row.inequalities[name].values())) for row in results)]
        for name in results[0].inequalities
    ]
    return [
        Table(f"Theorem 1: {title(result, results[0])}", header, theorem),
        Table("Other terms", header, [[name, *(percent(row.terms[name]) for row in results)] for name in others]),
        Table("Both sides of each inequality", header, sides),
        "Each delta is the largest gap that a search found, so the true bound is at least this large.",
    ]
