"""One row for each of the paper's grids."""

import numpy as np
from findings import grids

from shotgap._utils.messages import percent
from shotgap.report.blocks import Table
from shotgap.research.paper.lookup import Results
from shotgap.research.paper.tables import NAMES


def best_on_validation(results: Results) -> tuple[str, str]:
    """The variant and learner, among those with the most seeds. The test classes choose nothing."""

    def merit(kind: tuple[str, str]) -> tuple[int, float, bool]:
        cells = results.cells(*kind)
        accuracy = float(np.mean([cell["chosen"]["validation_accuracy"] for cell in cells]))
        return len(cells), accuracy, kind[1] == "pn"  # all learners share phase 1's score, which PN earned

    return max(dict.fromkeys((cell["variant"], cell["learner"]) for cell in results.document["cells"]), key=merit)


def headline() -> Table:
    rows = []
    for name, results in grids().items():
        variant, learner = best_on_validation(results)
        cells = results.cells(variant, learner)
        was_tuned = any(cell["chosen"]["phase"] == 2 for cell in cells)
        trained = f"{learner.upper()}, {NAMES[variant if was_tuned else 'phase1']}"
        accuracies = [percent(results.ours("accuracy", variant, learner, shot).mean) for shot in (1, 5)]
        seeds = "none" if variant == "phase1" else str(len(cells))
        rows.append([name, trained, seeds, *accuracies])
    header = ["recipe", "best on validation", "seeds of phase 2", "1 shot", "5 shots"]
    return Table("Trained from scratch: 5-way test accuracy in %, the mean over seeds", header, rows)
