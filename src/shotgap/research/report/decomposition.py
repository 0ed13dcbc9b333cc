"""The tables of error = floor + recoverable."""

from collections.abc import Sequence

from shotgap.metrics.intervals import with_interval
from shotgap.report.blocks import Block, Table
from shotgap.research.analysis.measurement import Decomposition
from shotgap.research.report.settings import Settings, title


def decomposition_blocks(results: Sequence[Decomposition], settings: Settings, by_encoder: bool = False) -> list[Block]:
    header = ["encoder", "learner", "shot"] if by_encoder else ["learner", "shot"]
    names = [[str(getattr(row, column)) for column in header] for row in results]

    def table(title: str, columns: Sequence[str]) -> Table:
        cells = [[with_interval(getattr(row, column)) for column in columns] for row in results]
        return Table(title, [*header, *columns], [name + row for name, row in zip(names, cells, strict=True)])

    return [
        table(title(settings, results[0]), ["error", "floor", "recoverable"]),
        table("Where few shots and h* differ", ["discrepancy", "lost", "lucky"]),
        f"The floor is the error of h*, the same learner fitted on {results[0].floor_shots} images per class. "
        "Error = floor + recoverable, and recoverable = lost - lucky.",
    ]
