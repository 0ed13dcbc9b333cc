"""The cells of a grid: what each trains with, what it is compared with, and its file."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from shotgap._utils.storage.documents import Json
from shotgap._utils.storage.tensor_files import read_tensors

LOSSES = ("mse", "kl")
CONTROLS = {loss: f"{loss}-control" for loss in LOSSES}  # the loss's own recipe, seed and episodes, at beta = 0
NO_LOSS = "control"  # its released name. It has a recipe of its own, and so is the control of neither loss.

# The discrepancy whose recipe each variant trains with.
RECIPE_OF = {"phase1": "none", NO_LOSS: "none", "mse-control": "mse", "mse": "mse", "kl-control": "kl", "kl": "kl"}
USUAL_VARIANTS = ("phase1", NO_LOSS, *LOSSES)


@dataclass(frozen=True)
class Cell:
    variant: str
    learner: str
    seed: int  # of phase 2

    @property
    def name(self) -> str:
        return f"{self.variant}-{self.learner}-seed{self.seed}"


@dataclass(frozen=True)
class Finished:
    summary: Json
    series: dict[str, Tensor]  # what paired intervals are made from


def with_controls(variants: Iterable[str]) -> list[str]:
    """Asking for `control` also asks for the control of each loss that is run."""
    chosen = set(variants)
    if NO_LOSS in chosen:
        chosen |= {CONTROLS[loss] for loss in chosen & CONTROLS.keys()}
    return [variant for variant in RECIPE_OF if variant in chosen]


def baselines_of(variant: str) -> tuple[str, ...]:
    if variant in LOSSES:
        return "phase1", NO_LOSS, CONTROLS[variant]
    return () if variant == "phase1" else ("phase1",)


def finished_cells(folder: Path) -> dict[Cell, Finished]:
    stored = [read_tensors(file) for file in sorted((folder / "cells").glob("[!.]*.safetensors"))]
    return {
        Cell(*(header["cell"][key] for key in ("variant", "learner", "seed"))): Finished(header["cell"], series)
        for series, header in stored
    }
