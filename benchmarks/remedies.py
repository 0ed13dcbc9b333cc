"""What each remedy on frozen features gains, and what it costs. All pairs meet identical episodes."""

import logging
import time

import numpy as np
import torch
from common import DINO, RESNET, arguments, first_of_each_class, publish

import shotgap
from shotgap._utils.messages import percent
from shotgap._utils.options.episodes import EpisodeOptions
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset
from shotgap.data.load import load
from shotgap.data.splits import seeded_class_split
from shotgap.learners.base import unit_length
from shotgap.learners.out_of_fold import support_of
from shotgap.learners.registry import LEARNERS
from shotgap.learners.transductive import find_refiner
from shotgap.metrics.intervals import Estimate, with_interval
from shotgap.report.blocks import Table
from shotgap.research.analysis.engine import Job
from shotgap.research.analysis.episode_classifiers import LearnerAtShot
from shotgap.research.analysis.measurement import Measurement
from shotgap.research.episodes.plan import make_plan

SPLITS = (0, 1, 2)
FIXED = ("pn", "rr", "lr", "lda")
SHORT = {DINO: "DINOv2-small", RESNET: "ResNet-18"}


def measure(features, labels, learners=("pn",), method=None, **sampling) -> Measurement:
    plan = make_plan(Dataset.of(features, "features", labels), EpisodeOptions(reuse=1, **sampling))
    draws = {LearnerAtShot(name, shot): plan.draws for name in learners for shot in plan.shots}
    job = Job({name: LEARNERS[name] for name in learners}, draws, refine=method and find_refiner(method))
    return Measurement(torch.from_numpy(features), plan, job, "")


def gain(before: Measurement, after: Measurement, point: LearnerAtShot, other: LearnerAtShot | None = None) -> Estimate:
    return before.jackknife.difference(before.series(point) - after.series(other or point))


def adapter(inputs, cifar: Dataset) -> None:
    rows, elsewhere = [], []
    sample = cifar.select(first_of_each_class(cifar.labels, 30))
    for encoder, name in SHORT.items():
        removed = {1: [], 5: []}
        file = inputs.work / f"grocery-{name}.npz"
        shotgap.embed(inputs.grocery, encoder=encoder, out=file)
        other_domain = shotgap.embed(sample, encoder=encoder).features
        for seed in SPLITS:
            started = time.perf_counter()
            run = shotgap.train(file, out=inputs.work / "adapter", seed=seed, overwrite=True)
            seconds = time.perf_counter() - started
            options = {"seed": seed, "overwrite": True}
            control = shotgap.train(file, out=inputs.work / "control", init=run, discrepancy="none", **options)
            forced = shotgap.train(file, out=inputs.work / "forced", init=run, beta=0.1, **options)
            novel = [shotgap.embed(file, encoder=one, split="test") for one in (run, control, forced)]
            raw = shotgap.embed(file)
            raw_features = raw.features[np.isin(raw.labels, novel[0].labels)]
            sampling = {"way": 10, "shot": (1, 5), "episodes": 2000, "seed": seed}
            before, *after = (
                measure(features, novel[0].labels, **sampling)
                for features in (raw_features, *(one.features for one in novel))
            )
            moved = shotgap.embed(other_domain, encoder=run).features
            there = [measure(features, sample.labels, **sampling | {"way": 5}) for features in (other_domain, moved)]
            for shot in (1, 5):
                point = LearnerAtShot("pn", shot)
                error, gains = before.score(point).error.mean, [gain(before, one, point) for one in after]
                removed[shot].append(gains[0].mean / error)
                cells = [percent(1 - error), with_interval(gains[0], signed=True), f"{removed[shot][-1]:.0%}"]
                rows.append(
                    [
                        name,
                        str(seed),
                        str(shot),
                        *cells,
                        *(f"{100 * one.mean:+.1f}" for one in gains[1:]),
                        f"{seconds:.0f}",
                    ]
                )
                elsewhere.append(
                    [
                        name,
                        str(seed),
                        str(shot),
                        percent(there[0].score(point).accuracy.mean),
                        with_interval(gain(*there, point), signed=True),
                    ]
                )
        for shot in (1, 5):
            share = np.mean(removed[shot])
            rows.append([name, "mean", str(shot), "", "", f"{share:.0%}", "", "", ""])
    header = [
        "encoder",
        "split",
        "shot",
        "raw",
        "gain of `train`",
        "error removed",
        "beta = 0",
        "beta = 0.1",
        "seconds",
    ]
    publish(
        "adapter",
        Table(
            "The adapter on 20 novel grocery classes, 10-way PN, in points",
            [name.replace("`", "") for name in header],
            rows,
        ),
    )
    title = "The same grocery adapters on CIFAR-FS test classes (30 images each), 5-way PN, in points"
    publish("adapter-elsewhere", Table(title, ["encoder", "split", "shot", "raw", "change"], elsewhere))


def automatic(inputs, cifar_features: dict, labels: np.ndarray) -> None:
    sets = [(f"CIFAR-FS, {name}", features, labels, 5, 600) for name, features in cifar_features.items()]
    for encoder, name in SHORT.items():
        grocery = shotgap.embed(inputs.grocery, encoder=encoder)
        for seed in SPLITS:
            novel = np.isin(grocery.labels, seeded_class_split(sorted(set(grocery.labels)), seed)["test"])
            sets.append((f"grocery {seed}, {name}", grocery.features[novel], grocery.labels[novel], 10, 200))
    rows = []
    for name, features, own_labels, way, episodes in sets:
        measured = measure(features, own_labels, (*FIXED, "auto"), way=way, shot=(5, 10), episodes=episodes)
        for shot in (5, 10):
            best = min(FIXED, key=lambda learner: measured.score(LearnerAtShot(learner, shot)).error.mean)
            over_best, over_pn = (
                gain(measured, measured, LearnerAtShot(learner, shot), LearnerAtShot("auto", shot))
                for learner in (best, "pn")
            )
            rows.append(
                [
                    *(name, str(shot), percent(measured.score(LearnerAtShot("auto", shot)).accuracy.mean), best),
                    with_interval(over_best, signed=True),
                    with_interval(over_pn, signed=True),
                ]
            )
    header = ["data", "shot", "auto", "best fixed", "auto minus it", "auto minus pn"]
    publish("auto", Table("auto on novel classes (5-way CIFAR-FS, 10-way grocery), in points", header, rows))


def transductive(cifar_features: dict, labels: np.ndarray) -> None:
    batches = {
        "balanced": {},
        "Dirichlet(2)": {"dirichlet": 2.0},
        "70% of no class": {"distractors": 0.7},
    }
    rows, point = [], LearnerAtShot("pn", 1)
    for name, features in cifar_features.items():
        for batch, options in batches.items():
            plain, *refined = (
                measure(features, labels, method=method, way=5, shot=1, episodes=2000, **options)
                for method in (None, "soft-kmeans", "oslo")
            )
            gains = [gain(plain, one, point) for one in refined]
            rows.append(
                [
                    name,
                    batch,
                    percent(plain.score(point).accuracy.mean),
                    *(with_interval(one, signed=True) for one in gains),
                ]
            )
    header = ["encoder", "batch", "inductive", "soft-kmeans", "oslo"]
    publish(
        "transductive", Table("Transductive gain on CIFAR-FS test classes, 5-way 1-shot PN, in points", header, rows)
    )


def suggestions(cifar_features: dict, labels: np.ndarray) -> None:
    rows, trials = [], 30
    for name, features in cifar_features.items():
        accuracies = np.zeros((trials, 2))
        for trial in range(trials):
            rng = np.random.default_rng(trial)
            members = rng.permutation(np.flatnonzero(np.isin(labels, rng.choice(np.unique(labels), 10, replace=False))))
            pool, scored = members[:1000], members[1000:2000]
            for column, random in enumerate((True, False)):
                picked = pool[
                    np.array(shotgap.suggest(features[pool], count=20, random=random, seed=trial).paths, dtype=int)
                ]
                labelled = Dataset.of(features[picked], "features", labels[picked])
                support = support_of(unit_length(torch.from_numpy(labelled.matrix)), labelled, labelled.targets)
                predicted = LEARNERS["auto"](support).predict(unit_length(torch.from_numpy(features[scored]))[None])
                accuracies[trial, column] = np.mean(np.array(labelled.classes)[predicted[0]] == labels[scored])
        gains = accuracies[:, 1] - accuracies[:, 0]
        half_width = 2.045 * gains.std(ddof=1) / np.sqrt(trials)
        estimate = Estimate(gains.mean(), gains.mean() - half_width, gains.mean() + half_width, "trials")
        rows.append(
            [
                name,
                *map(percent, accuracies.mean(axis=0)),
                with_interval(estimate, signed=True),
            ]
        )
    title = f"20 labels from a pool of 1,000 images of 10 CIFAR-FS test classes, then auto; {trials} trials"
    publish("suggest", Table(title, ["encoder", "random", "suggest", "gain"], rows))


def main() -> None:
    inputs = arguments(__doc__, "cifar", "grocery", "run", "work")
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    parts = inputs.parts or ["adapter", "auto", "transductive", "suggest"]
    cifar = load(inputs.cifar, ReadOptions(benchmark="cifar-fs"))
    cifar = cifar.select(cifar.splits == "test")
    if "adapter" in parts:
        adapter(inputs, cifar)
    pretrained = {"ResNet-18 at 64 px": shotgap.embed(cifar, encoder=RESNET, image_size=64).features}
    if "suggest" in parts:
        suggestions(pretrained, cifar.labels)
    if not {"transductive", "auto"} & set(parts):
        return
    features = {"ConvNet-64": shotgap.embed(cifar, encoder=inputs.run).features} | pretrained
    if "transductive" in parts:
        transductive(features, cifar.labels)
    if "auto" in parts:
        automatic(inputs, features, cifar.labels)


if __name__ == "__main__":
    main()
