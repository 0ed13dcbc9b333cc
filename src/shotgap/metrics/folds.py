"""Seeded partitions of the rows that spread each class evenly and never part a group."""

import numpy as np

from shotgap.data.dataset import Array, rows_by

FOLDS = 5


def groups_per_class(targets: Array, group_ids: Array | None) -> Array:
    """How many independent things each class has: groups where there are any, else images."""
    return np.bincount(targets if group_ids is None else np.unique(np.stack([targets, group_ids]), axis=1)[0])


def fold_count(targets: Array, group_ids: Array | None) -> int:
    return int(np.clip(np.median(groups_per_class(targets, group_ids)), 2, FOLDS))


def cross_fit_folds(targets: Array, group_ids: Array | None, seed: int) -> Array:
    return partition(targets, group_ids, fold_count(targets, group_ids), np.random.default_rng([seed, 0]))


def partition(targets: Array, group_ids: Array | None, parts: int, rng: np.random.Generator) -> Array:
    """The part of each row."""
    if group_ids is None:
        dealt = np.lexsort((rng.random(len(targets)), targets))
        part_of_row = np.empty(len(targets), dtype=np.int64)
        part_of_row[dealt] = np.arange(len(targets)) % parts
        return part_of_row

    # Largest group first, each into the part that holds the least of its classes.
    rows_of = rows_by(group_ids)
    sizes = np.bincount(targets)
    shares = np.zeros((parts, len(sizes)))
    part_of_group = np.zeros(len(rows_of), dtype=np.int64)
    for group in np.lexsort((rng.random(len(rows_of)), -np.bincount(group_ids))):
        classes, counts = np.unique(targets[rows_of[group]], return_counts=True)
        held = shares[:, classes]
        part = np.lexsort((shares.sum(axis=1), held.sum(axis=1), -(held == 0).sum(axis=1)))[0]
        part_of_group[group] = part
        shares[part, classes] += counts / sizes[classes]
    return np.asarray(part_of_group[group_ids])


def fold_sizes(targets: Array, folds: Array) -> Array:
    """Images by (fold, class)."""
    sizes = np.zeros((folds.max() + 1, targets.max() + 1), dtype=np.int64)
    np.add.at(sizes, (folds, targets), 1)
    return sizes


def most_shots(targets: Array, folds: Array) -> Array:
    """The shots that each class can give, whichever fold holds the queries."""
    sizes = fold_sizes(targets, folds)
    return np.asarray(sizes.sum(axis=0) - sizes.max(axis=0))


def effective_shots(per_class: Array) -> float:
    """The harmonic mean: a classifier's variance goes with the mean of 1/K over its classes."""
    return float(1 / np.mean(1 / per_class))
