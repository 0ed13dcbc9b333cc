"""Do the ranges hold? On simulated data sets, where the population's value is known."""

import argparse
import logging
from dataclasses import dataclass

import numpy as np
import torch
from common import publish

import shotgap
from shotgap._utils.messages import percent
from shotgap._utils.options.episodes import EpisodeOptions
from shotgap.data.dataset import Dataset
from shotgap.learners.registry import LEARNERS
from shotgap.report.blocks import Table
from shotgap.research.analysis.engine import Job
from shotgap.research.analysis.episode_classifiers import LearnerAtShot
from shotgap.research.analysis.measurement import Decomposition, Measurement
from shotgap.research.episodes.plan import make_plan

DATA_SETS, PILOTS = 200, 30
POPULATION_EPISODES = 4000


@dataclass(frozen=True)
class World:
    """Gaussian classes, some tighter than others."""

    centres: np.ndarray
    spreads: np.ndarray

    @classmethod
    def draw(cls, classes: int, rng: np.random.Generator, width: int = 32, noise: float = 1.0) -> "World":
        return cls(rng.normal(size=(classes, width)), noise * rng.uniform(1.2, 2.6, (classes, 1)))

    def sample(self, sizes: int | list[int], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        targets = np.arange(len(self.centres)).repeat(sizes)
        noise = rng.standard_normal((len(targets), self.centres.shape[1]), dtype=np.float32)
        return (self.centres[targets] + self.spreads[targets] * noise).astype(np.float32), targets

    def prototypes_error(self, shot: int, rng: np.random.Generator, episodes: int = 200) -> float:
        """On fresh shots and queries every time, by plain NumPy."""
        errors = []
        for _ in range(episodes):
            (shots, _), (queries, targets) = self.sample(shot, rng), self.sample(20, rng)
            means = unit(unit(shots).reshape(len(self.centres), shot, -1).mean(axis=1))
            errors.append(np.mean((queries @ means.T).argmax(axis=1) != targets))
        return float(np.mean(errors))


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def decomposition(world: World, images: int, way: int | str, shot: int, seed: int) -> Decomposition:
    features, targets = world.sample(images, np.random.default_rng([seed, 1]))
    options = EpisodeOptions(way=way, shot=shot, seed=seed, episodes=300 if way == "all" else None)
    plan, contender = make_plan(Dataset.of(features, "features", targets), options), LearnerAtShot("pn", shot)
    job = Job({"pn": LEARNERS["pn"]}, {contender: plan.draws}, with_floor=True)
    return Measurement(torch.from_numpy(features), plan, job, "").decomposition(contender)


def decompositions() -> None:
    rows = []
    # classes, images of each, way, shot, width, noise
    for classes, images, way, shot, *shape in [
        (20, 60, 5, 1, 32, 1.0),
        (12, 30, 5, 5, 32, 1.0),
        (5, 20, "all", 1, 32, 1.0),
        (8, 50, "all", 5, 32, 1.0),
        (8, 15, "all", 5, 256, 2.5),
    ]:
        rng = np.random.default_rng(0)
        same = World.draw(classes, rng, *shape)
        worlds = [same if way == "all" else World.draw(classes, rng, *shape) for _ in range(DATA_SETS)]
        results = [decomposition(world, images, way, shot, seed) for seed, world in enumerate(worlds)]
        tasks = [same if way == "all" else World.draw(way, rng, *shape) for _ in range(POPULATION_EPISODES)]
        error, floor = (
            np.mean([task.prototypes_error(shots, rng, 1) for task in tasks])
            for shots in (shot, results[0].floor_shots)
        )
        for name, truth in {"error": error, "floor": floor, "recoverable": error - floor}.items():
            estimates = [getattr(one, name) for one in results]
            mean, low, high, customary = np.array(
                [(one.mean, one.low, one.high, one.episode_ci95) for one in estimates]
            ).T
            needed = 2 * np.quantile(np.abs(mean - truth), 0.95)
            rows.append(
                [
                    estimates[0].interval,
                    f"{classes} x {images} x {shape[0]}, way {way}, shot {shot}",
                    name,
                    f"{100 * np.mean(mean - truth):+.1f}",
                    f"{np.mean((low <= truth) & (truth <= high)):.1%}",
                    f"{np.mean(high - low) / needed:.2f}",
                    f"{np.mean(np.abs(mean - truth) <= customary):.1%}",
                ]
            )
    header = [
        "interval over",
        "classes x images x width",
        "of",
        "bias",
        "covers",
        "width / needed",
        "episode CI covers",
    ]
    publish("coverage", Table(f"Coverage in {DATA_SETS} simulated data sets, with PN", header, rows))


def forecasts() -> None:
    """From 10 labels a class to 50: narrow features whose curve has flattened, and wide ones where it is steep."""
    rows = []
    for width, noise in [(32, 1.0), (256, 2.5), (512, 4.0)]:
        rng = np.random.default_rng(0)
        world = World.draw(8, rng, width, noise)
        new, targets = world.sample(1000, rng)
        models = [shotgap.fit(*world.sample(50, rng)).model for _ in range(3)]
        truths = {
            "pn": world.prototypes_error(50, rng),
            None: np.mean([model.predict_proba(new).argmax(axis=1) != targets for model in models]),
        }
        pilots = [world.sample(10, rng) for _ in range(PILOTS)]
        for learner, truth in truths.items():
            points = [shotgap.diagnose(one, learner=learner, forecast=50, episodes=100).forecast[0] for one in pilots]
            mean, low, high = np.array(
                [(one.error.mean, one.error.low, one.error.high) for one in points if one.error]
            ).T
            figures = map(percent, (truth, mean.mean(), np.mean(high - low)))
            counts = np.sum((low <= truth) & (truth <= high)), np.sum(high < truth)
            rows.append([str(width), learner or "the model", *figures, *(f"{one} of {len(mean)}" for one in counts)])
    header = ["features' width", "forecast for", "true error", "forecast", "interval's width", "covers", "wholly under"]
    publish("forecast-coverage", Table("From 10 labels a class to 50, in 8 simulated classes, in %", header, rows))


def fit_intervals() -> None:
    """The truth is the fitted model's balanced accuracy on 2,000 new rows of each class."""
    rows = []
    for sizes in ([2, 2, 50, 50, 200], [3, 3, 3, 100], [2] * 10, [5] * 8, [40] * 4):
        outcomes = []
        for seed in range(DATA_SETS):
            rng = np.random.default_rng(seed)
            world = World.draw(len(sizes), rng)
            fitted, (new, targets) = shotgap.fit(*world.sample(sizes, rng), seed=seed), world.sample(2000, rng)
            truth, accuracy = np.mean(fitted.model.predict_proba(new).argmax(axis=1) == targets), fitted.accuracy
            outcomes.append(
                [accuracy.low <= truth <= accuracy.high, accuracy.mean - truth, accuracy.high - accuracy.low]
            )
        covered, bias, width = np.mean(outcomes, axis=0)
        rows.append(["/".join(map(str, sizes)), f"{covered:.1%}", f"{100 * bias:+.1f}", f"{100 * width:.0f}"])
    header = ["images by class", "covers", "estimate minus truth", "width"]
    publish("fit-coverage", Table(f"fit's interval in {DATA_SETS} simulated data sets each, in points", header, rows))


if __name__ == "__main__":
    parts = {"decomposition": decompositions, "forecast": forecasts, "fit": fit_intervals}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"run only these: {', '.join(parts)}")
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    for part in parser.parse_args().parts or parts:
        parts[part]()
