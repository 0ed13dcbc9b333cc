"""`fit` beside plain heads on the last layer, where validation cannot tell it what to trust.

Parts: pairs, whose labels follow a style or a colour; and one-label, on sets of many kinds.
"""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import arguments, publish
from field_sets import CPU, Task, tasks_in
from shortcut_sets import Pair, styled_pairs, tinted_pairs
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, pairwise_distances_argmin
from sklearn.preprocessing import normalize

import shotgap
from shotgap._utils.messages import percent
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset, rows_by
from shotgap.data.load import load
from shotgap.model.input_features import cached_features
from shotgap.report.blocks import Table

DRAWS = 5
GROCERY_IMAGES = 16  # of each product, which all of them have


def accuracies(labelled: Dataset, new: Dataset, seed: int = 0) -> list[float]:
    """Of `fit`, and on the last layer of a ridge head and of the nearest labelled photo."""
    model = shotgap.fit(labelled, seed=seed).model
    known, unseen = (cached_features(data, model.encoders, CPU)[1] for data in (labelled, new))
    answers = [
        model.logits(unseen).argmax(dim=1),
        RidgeClassifier().fit(normalize(known.output), labelled.targets).predict(normalize(unseen.output)),
        labelled.targets[pairwise_distances_argmin(unseen.output, known.output, metric="cosine")],
    ]
    return [balanced_accuracy_score(new.targets, own) for own in answers]


def swapped(pairs: list[Pair]) -> None:
    scores = np.array([accuracies(pair.labelled, pair.swapped)[:2] for pair in pairs])
    kinds = np.array([pair.kind for pair in pairs])
    rows = []
    for name, own in {"style": scores[kinds == "style"], "colour": scores[kinds == "colour"], "all": scores}.items():
        gaps = own[:, 0] - own[:, 1]
        rows.append([name, str(len(own)), *map(percent, own.mean(axis=0)), f"{100 * gaps.min():+.1f}"])
    header = ["the labels follow", "pairs", "fit", "ridge on the last layer", "fit - ridge, worst pair"]
    publish("shortcuts", Table("Accuracy with the style or colour swapped, in %", header, rows))


def other_sets(pacs: Path, grocery: Path) -> Iterator[tuple[str, Dataset]]:
    for style in sorted(one for one in pacs.iterdir() if one.is_dir()):
        yield f"PACS, {style.name}", load(style, ReadOptions())
    products = load(grocery, ReadOptions())
    products = products.select(np.sort(np.concatenate([rows[:GROCERY_IMAGES] for rows in rows_by(products.targets)])))
    groups = np.array([Path(path).relative_to(grocery).parts[0] for path in products.paths])
    for group in np.unique(groups):
        yield f"grocery, {group.lower()}", products.select(groups == group)


def one_label(tasks: list[Task], others: Iterator[tuple[str, Dataset]]) -> None:
    splits = {
        task.name: [(task.data.select(task.labelled(1, draw)), task.data.select(task.scored)) for draw in range(DRAWS)]
        for task in tasks
    }
    for name, data in others:  # too small for a pool, so all the other photos are scored
        drawn = (np.isin(np.arange(len(data)), Task(name, data).labelled(1, draw)) for draw in range(DRAWS))
        splits[name] = [(data.select(is_labelled), data.select(~is_labelled)) for is_labelled in drawn]
    rows = []
    for name, draws in splits.items():
        means = np.mean([accuracies(labelled, new, seed) for seed, (labelled, new) in enumerate(draws)], axis=0)
        rows.append([name, *map(percent, means), f"{100 * (means[0] - means[1:].max()):+.1f}"])
    header = ["set", "fit", "ridge on the last layer", "nearest photo on it", "fit - the better"]
    publish("one-label", Table(f"Accuracy from one label a class, in %: {DRAWS} draws", header, rows))


def main() -> None:
    inputs = arguments(__doc__, "field", "pacs", "grocery")
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    if "pairs" in inputs.parts or not inputs.parts:
        swapped([*styled_pairs(inputs.pacs), *tinted_pairs(inputs.field)])
    if "one-label" in inputs.parts or not inputs.parts:
        one_label(tasks_in(inputs.field), other_sets(inputs.pacs, inputs.grocery))


if __name__ == "__main__":
    main()
