"""The sets of the labelling benchmark as feature files: the field sets, and four others to choose settings on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import first_of_each_class
from field_sets import tasks_in

import shotgap
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset
from shotgap.data.load import load

# No class here is in a field set, or among CIFAR-FS's test classes.
CIFAR_TASKS = {
    "animals": ["beaver", "camel", "cattle", "crab", "crocodile", "flatfish", "otter", "shark"],
    "trees and people": ["boy", "girl", "maple_tree", "oak_tree", "palm_tree", "pine_tree"],
}
GROCERY_TASKS = {
    "fruit": ["Anjou", "Golden-Delicious", "Nectarine", "Orange", "Peach", "Pink-Lady", "Red-Delicious"],
    "milk": ["Arla-Standard-Milk", "Arla-Medium-Fat-Milk", "Arla-Ecological-Medium-Fat-Milk", "Arla-Sour-Milk"],
}
_MOST_IMAGES = 80  # of a class, as in the field sets


def development_sets(cifar: Path, grocery: Path, work: Path) -> Iterator[tuple[str, Dataset]]:
    for folder, tasks in ((cifar, CIFAR_TASKS), (grocery, GROCERY_TASKS)):
        data = load(folder, ReadOptions())
        leaves = np.array([label.rpartition("/")[2] for label in data.labels])
        for name, classes in tasks.items():
            own = data.select(np.isin(leaves, classes))
            yield name, _embedded(own.select(first_of_each_class(own.labels, _MOST_IMAGES)), work / f"{name}.npz")


def field_sets(field: Path, work: Path) -> Iterator[tuple[str, Dataset]]:
    for task in tasks_in(field):
        yield task.name, _embedded(task.data, work / f"{task.name}.npz")


def _embedded(data: Dataset, file: Path) -> Dataset:
    if not file.exists():
        shotgap.embed(data.paths.tolist(), labels=data.labels.tolist(), out=file)
    return load(file, ReadOptions())
