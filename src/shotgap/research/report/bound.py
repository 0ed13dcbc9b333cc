"""What `bound` returns and prints."""

from dataclasses import dataclass

from shotgap._utils.messages import percent
from shotgap.metrics.intervals import with_interval
from shotgap.report.blocks import Block, Table
from shotgap.report.result import DataSummary
from shotgap.research.analysis.bound import THEOREM_TERMS, BoundResult
from shotgap.research.report.settings import Measured, title


@dataclass(frozen=True, kw_only=True, repr=False)
class Bound(Measured):
    """What `bound` returns: the terms of Theorem 1 beside the actual error."""

    base: DataSummary
    results: list[BoundResult]

    def _headlines(self) -> dict[str, object]:
        first = self.results[0]
        return {"shot": first.shot, "error": first.error, "bound": first.bound, "vacuous": first.vacuous}

    def _blocks(self) -> list[Block]:
        results = self.results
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
            Table(f"Theorem 1: {title(self.settings, results[0])}", header, theorem),
            Table("Other terms", header, [[name, *(percent(row.terms[name]) for row in results)] for name in others]),
            Table("Both sides of each inequality", header, sides),
            "Each delta is the largest gap that a search found, so the true bound is at least this large.",
        ]
