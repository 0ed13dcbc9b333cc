"""Looking things up in the JSON that `reproduce` writes."""

from dataclasses import dataclass

import numpy as np

from shotgap._utils.storage.documents import Json
from shotgap.metrics.intervals import Estimate
from shotgap.research.paper.cells import CONTROLS, LOSSES
from shotgap.research.paper.published import published

NARROWER = "the narrower backbone"  # the baseline of the wider one's phase 1


@dataclass(frozen=True)
class Results:
    document: Json

    def cells(self, variant: str, learner: str) -> list[Json]:
        """One for each seed."""
        return [cell for cell in self.document["cells"] if (cell["variant"], cell["learner"]) == (variant, learner)]

    def by_seed(self, quantity: str, variant: str, learner: str, shot: int, protocol: str = "held-out") -> list[Json]:
        estimates = (cell[protocol][str(shot)][quantity] for cell in self.cells(variant, learner))
        return [estimate for estimate in estimates if estimate is not None]

    def ours(self, quantity: str, variant: str, learner: str, shot: int, protocol: str = "held-out") -> Estimate | None:
        """Averaged over the seeds."""
        estimates = self.by_seed(quantity, variant, learner, shot, protocol)
        if not estimates:
            return None
        mean, low, high = (float(np.mean([one[edge] for one in estimates])) for edge in ("mean", "low", "high"))
        return Estimate(mean, low, high, estimates[0]["interval"])

    def theirs(self, quantity: str, variant: str, learner: str, shot: int) -> float | None:
        settings = self.document["settings"]
        return published(quantity, settings["benchmark"], settings["encoder"], learner, variant, shot)

    def differences(self, baseline: str, variants: tuple[str, ...] = LOSSES) -> list[Json]:
        return [
            row for row in self.document["differences"] if row["baseline"] == baseline and row["variant"] in variants
        ]

    def against_controls(self) -> list[Json]:
        """Each loss minus its own."""
        return [row for control in CONTROLS.values() for row in self.differences(control)]

    def seed_spread(self, row: Json) -> float | None:
        """The wider of the two variants' ranges of accuracy over their seeds; None with one seed."""
        sides = [
            [one["mean"] for one in self.by_seed("accuracy", row[side], row["learner"], row["shot"])]
            for side in ("variant", "baseline")
        ]
        return max(float(np.ptp(side)) for side in sides) if len(row["seeds"]) > 1 else None

    def gain_counts(self, row: Json) -> bool | None:
        """A gain counts if its interval excludes zero and it exceeds the spread between seeds."""
        spread = self.seed_spread(row)
        return None if spread is None else row["accuracy"]["low"] > 0 and row["accuracy"]["mean"] > spread

    def mean_of(self, variant: str, learner: str, *path: str) -> float | None:
        values = self.cells(variant, learner)
        for key in path:
            values = [value[key] for value in values]
        return float(np.mean(values)) if values else None  # type: ignore[arg-type]
