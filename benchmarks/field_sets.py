"""A folder of data sets. The first 20 files of each class are the pool of labels, and the others are scored."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset, rows_by
from shotgap.data.load import load

POOL = 20
FEW_SCORED = 20  # of each class, where an encoder is slow
DISTINCT_FILES = {"traffic-signs": 40}  # of each class; later ones may show the same sign again
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Task:
    name: str
    data: Dataset

    @property
    def scored(self) -> np.ndarray:
        return np.concatenate([rows[POOL:] for rows in rows_by(self.data.targets)])

    def first_scored(self) -> Dataset:
        return self.data.select(np.concatenate([rows[POOL:][:FEW_SCORED] for rows in rows_by(self.data.targets)]))

    def labelled(self, shot: int, draw: int) -> np.ndarray:
        rng = np.random.default_rng([draw, 1])
        return np.sort(np.concatenate([rng.permutation(rows[:POOL])[:shot] for rows in rows_by(self.data.targets)]))


def tasks_in(folder: Path) -> list[Task]:
    tasks = []
    for place in sorted(one for one in folder.iterdir() if one.is_dir()):
        data = load(place, ReadOptions())
        if place.name in DISTINCT_FILES:
            data = data.select(np.array([int(Path(path).stem) < DISTINCT_FILES[place.name] for path in data.paths]))
        tasks.append(Task(place.name, data))
    return tasks
