"""Time shotgap and each peer in turn, and check that both give the same answers. Run it on an idle machine."""

import logging
import os
import random
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from common import RESNET, arguments, publish
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.preprocessing import normalize
from speed_images import photos, training
from threadpoolctl import threadpool_limits

import shotgap
from shotgap._utils.messages import count
from shotgap._utils.options.episodes import EpisodeOptions
from shotgap.data.dataset import Dataset
from shotgap.learners.registry import LEARNERS
from shotgap.report.blocks import Table
from shotgap.research.analysis.engine import Job
from shotgap.research.analysis.episode_classifiers import EpisodeClassifiers, LearnerAtShot
from shotgap.research.analysis.measurement import Measurement
from shotgap.research.episodes.plan import make_plan
from shotgap.research.episodes.sampler import Sampler

EPISODES = 10_000
PEER_SECONDS = 4  # a peer's loop costs the same for each episode, so its rate is taken over this long
CHECKED = 300

PEERS = {
    "rr": lambda: RidgeClassifier(alpha=1.0, fit_intercept=False),
    "lr": lambda **options: LogisticRegression(C=1.0, fit_intercept=False, max_iter=1000, **options),
}


def seconds(work, repeats: int = 2) -> float:
    timings = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        timings.append(time.perf_counter() - started)
    return min(timings)


def peer_rate(episode) -> float:
    """Episodes a second, with one thread or all of them, whichever serves the peer better."""
    rates = []
    for threads in (1, os.cpu_count()):
        with threadpool_limits(threads):
            episode()
            started, done = time.perf_counter(), 0
            while time.perf_counter() - started < PEER_SECONDS / 2:
                episode()
                done += 1
            rates.append(done / (time.perf_counter() - started))
    return max(rates)


def limits(features: torch.Tensor) -> tuple[float, float]:
    """Bytes a second when gathering random rows, and floating-point operations a second in a large product."""
    rows, out, square = (
        torch.randint(len(features), (400, 512)),
        torch.empty(512, features.shape[1]),
        torch.randn(2000, 2000),
    )
    gathering = seconds(lambda: [torch.index_select(features, 0, part, out=out) for part in rows], 3)
    return rows.numel() * features.shape[1] * 4 / gathering, 2 * 2000**3 / seconds(lambda: square @ square, 3)


def easyfsl_episode(features: np.ndarray, targets: np.ndarray, shot: int):
    from easyfsl.datasets import FeaturesDataset
    from easyfsl.methods import SimpleShot
    from easyfsl.samplers import TaskSampler
    from easyfsl.utils import evaluate_on_one_task

    # easyfsl 1.5.0 passes `data_source` to torch's Sampler, which no longer takes it.
    torch.utils.data.Sampler.__init__ = lambda self, data_source=None: None
    dataset = FeaturesDataset(targets.tolist(), torch.from_numpy(features), [str(name) for name in np.unique(targets)])
    sampler = TaskSampler(dataset, n_way=5, n_shot=shot, n_query=15, n_tasks=10**9)
    tasks = iter(torch.utils.data.DataLoader(dataset, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn))
    model = SimpleShot().eval()  # easyfsl's nearest prototype by cosine

    def predict(shots, labels, queries):
        model.process_support_set(torch.from_numpy(shots), torch.from_numpy(labels))
        return model(torch.from_numpy(queries)).argmax(dim=1).numpy()

    return torch.no_grad()(lambda: evaluate_on_one_task(model, *next(tasks)[:4])), predict


def scikit_learn_task(features: np.ndarray, targets: np.ndarray, name: str, shots: tuple, reuse: int | None = None):
    """One episode; or, with `reuse`, so many on one draw of the classes, which share one h* as ours do."""
    members = [np.flatnonzero(targets == target) for target in np.unique(targets)]

    def fitted(rows_by_class: list[np.ndarray]):
        support = np.concatenate(rows_by_class)
        return PEERS[name]().fit(features[support], targets[support])

    def task():
        rng = np.random.default_rng()
        held_out, known = zip(
            *(np.split(rng.permutation(rows), [120]) for rows in random.sample(members, 5)), strict=True
        )
        full_data = [fitted(known)] if reuse else []
        for _ in range(reuse or 1):
            queries = features[np.concatenate([rng.choice(rows, 15, replace=False) for rows in held_out])]
            few_shot = [fitted([rng.choice(rows, count, replace=False) for rows in known]) for count in shots]
            for classifier in few_shot + full_data:
                classifier.predict(queries)

    return task


def agreement(data: Dataset, name: str, shot: int | None, predict) -> float:
    """The share of equal predictions on our episodes. No `shot` means h*."""
    checked = CHECKED if shot else CHECKED // 15
    sampler = Sampler(make_plan(data, EpisodeOptions(way=5, episodes=checked, reuse=1)))
    classifiers = EpisodeClassifiers(torch.from_numpy(data.matrix), sampler, LEARNERS)
    episodes = next(sampler.blocks(shot or 1))
    queries = episodes.queries.reshape(checked, -1)
    ours = (
        classifiers.few_shot(LearnerAtShot(name, shot), episodes)
        if shot
        else classifiers.full_data(name, episodes.tasks)
    )
    rows, labels = sampler.full_data_rows(episodes.tasks)
    if shot:
        rows, labels = episodes.support.reshape(checked, -1), np.tile(np.arange(5).repeat(shot), (checked, 1))
    theirs = [
        predict(data.matrix[own], own_labels, data.matrix[asked])
        for own, own_labels, asked in zip(rows, labels, queries, strict=True)
    ]
    return float(np.mean(ours.predict(classifiers.gather(queries)).numpy() == theirs))


def exact_peer(name: str):
    """For checking answers, scikit-learn solves to a tighter tolerance than it is timed at."""
    return lambda shots, labels, queries: (
        PEERS[name](**{"tol": 1e-7} if name == "lr" else {}).fit(shots.astype(float), labels).predict(queries)
    )


def episode_rows(data: Dataset, bandwidth: float, flops: float) -> list[list[str]]:
    rows, features, targets = [], data.matrix, data.targets
    for name in ("pn", "rr", "lr"):
        for shot in (1, 5):
            ours = EPISODES / seconds(
                partial(shotgap.evaluate, data, learner=name, way=5, shot=shot, episodes=EPISODES, reuse=1)
            )
            episode, predict = (
                easyfsl_episode(features, targets, shot)
                if name == "pn"
                else (scikit_learn_task(features, targets, name, (shot,)), exact_peer(name))
            )
            theirs, same = peer_rate(episode), agreement(data, name, shot, predict)
            share = ours * 5 * (shot + 15) * features.shape[1] * 4 / bandwidth
            peer = "easyfsl" if name == "pn" else "scikit-learn"
            rows.append(
                [
                    f"{name.upper()} episodes, {shot}-shot",
                    peer,
                    f"{theirs:,.0f}",
                    f"{ours:,.0f}",
                    f"{ours / theirs:.0f}x",
                    f"{same:.2%} equal",
                    f"{share:.0%} of gathering",
                ]
            )

    for name, reuse in product(PEERS, (10, 1)):

        def decompose(name=name, reuse=reuse):
            plan = make_plan(data, EpisodeOptions(way=5, shot=(1, 5), episodes=200 * reuse, reuse=reuse))
            job = Job(
                {name: LEARNERS[name]}, {LearnerAtShot(name, shot): plan.draws for shot in (1, 5)}, with_floor=True
            )
            measurement = Measurement(torch.from_numpy(features), plan, job, "")
            return [measurement.decomposition(point) for point in job.draws]

        ours = 200 * reuse / seconds(decompose)
        theirs = reuse * peer_rate(scikit_learn_task(features, targets, name, (1, 5), reuse))
        same = agreement(data, name, None, exact_peer(name))
        share = ours / reuse * 2 * 2400 * features.shape[1] ** 2 / flops  # one X^T X for each h*
        rows.append(
            [
                f"{name.upper()} decomposition, an h* for {count(reuse, 'episode')}",
                "scikit-learn",
                f"{theirs:,.1f}",
                f"{ours:,.0f}",
                f"{ours / theirs:.0f}x",
                f"h* {same:.2%} equal",
                f"{share:.0%} of products",
            ]
        )
    return rows


def main() -> None:
    inputs = arguments(__doc__, "cifar")
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    embedded = shotgap.embed(inputs.cifar, benchmark="cifar-fs", split="test", encoder=RESNET, image_size=64)
    data = Dataset.of(normalize(embedded.features), "features", embedded.labels)
    bandwidth, flops = limits(torch.from_numpy(data.matrix))
    parts, rows = inputs.parts or ["episodes", "training", "photos"], []
    if "episodes" in parts:
        rows += episode_rows(data, bandwidth, flops)
    with tempfile.TemporaryDirectory() as scratch:
        if "training" in parts:
            rows.append(training(inputs.cifar, Path(scratch), flops))
        if "photos" in parts:
            rows.append(photos(Path(scratch)))
    title = (
        f"Episodes or images a second. The machine gathers rows at {bandwidth / 1e9:.0f} GB/s, "
        f"and multiplies at {flops / 1e9:.0f} GFLOP/s"
    )
    publish(
        "speed",
        Table(title, ["work", "peer", "theirs", "ours", "ratio", "answers", "share of the limit"], rows),
    )


if __name__ == "__main__":
    main()
