"""`fit` on a folder of data sets, beside its peers, scored on images that no fit saw.

Each result is kept in --work as it comes, so the same command goes on after an interruption. Parts name the sets to
measure, for processes that share the work; the tables are made by a run without any.
"""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch
from common import DINO, ROOT, arguments, kept, publish
from field_sets import CPU, Task, tasks_in
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import shotgap
from shotgap._utils.messages import percent
from shotgap.data.dataset import Dataset
from shotgap.learners.base import unit_length
from shotgap.learners.out_of_fold import support_of
from shotgap.learners.registry import LEARNERS
from shotgap.model.input_features import cached_features
from shotgap.pipeline.search_space import SECOND_ENCODER as SIGLIP
from shotgap.report.blocks import Table
from shotgap.report.figures import render

DRAWS, SHOTS = 5, (1, 5, 10)
BASELINE = "last layer, auto"  # what `fit` did before it read further layers

Peer = Callable[[np.ndarray, Dataset, np.ndarray], np.ndarray]  # labelled features, their data, new features
Results = dict[tuple[str, int, str], list[dict]]  # by method, shot and set, for each draw


def our_learner(name: str) -> Peer:
    def answer(features: np.ndarray, labelled: Dataset, new: np.ndarray) -> np.ndarray:
        support = support_of(unit_length(torch.from_numpy(features)), labelled, np.zeros(len(labelled), dtype=np.int64))
        return LEARNERS[name](support).predict(unit_length(torch.from_numpy(new))[None])[0].numpy()

    return answer


def autogluon_head(features: np.ndarray, labelled: Dataset, new: np.ndarray) -> np.ndarray:
    return make_pipeline(StandardScaler(), SVC(gamma="auto")).fit(features, labelled.targets).predict(new)


def logistic_probe(features: np.ndarray, labelled: Dataset, new: np.ndarray) -> np.ndarray:
    search = {"Cs": np.logspace(-3, 2, 6), "cv": 5}
    if len(labelled) == len(labelled.classes):  # nothing to cross-validate, so it keeps scikit-learn's default penalty
        search = {"Cs": [1.0], "cv": [(np.arange(len(labelled)),) * 2]}
    probe = LogisticRegressionCV(
        **search, l1_ratios=(0,), scoring="neg_log_loss", max_iter=1000, use_legacy_attributes=False
    )
    return make_pipeline(StandardScaler(), probe).fit(features, labelled.targets).predict(new)


PEERS = {
    "prototypes (easyfsl)": (DINO, our_learner("pn")),
    "AutoGluon's head": (DINO, autogluon_head),
    "logistic probe": (DINO, logistic_probe),
    BASELINE: (DINO, our_learner("auto")),
    "AutoGluon's head, SigLIP": (SIGLIP, autogluon_head),
    "logistic probe, SigLIP": (SIGLIP, logistic_probe),
}
QUICK, NORMAL, THOROUGH = "fit --effort quick", "fit", "fit --effort thorough"
WITH_SIGLIP = "fit + SigLIP"
FITS = {
    QUICK: {"effort": "quick"},
    NORMAL: {},
    WITH_SIGLIP: {"encoder": [DINO, SIGLIP]},
    THOROUGH: {"effort": "thorough"},
}
DRAWN_ONCE = (WITH_SIGLIP, THOROUGH)
ON_THE_DEFAULT_ENCODER = [*(name for name, (encoder, _) in PEERS.items() if encoder == DINO), QUICK, NORMAL]


@cache
def features_of(task: Task, encoder: str) -> np.ndarray:
    return shotgap.embed(task.data, encoder=encoder).features


def measure(task: Task, method: str, shot: int, draw: int) -> dict:
    rows, new = task.labelled(shot, draw), task.data.select(task.scored)
    labelled = task.data.select(rows)
    if method in PEERS:
        encoder, peer = PEERS[method]
        features = features_of(task, encoder)
        return {"accuracy": balanced_accuracy_score(new.targets, peer(features[rows], labelled, features[task.scored]))}
    fitted = shotgap.fit(labelled, **FITS[method], seed=draw)
    confidence, predicted = (
        fitted.model.logits(cached_features(new, fitted.model.encoders, CPU)[1]).softmax(dim=1).max(dim=1)
    )
    return {
        "accuracy": balanced_accuracy_score(new.targets, predicted),
        "confidence": float(confidence.mean()),
        "claimed": fitted.to_dict()["accuracy"],
    }


def kept_result(task: Task, method: str, shot: int, draw: int, work: Path) -> dict:
    return kept(work / f"{task.name} {method} {shot} {draw}.json", lambda: measure(task, method, shot, draw))


def results_for(tasks: list[Task], methods: list[str], work: Path) -> Results:
    work.mkdir(parents=True, exist_ok=True)
    return {
        (method, shot, task.name): [
            kept_result(task, method, shot, draw, work) for draw in range(1 if method in DRAWN_ONCE else DRAWS)
        ]
        for method in methods
        for task in tasks
        for shot in SHOTS
    }


def accuracies(results: Results, sets: list[str], method: str, draws: int) -> np.ndarray:
    """(shots, sets)"""
    by_draw = [[[one["accuracy"] for one in results[method, shot, name][:draws]] for name in sets] for shot in SHOTS]
    return np.mean(by_draw, axis=2)


def publish_means(name: str, title: str, means: dict[str, np.ndarray]) -> None:
    rows = [
        [method, *map(percent, own), *(f"{share:.0%}" for share in 1 - (1 - own) / (1 - means[BASELINE]))]
        for method, own in means.items()
    ]
    header = ["method", *(f"{shot} a class" for shot in SHOTS), *(f"error removed, {shot}" for shot in SHOTS)]
    publish(name, Table(title, header, rows))


def publish_sets(results: Results, sets: list[str]) -> None:
    columns = (BASELINE, QUICK, NORMAL)
    tables = [accuracies(results, sets, method, DRAWS) for method in columns]
    rows = [[name, *(" / ".join(map(percent, table[:, place])) for table in tables)] for place, name in enumerate(sets)]
    title = f"Each set, at {' / '.join(map(str, SHOTS))} labels a class, in %"
    publish("field-sets", Table(title, ["set", *columns], rows))


def publish_trust(results: Results, sets: list[str]) -> None:
    rows = []
    for method in (QUICK, NORMAL):
        for shot in SHOTS[1:]:
            fits = [one for name in sets for one in results[method, shot, name]]
            truth, confidence = (np.array([one[key] for one in fits]) for key in ("accuracy", "confidence"))
            mean, low, high = (np.array([one["claimed"][key] for one in fits]) for key in ("mean", "low", "high"))
            covered = f"{np.sum((low <= truth) & (truth <= high))} of {len(fits)}"
            gaps = [f"{100 * np.mean(claimed - truth):+.1f}" for claimed in (mean, confidence)]
            unsigned = percent(np.abs(confidence - truth).mean())
            rows.append([method, str(shot), covered, percent(np.mean(high - low)), *gaps, unsigned])
    header = ["method", "labels a class", "interval covers", "its width", "estimate - truth", "confidence - truth"]
    publish("field-trust", Table("What fit claims against what it gets, in points", [*header, "that, unsigned"], rows))


def plot(means: dict[str, np.ndarray]) -> None:
    styles = {
        NORMAL: ("#0072B2", "o", "-"),
        QUICK: ("#E69F00", "o", "-"),
        "logistic probe": ("#009E73", "^", "--"),
        BASELINE: ("#000000", "x", "--"),
        "prototypes (easyfsl)": ("#999999", "v", "--"),
        "AutoGluon's head": ("#CC79A7", "s", "--"),
    }
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    for method, (colour, marker, line) in styles.items():
        width = 2.2 if method in FITS else 1
        axes.plot(SHOTS, 100 * means[method], line, color=colour, marker=marker, label=method, linewidth=width)
    axes.set(xlabel="labelled images per class", ylabel="mean accuracy on new images, %", xticks=SHOTS)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    (ROOT / "docs" / "figures" / "field.png").write_bytes(render(figure, "png"))


def main() -> None:
    inputs = arguments(__doc__, "field", "work")
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    tasks = [task for task in tasks_in(inputs.field) if task.name in inputs.parts or not inputs.parts]
    results, sets = results_for(tasks, ON_THE_DEFAULT_ENCODER, inputs.work), [task.name for task in tasks]
    if inputs.parts:
        return
    means = {method: accuracies(results, sets, method, DRAWS).mean(axis=1) for method in ON_THE_DEFAULT_ENCODER}
    publish_means("field", f"Mean accuracy over {len(sets)} data sets, in %: {DRAWS} draws of labels", means)
    publish_sets(results, sets)
    publish_trust(results, sets)
    plot(means)


if __name__ == "__main__":
    main()
