"""`label` with simulated answers: how many labels and clicks reach the accuracy of 20 random labels a class.

Each draw splits a set into a pool (70%) and photos that are only scored. `development` is what the settings of the
picks were chosen on; `field` is what is published. Runs are kept in --work, so the same command goes on.
"""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from common import arguments, publish
from development_sets import development_tasks
from field_sets import Task, tasks_in
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from torch import Tensor

import shotgap
from shotgap._utils.messages import percent
from shotgap._utils.options.read import ReadOptions
from shotgap.advice import active_learning
from shotgap.advice.active_learning import uncertainty_of
from shotgap.data.dataset import Dataset, rows_by
from shotgap.data.load import load
from shotgap.encoders.feature_set import FeatureKey, FeatureSet
from shotgap.labelling import batches
from shotgap.labelling.batches import next_batch
from shotgap.labelling.snapshot import Snapshot
from shotgap.labelling.standing import standing_of
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.report.blocks import Table

DRAWS, POOL_SHARE, GOAL = 10, 0.7, 20
SHOTS = np.arange(5, GOAL + 0.01, 0.1)  # labels a class, at which the curves are compared
SHIPPED = "coverage of features and answers, with some uncertainty (label, suggest)"


def k_means(features: FeatureSet, pool: int, count: int, logits: Tensor | None) -> np.ndarray:
    """On the last layer. A photo weighs by its distance from the labelled ones, and by the model's uncertainty."""
    points, labelled = features.output[:pool].float(), features.output[pool:].float()
    weights = (1 - (points @ labelled.T).amax(dim=1)).clamp(min=1e-6)
    weights *= 1 if logits is None else uncertainty_of(logits[:pool])
    reduced = PCA(min(64, len(points)), random_state=0).fit_transform(points.numpy())
    clusters = KMeans(count, n_init=10, max_iter=50, random_state=0).fit(reduced, sample_weight=weights.numpy())
    distances = np.where(clusters.labels_[:, None] == np.arange(count), clusters.transform(reduced), np.inf)
    return distances.argmin(axis=0)


@contextmanager
def coverage(uncertainty_power: float, answers_weight: float) -> Iterator[None]:
    with (
        patch.object(active_learning, "UNCERTAINTY_POWER", uncertainty_power),
        patch.object(active_learning, "ANSWERS_WEIGHT", answers_weight),
    ):
        yield


STRATEGIES: dict[str, Callable[[], AbstractContextManager]] = {
    SHIPPED: nullcontext,
    "the same, without uncertainty": lambda: coverage(uncertainty_power=0, answers_weight=1),
    "the same, with answers from LDA": lambda: patch.object(batches, "_LEARNER", "lda@0.5"),
    "coverage of features (MaxHerding)": lambda: coverage(uncertainty_power=0, answers_weight=0),
    "the same, by uncertainty (Uncertainty Herding)": lambda: coverage(uncertainty_power=1, answers_weight=0),
    "k-means": lambda: patch.object(batches, "most_informative", k_means),
    "random": lambda: patch.object(batches, "RANDOM_SHARE", 1),
}


def clicks_for(guesses: Sequence[list[str]], truths: Sequence[str], known: set[str]) -> int:
    """For one batch. A test counts the same in the browser.

    A class under the photo takes one click. Any other takes one to select the photo, and one for each such class.
    One more confirms the rest. Where there are no guesses, a click on a class labels a photo and moves on to the next.
    A new class takes one more, on the box that it is typed in.
    """
    typed = len(set(truths) - known)
    if not guesses[0]:
        return len(truths) + typed
    wrong = [(own, truth) for own, truth in zip(guesses, truths, strict=True) if own[0] != truth]
    return len(wrong) + len({truth for own, truth in wrong if truth not in own}) + typed + (len(wrong) < len(truths))


class Job:
    def __init__(self, data: Dataset, draw: int) -> None:
        rng = np.random.default_rng([draw, 2])
        by_class = [np.split(rng.permutation(rows), [int(POOL_SHARE * len(rows))]) for rows in rows_by(data.targets)]
        self.truth, self.scored = data.labels, np.concatenate([scored for _, scored in by_class])
        self.balanced = np.concatenate([pool[:GOAL] for pool, _ in by_class])
        matrices = {FeatureKey(0, name): rows for name, rows in {"output": data.matrix, **data.pooled}.items()}
        self.start = Snapshot(
            data=replace(data, groups=np.full(len(data), ""), features=None, pooled={}),
            features=FeatureSet.of({key: torch.from_numpy(rows) for key, rows in matrices.items()}).to(torch.half),
            is_ready=np.ones(len(data), dtype=bool),
            drawn=rng.permutation(np.concatenate([pool for pool, _ in by_class])),
            is_brought=np.zeros(len(data), dtype=bool),
            seed=draw,
        )

    def with_labels(self, photos: Sequence[int] | np.ndarray) -> Snapshot:
        labels = np.where(np.isin(np.arange(len(self.truth)), photos), self.truth, "")
        return replace(self.start, data=replace(self.start.data, labels=labels))

    def fit(self, state: Snapshot) -> tuple[CrossValidation, float]:
        """The model that `fit` makes of these features, and its accuracy on the scored photos."""
        cv = state.cross_validation(state.learned)
        predicted = cv.refit_roughly().logits(state.features.select(self.scored)).argmax(dim=1)
        return cv, float(np.mean(np.array(cv.data.classes)[predicted.numpy()] == self.truth[self.scored]))

    def follow(self, with_standing: bool) -> list[dict]:
        """Answer batch after batch, until there are as many labels as the goal has."""
        labelled: list[int] = []
        clicks, steps, classes = 0, [], len(np.unique(self.truth))
        while len(labelled) < GOAL * classes and (picks := next_batch(self.with_labels(labelled))):
            photos = [pick.photo for pick in picks]
            clicks += clicks_for([pick.guesses for pick in picks], self.truth[photos], set(self.truth[labelled]))
            labelled += photos
            if len(labelled) + 24 > SHOTS[0] * classes:
                state = self.with_labels(labelled)
                cv, accuracy = self.fit(state)
                standing = asdict(standing_of(state, cv if cv.is_calibrated else None)) if with_standing else None
                steps.append({"labels": len(labelled), "clicks": clicks, "accuracy": accuracy, "standing": standing})
        return steps


def embedded(task: Task, work: Path) -> Dataset:
    if not (file := work / f"{task.name}.npz").exists():
        shotgap.embed(task.data.paths.tolist(), labels=task.data.labels.tolist(), out=file)
    return load(file, ReadOptions())


def measured(tasks: Iterable[Task], strategies: Iterable[str], work: Path) -> dict[str, dict]:
    results = {}
    for task in tasks:
        name, data = task.name, embedded(task, work)
        file = work / f"{name}.json"
        own = json.loads(file.read_text()) if file.exists() else {"classes": len(data.classes)}
        jobs = [Job(data, draw) for draw in range(DRAWS)]
        for strategy in (one for one in strategies if one not in own):
            with STRATEGIES[strategy]():
                own[strategy] = [job.follow(strategy == SHIPPED) for job in jobs]
                own["goal"] = own.get("goal") or np.mean([job.fit(job.with_labels(job.balanced))[1] for job in jobs])
            file.write_text(json.dumps(own))
        results[name] = own
    return results


def curve(results: Sequence[dict], strategy: str, key: str) -> np.ndarray:
    """The mean over the sets and their draws, at each of `SHOTS`. Clicks are counted for each class, as labels are."""
    curves = []
    for own in results:
        for steps in own[strategy]:
            values = [step[key] / (own["classes"] if key == "clicks" else 1) for step in steps]
            curves.append(np.interp(SHOTS * own["classes"], [step["labels"] for step in steps], values))
    return np.mean(curves, axis=0)


def cells(results: Sequence[dict], strategy: str) -> list[str]:
    goal, accuracy = np.mean([own["goal"] for own in results]), curve(results, strategy, "accuracy")
    reached = np.flatnonzero(accuracy >= goal - 1e-9)
    place = reached[0] if len(reached) else -1
    needed = f"{SHOTS[place]:.1f}" if len(reached) else f"over {GOAL}"
    saving = f"{100 * (1 - SHOTS[place] / GOAL):.0f}%" if len(reached) else "none"
    at_ten = accuracy[np.abs(SHOTS - 10).argmin()]
    return [
        percent(goal),
        percent(at_ten),
        needed,
        saving,
        f"{curve(results, strategy, 'clicks')[place] / SHOTS[place]:.2f}",
    ]


def standing_rows(results: Sequence[dict]) -> list[list[str]]:
    """What the page said after each batch, against the scored photos."""
    jobs = [steps for own in results for steps in own[SHIPPED]]
    said = [(step["standing"]["accuracy"], step["accuracy"]) for steps in jobs for step in steps]
    said = [(claim, truth) for claim, truth in said if claim]
    forecasts, after_stopping = [], []
    for steps in jobs:
        labels, truths = ([step[key] for step in steps] for key in ("labels", "accuracy"))
        ahead = [point for step in steps for point in step["standing"]["curve"] if not point["measured"]]
        forecasts += [
            (one["accuracy"], np.interp(one["labels"], labels, truths)) for one in ahead if one["labels"] <= labels[-1]
        ]
        stops = [step["accuracy"] for step in steps[:-1] if step["standing"]["should_stop"]]
        after_stopping += [truths[-1] - stops[0]] if stops else []

    def row(name: str, pairs: list[tuple[dict, float]]) -> list[str]:
        covered = sum(claim["low"] <= truth <= claim["high"] for claim, truth in pairs)
        bias, width = np.mean([(claim["mean"] - truth, claim["high"] - claim["low"]) for claim, truth in pairs], axis=0)
        held = f"off by {100 * bias:+.1f} points on average; the interval held in {covered} of {len(pairs)}"
        return [name, f"{held}, and is {percent(width)} points wide"]

    stopping = f"said early in {len(after_stopping)} of {len(jobs)} jobs"
    if after_stopping:
        stopping += f"; going on to {GOAL} a class added {percent(np.mean(after_stopping))} points on average"
        stopping += f", and {percent(max(after_stopping))} at most"
    return [row("Accuracy", said), row("Forecast", forecasts), ["Stop", stopping]]


def main() -> None:
    inputs = arguments(__doc__, "sets", "work")
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    header = ["goal", "at 10 a class", "labels a class to reach it", "saving", "clicks a label"]
    for part in inputs.parts or ["field"]:
        tasks = tasks_in(inputs.sets / "field") if part == "field" else development_tasks(inputs.sets)
        by_set = measured(tasks, STRATEGIES, inputs.work)
        results = list(by_set.values())
        rows = [[strategy, *cells(results, strategy)] for strategy in STRATEGIES]
        title = f"Ways to pick, on the mean curve of {len(results)} {part} sets; {DRAWS} draws"
        publish(f"labelling-{part}", Table(title, ["picks", *header], rows))
        if part == "field":
            rows = [[name, *cells([own], SHIPPED)] for name, own in by_set.items()]
            publish("labelling-sets", Table("The page on each set", ["set", *header], rows))
            title = "What the page said, against photos outside the pool"
            publish("labelling-standing", Table(title, ["claim", "outcome"], standing_rows(results)))


if __name__ == "__main__":
    main()
