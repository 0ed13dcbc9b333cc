"""The grid of runs behind the tables. Each finished cell is one file, so the work resumes cell by cell."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from shotgap._utils.hardware import Workers
from shotgap._utils.messages import note, option, require
from shotgap._utils.options.episodes import EpisodeOptions
from shotgap._utils.storage.documents import Json, read_document
from shotgap._utils.storage.tensor_files import write_tensors
from shotgap.data.dataset import Array, Dataset, rows_by
from shotgap.data.leakage import novel_part
from shotgap.data.omniglot import are_characters
from shotgap.encoders.embed import embed
from shotgap.encoders.run_folder import RUN_FILE, load_run, read_run
from shotgap.learners.base import unit_length
from shotgap.learners.registry import LEARNERS
from shotgap.report.result import plain
from shotgap.research.analysis.bound import THEOREM_TERMS, terms_by_episode
from shotgap.research.analysis.cells import DISCREPANCY, ERROR, FLOOR
from shotgap.research.analysis.engine import Job
from shotgap.research.analysis.episode_classifiers import LearnerAtShot
from shotgap.research.analysis.measurement import Measurement
from shotgap.research.episodes.plan import Plan, make_plan
from shotgap.research.paper.cells import CONTROLS, RECIPE_OF, USUAL_VARIANTS, Cell
from shotgap.research.training.recipe import RECIPES, Recipe, read_recipe
from shotgap.research.training.request import TrainingOptions, make_request
from shotgap.research.training.run import train_run

SETTINGS_FILE = "grid.json"
SHOTS = (1, 5)
STATISTICS = {"error": ERROR, "floor": FLOOR, "discrepancy": DISCREPANCY}

BOUND_STATISTICS = ("base_discrepancy", "bound")

_REUSE = 5
_BOUND_EPISODES = 200
_BOUND_IMAGES = 40  # of each class, base and novel alike


@dataclass(frozen=True)
class Grid:
    data: Dataset
    folder: Path
    benchmark: str | None
    encoder: str
    config: str | Path | None
    init: Path | None
    episodes: int
    seed: int  # of phase 1 and the test episodes
    device: torch.device

    def recipe(self, variant: str) -> Recipe:
        own = f"{self.benchmark}-{self.encoder}"
        discrepancy = RECIPE_OF[variant]
        if self.settings_file.exists():  # it goes on as it began, though the packaged recipes may have changed since
            stored = read_document(self.settings_file)["settings"]["recipes"]
            recipe = Recipe().updated(stored.get(variant) or stored[discrepancy], self.settings_file)
        else:
            recipe = read_recipe(own if (RECIPES / f"{own}.toml").exists() else self.encoder, Recipe(), discrepancy)
            recipe = replace(recipe, flip=recipe.flip and not are_characters(self.data))
        if self.config is not None:
            recipe = read_recipe(self.config, recipe, discrepancy)
        recipe = replace(recipe, discrepancy=discrepancy, with_control=False)
        if variant in CONTROLS.values():
            return replace(recipe, mse_beta=0.0, kl_beta=0.0)
        return replace(recipe, steps=0) if variant == "phase1" else recipe

    @property
    def settings_file(self) -> Path:
        return self.folder / SETTINGS_FILE

    @property
    def base_run(self) -> Path:
        return self.init or self.folder / "runs" / "base"

    def run_of(self, cell: Cell) -> Path:
        return self.folder / "runs" / ("phase1" if cell.variant == "phase1" else cell.name)

    def file_of(self, cell: Cell) -> Path:
        return self.folder / "cells" / f"{cell.name}.safetensors"

    @cached_property
    def test(self) -> Dataset:
        return novel_part(self.data)

    @cached_property
    def plan(self) -> Plan:
        return make_plan(
            self.test, EpisodeOptions(way=5, shot=SHOTS, episodes=self.episodes, reuse=_REUSE, seed=self.seed)
        )

    def features(self, cell: Cell, data: Dataset) -> torch.Tensor:
        return torch.from_numpy(embed(data, load_run(self.run_of(cell)), self.device).matrix).to(self.device)

    def complete(self, cell: Cell) -> None:
        if self.file_of(cell).exists():
            return
        note(f"Cell {cell.name}.")
        self._train(self.base_run, self.recipe("phase1"), None, self.seed)
        recipe = self.recipe(cell.variant)
        self._train(
            self.run_of(cell),
            recipe if cell.variant == "phase1" else replace(recipe, learner=cell.learner),
            self.base_run,
            cell.seed,
        )
        self._measure(cell)

    def _train(self, folder: Path, recipe: Recipe, init: Path | None, seed: int) -> None:
        if not is_finished(folder):
            require(folder != self.init, f"{option('init', folder)} is not a finished run.")
            options = TrainingOptions(encoder=self.encoder, config=asdict(recipe), init=init, seed=seed)
            train_run(self.data, make_request(self.data, folder, options), Workers(self.device))

    def _measure(self, cell: Cell) -> None:
        features = self.features(cell, self.test)
        contenders = [LearnerAtShot(cell.learner, shot) for shot in SHOTS]
        job = Job({cell.learner: LEARNERS[cell.learner]}, dict.fromkeys(contenders, self.plan.draws), with_floor=True)
        held_out, in_sample = (
            Measurement(features, replace(self.plan, protocol=protocol), job, self.encoder)
            for protocol in ("held-out", "paper")
        )
        tightness, bound = within_over_between(features, self.test.targets), self._bound(cell)
        trained = read_run(self.base_run if cell.variant == "phase1" else self.run_of(cell))
        summary = asdict(cell) | {
            "chosen": read_run(self.run_of(cell)).chosen,
            "training_seconds": trained.seconds,
            "hardware": " or ".join(trained.hardware) or None,
            "held-out": {str(contender.shot): held_out.decomposition(contender) for contender in contenders},
            "paper": {str(contender.shot): in_sample.decomposition(contender) for contender in contenders},
            "tightness": float(tightness[0]),
            "bound": {name: float(values.mean()) for name, values in bound.items()},
            "discrepancy_by_width": self._by_width(features, job)
            if (cell.variant, cell.learner) == ("phase1", "pn")
            else None,
        }
        series = {
            f"{contender.shot}.{name}.{part}": torch.tensor(values)
            for contender in contenders
            for name, statistic in STATISTICS.items()
            for part, values in vars(held_out.series(contender, statistic)).items()
        }
        series |= {name: torch.tensor(bound[name]) for name in BOUND_STATISTICS}
        series["tightness"] = torch.tensor(tightness)
        write_tensors(self.file_of(cell), series, {"cell": plain(summary)})

    @cached_property
    def bound_samples(self) -> list[tuple[Dataset, Plan]]:
        """The novel half of the bound, and the base half."""
        halves = []
        for offset, part in enumerate((self.test, self.data.select(self.data.splits == "train"))):
            rng = np.random.default_rng(self.seed)
            sample = part.select(
                np.sort(np.concatenate([rng.permutation(rows)[:_BOUND_IMAGES] for rows in rows_by(part.targets)]))
            )
            sampling = EpisodeOptions(
                way=5, shot=1, episodes=min(self.episodes, _BOUND_EPISODES), reuse=1, seed=self.seed + offset
            )
            halves.append((sample, make_plan(sample, sampling)))
        return halves

    def _bound(self, cell: Cell) -> dict[str, Array]:
        """Its terms and their sum, in each episode."""
        novel, base = ((self.features(cell, sample), plan) for sample, plan in self.bound_samples)
        terms = terms_by_episode(novel, base, LEARNERS[cell.learner], LearnerAtShot(cell.learner, 1))
        return terms | {"bound": np.sum([terms[name] for name in THEOREM_TERMS], axis=0)}

    def _by_width(self, features: torch.Tensor, job: Job) -> dict[str, float]:
        """The 1-shot discrepancy on random subsets of the features."""
        order = torch.randperm(features.shape[1], generator=torch.Generator().manual_seed(self.seed))
        widths = [features.shape[1] // share for share in (8, 4, 2, 1)]
        measured = {width: Measurement(features[:, order[:width]], self.plan, job, self.encoder) for width in widths}
        return {
            str(width): float(np.nanmean(one.series(LearnerAtShot("pn", 1), DISCREPANCY).episodes))
            for width, one in measured.items()
        }

    @cached_property
    def settings(self) -> Json:
        """Cells are comparable only if all this is the same."""
        described = {
            "benchmark": self.benchmark,
            "encoder": self.encoder,
            "fingerprint": self.data.fingerprint,
            "episodes": self.episodes,
            "episodes_per_task": self.plan.draws,
            "seed": self.seed,
            "init": self.init and load_run(self.init).fingerprint(),
            "recipes": {variant: asdict(self.recipe(variant)) for variant in USUAL_VARIANTS},
        }
        return dict(json.loads(json.dumps(described)))


def is_finished(run: Path) -> bool:
    return (run / RUN_FILE).exists() and read_run(run).finished


def within_over_between(features: torch.Tensor, targets: Array) -> Array:
    """The variance inside classes over that between their means; then the same without each class. Lower is tighter."""
    classes = [unit_length(features[rows]).cpu().numpy() for rows in rows_by(targets)]
    within = np.array([rows.var(axis=0, ddof=1).sum() for rows in classes])
    means = np.stack([rows.mean(axis=0) for rows in classes])
    kept = np.vstack([np.ones(len(classes), dtype=bool), ~np.eye(len(classes), dtype=bool)])
    return np.array([within[own].mean() / max(means[own].var(axis=0, ddof=1).sum(), 1e-12) for own in kept], float)
