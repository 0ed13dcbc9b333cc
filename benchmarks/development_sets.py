"""Sets to choose settings on, so that the field sets choose nothing."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import first_of_each_class
from field_sets import Task

from shotgap._utils.options.read import ReadOptions
from shotgap.data.load import load

# No class here is in a field set, or among CIFAR-FS's test classes. None stands for every class.
TASKS = {
    "cifar100": {
        "animals": ["beaver", "camel", "cattle", "crab", "crocodile", "flatfish", "otter", "shark"],
        "trees and people": ["boy", "girl", "maple_tree", "oak_tree", "palm_tree", "pine_tree"],
        "things": ["bottle", "bowl", "bus", "can", "chair", "couch", "cup", "streetcar", "tractor", "train"],
    },
    "grocery": {
        "fruit": ["Anjou", "Golden-Delicious", "Nectarine", "Orange", "Peach", "Pink-Lady", "Red-Delicious"],
        "milk": ["Arla-Standard-Milk", "Arla-Medium-Fat-Milk", "Arla-Ecological-Medium-Fat-Milk", "Arla-Sour-Milk"],
    },
    "pacs": {"styles": None},
    "inspection/coffee-leaf": {"leaves": None},
}
_MOST_IMAGES = 80  # of a class, as in the field sets


def development_tasks(sets: Path) -> Iterator[Task]:
    for folder, tasks in TASKS.items():
        data = load(sets / folder, ReadOptions())
        data = replace(data, labels=np.array([label.rpartition("/")[2] for label in data.labels]))
        for name, classes in tasks.items():
            own = data.select(np.isin(data.labels, classes or data.classes))
            yield Task(name, own.select(first_of_each_class(own.labels, _MOST_IMAGES)))
