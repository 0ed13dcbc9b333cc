"""What `compare` returns and prints."""

from dataclasses import dataclass

from shotgap.metrics.intervals import with_interval
from shotgap.report.blocks import Block, Table
from shotgap.research.analysis.measurement import Decomposition, Difference
from shotgap.research.report.decomposition import decomposition_blocks
from shotgap.research.report.settings import Measured


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Measured):
    """What `compare` returns: each encoder's decomposition, and their differences on the same episodes."""

    results: list[Decomposition]
    differences: list[Difference]

    def _headlines(self) -> dict[str, object]:
        return {
            "accuracy": {f"{row.encoder}, {row.learner}, {row.shot}-shot": row.accuracy.mean for row in self.results}
        }

    def _blocks(self) -> list[Block]:
        blocks = decomposition_blocks(self.results, self.settings, by_encoder=True)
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
