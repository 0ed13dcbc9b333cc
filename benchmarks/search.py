"""What the searches for training settings share. They see validation classes only."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import shotgap
from shotgap._utils.storage.documents import Json
from shotgap.data.dataset import Dataset
from shotgap.encoders.run_folder import read_run
from shotgap.report.blocks import Table
from shotgap.research.paper.grid import is_finished
from shotgap.research.training.recipe import KEPT_BY_INIT, Recipe, read_recipe


def digest(config: Json) -> str:
    """Names a trial's files, so that a search resumes."""
    return hashlib.sha256(json.dumps(config).encode()).hexdigest()[:8]


def described(changes: Json) -> str:
    return ", ".join(f"{name} = {json.dumps(value)}" for name, value in changes.items()) or "none"


def phase_2_of(recipe: str, discrepancy: str) -> Json:
    settings = read_recipe(recipe, Recipe(), discrepancy).as_json()
    phase_2 = {name: value for name, value in settings.items() if name not in (*KEPT_BY_INIT, "discrepancy")}
    return phase_2 | {"with_control": False}


@dataclass(frozen=True)
class Tuned:
    discrepancy: str
    phase1: float  # validation accuracy, as are the next two
    first: float
    best: float
    changes: Json


def tune_phase_2(data: Dataset, run: Path, work: Path, discrepancy: str, start: Json, changes: Sequence[Json]) -> Tuned:
    """Each change is tried in turn, on top of those that validated better. One that diverges scores zero."""
    kept, accuracies = {}, []
    for change in [{}, *changes]:
        config = start | kept | change
        out = work / "search" / f"{discrepancy}-{digest(config)}"
        if not is_finished(out):
            try:
                shotgap.train(data, out=out, init=run, discrepancy=discrepancy, config=config)
            except shotgap.InputError as error:
                if "NaN" not in str(error):
                    raise
                accuracies.append(0.0)
                print(discrepancy, described(change), "diverged", flush=True)
                continue
        phase1, *later = (entry["validation_accuracy"] for entry in read_run(out).candidates)
        if max(later) > max(accuracies, default=0):
            kept |= change
        accuracies.append(max(later))
        print(discrepancy, described(change), f"{max(later):.2%}", flush=True)
    return Tuned(discrepancy, phase1, accuracies[0], max(accuracies), kept)


def table_of(searches: Sequence[Tuned], start_name: str) -> Table:
    title = f"Mean of 1-shot and 5-shot validation accuracy, in %; phase 1 alone has {100 * searches[0].phase1:.2f}"
    rows = [
        [one.discrepancy, f"{100 * one.first:.2f}", f"{100 * one.best:.2f}", described(one.changes)] for one in searches
    ]
    return Table(title, ["discrepancy", start_name, "tuned", "its changes"], rows)
