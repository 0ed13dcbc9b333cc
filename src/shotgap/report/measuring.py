"""The results of evaluate, diagnose, compare and bound."""

from collections.abc import Sequence
from dataclasses import dataclass

from shotgap.analysis.bound import THEOREM_TERMS, BoundResult
from shotgap.analysis.crossfit import Confusion
from shotgap.analysis.diagnosis import Findings
from shotgap.analysis.measurement import Decomposition, Difference, Score
from shotgap.report import advice
from shotgap.report.blocks import Block, Table, percent, with_interval
from shotgap.report.document import DataSummary, Document, Settings

SHOWN_IN_TERMINAL = 5


@dataclass(frozen=True, kw_only=True, repr=False)
class Measured(Document):
    data: DataSummary
    settings: Settings

    def title(self, first: Score | BoundResult) -> str:
        settings = self.settings
        marks = [f"{first.way}-way", f"{first.episodes:,} episodes"]
        marks += [f"TRANSDUCTIVE ({settings.method})"] * settings.transductive
        marks += [f"Dirichlet({settings.dirichlet or 0:g}) queries"] * (settings.dirichlet is not None)
        marks += [f"{settings.distractors:.0%} distractors"] * bool(settings.distractors)
        marks += ["IN-SAMPLE floor"] * (settings.protocol == "paper")
        marks += ["INCLUDES IMAGES THAT THE ENCODER LEARNED FROM"] * settings.includes_learned
        return f"{', '.join(marks)}; in %, with 95% ranges over new {first.error.interval}"

    def decomposition_blocks(self, results: Sequence[Decomposition], with_encoder: bool = False) -> list[Block]:
        header = ["encoder"] * with_encoder + ["learner", "shot"]
        names = [[result.encoder] * with_encoder + [result.learner, str(result.shot)] for result in results]

        def table(title: str, columns: Sequence[str]) -> Table:
            cells = [[with_interval(getattr(result, column)) for column in columns] for result in results]
            return Table(title, [*header, *columns], [name + row for name, row in zip(names, cells, strict=True)])

        return [
            table(self.title(results[0]), ["error", "floor", "recoverable"]),
            table("Where few shots and h* differ", ["discrepancy", "lost", "lucky"]),
            f"The floor is the error of h*, the same learner fitted on {results[0].floor_shots} images per class. "
            "Error = floor + recoverable, and recoverable = lost - lucky.",
        ]


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Measured):
    results: list[Score]

    def blocks(self) -> list[Block]:
        rows = [
            [
                result.learner,
                str(result.shot),
                with_interval(result.accuracy),
                f"±{100 * (result.accuracy.episode_ci95 or 0):.2f}",
                with_interval(result.error),
            ]
            for result in self.results
        ]
        return [Table(self.title(self.results[0]), ["learner", "shot", "accuracy", "episode CI", "error"], rows)]


@dataclass(frozen=True, kw_only=True, repr=False)
class Diagnosis(Measured, Findings):
    next_command: str | None
    report: str | None

    def verdict_blocks(self) -> list[Block]:
        if self.verdict is None:
            return []
        return [advice.explanation(self.verdict), advice.gains_table(self.verdict)]

    def forecast_blocks(self) -> list[Block]:
        rows = [
            [point.learner, str(point.shot), with_interval(point.error), "measured" if point.measured else "forecast"]
            for point in self.forecast
            if point.error
        ]
        blocks: list[Block] = [Table("With more labels", ["learner", "shot", "error", ""], rows)] if rows else []
        return blocks + ([advice.target_sentence(self.target)] if self.target else [])

    def blocks(self) -> list[Block]:
        blocks = [*self.decomposition_blocks(self.results), *self.forecast_blocks()]
        worst = [
            [row.name, str(row.images), percent(row.floor), percent(row.recoverable), percent(row.error)]
            for row in self.classes[:SHOWN_IN_TERMINAL]
        ]
        blocks.append(
            Table(
                f"Hardest classes at shot {self.classes[0].shot}",
                ["class", "images", "floor", "recoverable", "error"],
                worst,
            )
        )
        blocks += confusion_blocks(self.confusions[:SHOWN_IN_TERMINAL])
        if self.suspects:
            rows = [[suspect.path, suspect.label, suspect.predicted] for suspect in self.suspects[:SHOWN_IN_TERMINAL]]
            blocks.append(Table("Labels worth checking", ["image", "label", "looks like"], rows))
        if self.verdict:  # last, where a terminal leaves it in view
            blocks += [
                f"Verdict: {advice.headline(self.verdict)}",
                *self.verdict_blocks(),
                f"Next: {self.next_command}",
            ]
        return blocks + ([f"Report: {self.report}"] if self.report else [])


def confusion_blocks(confusions: Sequence[Confusion]) -> list[Block]:
    rows = [[pair.label, pair.predicted, str(pair.images), percent(pair.rate)] for pair in confusions]
    return [Table("Commonest confusions", ["class", "taken for", "images", "% of class"], rows)] if rows else []


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Measured):
    results: list[Decomposition]
    differences: list[Difference]

    def blocks(self) -> list[Block]:
        blocks = self.decomposition_blocks(self.results, with_encoder=True)
        for encoder, baseline in dict.fromkeys((row.encoder, row.baseline) for row in self.differences):
            own = [row for row in self.differences if (row.encoder, row.baseline) == (encoder, baseline)]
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


@dataclass(frozen=True, kw_only=True, repr=False)
class Bound(Measured):
    base: DataSummary
    results: list[BoundResult]

    def blocks(self) -> list[Block]:
        results = self.results
        header = ["", *(f"{result.learner}, shot {result.shot}" for result in results)]
        others = [name for name in results[0].terms if name not in THEOREM_TERMS]
        theorem = [["actual error", *(with_interval(result.error) for result in results)]]
        theorem += [[name, *(percent(result.terms[name]) for result in results)] for name in THEOREM_TERMS]
        theorem += [
            ["bound (their sum)", *(percent(result.bound) + " (vacuous)" * result.vacuous for result in results)]
        ]
        sides = [
            [name, *(" <= ".join(map(percent, result.inequalities[name].values())) for result in results)]
            for name in results[0].inequalities
        ]
        return [
            Table(f"Theorem 1: {self.title(results[0])}", header, theorem),
            Table(
                "Other terms", header, [[name, *(percent(result.terms[name]) for result in results)] for name in others]
            ),
            Table("Both sides of each inequality", header, sides),
            "Each delta is the largest gap that a search found, so the true bound is at least this large.",
        ]
