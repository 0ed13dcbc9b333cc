"""What `reproduce` returns and prints, and its figure."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from shotgap._utils.storage.documents import Json
from shotgap.report.blocks import Block, Table
from shotgap.report.result import Result
from shotgap.research.paper.cells import USUAL_VARIANTS, finished_cells
from shotgap.research.paper.claims import Claim, judge
from shotgap.research.paper.grid import Grid
from shotgap.research.paper.lookup import Results
from shotgap.research.paper.tables import NAMES, tables

_FIGURE_IMAGES = 100  # of each class


@dataclass(frozen=True, kw_only=True, repr=False)
class Reproduction(Result):
    """What `reproduce` returns. `remaining` is the work that is left after a dry run, and None after a real one."""

    settings: Json
    cells: list[Json]
    differences: list[Json]
    claims: list[Claim]
    remaining: list[Json] | None

    def _headlines(self) -> dict[str, object]:
        about = {name: self.settings[name] for name in ("benchmark", "encoder")}
        return about | {"cells": len(self.cells), "remaining": None if self.remaining is None else len(self.remaining)}

    def _blocks(self) -> list[Block]:
        if self.remaining is None:
            return paper_blocks(vars(self))
        rows = [[item["name"], str(timedelta(seconds=round(item["seconds"])))] for item in self.remaining]
        total = timedelta(seconds=round(sum(item["seconds"] for item in self.remaining)))
        return [Table("Work left", ["cell", "estimate"], rows), f"About {total} in all, on this machine."]


def paper_blocks(document: Json) -> list[Block]:
    results = Results(document)
    claims = [[claim.claim, claim.verdict, claim.evidence] for claim in judge(results)]
    return [*tables(results), Table("The paper's claims", ["claim", "verdict", "evidence"], claims)]


def figure_one(grid: Grid) -> bytes | None:
    """t-SNE of five novel classes under PN, before and after each loss."""
    from shotgap.report import figures

    finished = sorted(finished_cells(grid.folder), key=lambda cell: cell.seed, reverse=True)
    cells = {cell.variant: cell for cell in finished if cell.learner == "pn"}
    if not cells:
        return None
    rng = np.random.default_rng(grid.seed)
    names = rng.choice(grid.test.classes, 5, replace=False)
    sample = grid.test.select(
        np.concatenate([rng.permutation(np.flatnonzero(grid.test.labels == name))[:_FIGURE_IMAGES] for name in names])
    )
    panels = {
        f"{grid.encoder}, {NAMES[variant]}": grid.features(cells[variant], sample).cpu().numpy()
        for variant in USUAL_VARIANTS
        if variant in cells
    }
    return figures.render(figures.feature_maps(panels, sample.labels, grid.seed), "png")
