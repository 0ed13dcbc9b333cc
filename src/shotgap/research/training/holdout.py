"""What a run learns from, what chooses its checkpoint, and what it never touches."""

from dataclasses import dataclass, replace

import numpy as np

from shotgap._utils.messages import note, require, warn
from shotgap.data.dataset import Array, Dataset
from shotgap.data.leakage import History, warn_of_shared_groups, with_earlier_split, without_learned_holdouts
from shotgap.data.omniglot import character_of
from shotgap.data.splits import PARTS, seeded_class_split
from shotgap.metrics.folds import cross_fit_folds, groups_per_class

_CLASSES_FOR_A_SPLIT = 20  # gives 12, 3 and 5
_GROUPS_FOR_A_TEST_PART = 10


@dataclass(frozen=True)
class Holdout:
    data: Dataset  # with every row in a part
    by_class: bool

    def part(self, name: str) -> Array:
        return np.asarray(self.data.splits == name)


def hold_out(data: Dataset, seed: int, earlier: History) -> Holdout:
    """What the encoder learned from `earlier` can only be trained on."""
    data = with_earlier_split(data, earlier)
    require(len(data.classes) >= 2, "Training needs two classes or more. Put each class in a folder of its own.")
    has_parts = (data.splits != "").any()
    require(
        not has_parts or (data.splits == "train").any(), "The data has a split with no train part. Give all its parts."
    )
    by_class = data.has_class_split or (not has_parts and len(data.classes) >= _CLASSES_FOR_A_SPLIT)
    splits = _class_parts(data, seed) if by_class else _image_parts(data, seed)
    held = Holdout(without_learned_holdouts(replace(data, splits=splits), earlier), by_class)
    if by_class:
        warn_of_shared_groups(held.data)
    sizes = [len(np.unique(data.labels[held.part(part)])) if by_class else held.part(part).sum() for part in PARTS]
    require(len(np.unique(data.labels[held.part("train")])) >= 2, "The train part has only one class. Add another.")
    note(
        f"Training on {sizes[0]:,} {'classes' if by_class else 'images'}; {sizes[1]:,} choose the checkpoint, "
        f"and {sizes[2]:,} stay untouched."
    )
    if not by_class:
        warn("Images are held out, and no classes, so this run speaks only for these classes.")
    return held


def _class_parts(data: Dataset, seed: int) -> Array:
    if not data.has_class_split:
        part_of = {name: part for part, names in seeded_class_split(data.classes, seed).items() for name in names}
        return np.array([part_of[label] for label in data.labels.tolist()])
    if (data.splits == "val").any():
        return data.splits
    names = np.array([character_of(label) for label in data.labels.tolist()])  # a character is lent with its turns
    base = np.unique(names[data.splits == "train"])
    require(len(base) >= 4, "The split has no val part, and too few train classes to lend two. Add a val part.")
    lent = np.random.default_rng(seed).permutation(base)[: max(2, len(base) // 5)]
    return np.where(np.isin(names, lent), "val", data.splits)


def _image_parts(data: Dataset, seed: int) -> Array:
    splits = np.where(data.splits == "", "train", data.splits)
    if (splits == "val").any():
        return splits
    rows = np.flatnonzero(splits == "train")
    own = data.select(rows)
    sizes = groups_per_class(own.targets, own.group_ids)
    folds = cross_fit_folds(own.targets, own.group_ids, seed)
    can_spare = sizes[own.targets] >= 2
    if not (splits == "test").any() and np.median(sizes) >= _GROUPS_FOR_A_TEST_PART:
        splits[rows[(folds == 1) & (sizes[own.targets] >= 3)]] = "test"
    splits[rows[(folds == 0) & can_spare]] = "val"
    return splits
