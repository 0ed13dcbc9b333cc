"""Seeded partitions of the rows that spread each class evenly and never part a group."""

import numpy as np

from shotgap.data.collection import Array, rows_by

FOLDS = 5


def units_per_class(targets: Array, units: Array | None) -> Array:
    """How many independent things each class has: groups where there are any, else images."""
    return np.bincount(targets if units is None else np.unique(np.stack([targets, units]), axis=1)[0])


def fold_count(targets: Array, units: Array | None) -> int:
    return int(np.clip(np.median(units_per_class(targets, units)), 2, FOLDS))


def cross_fit_folds(targets: Array, units: Array | None, seed: int) -> Array:
    return partition(targets, units, fold_count(targets, units), np.random.default_rng([seed, 0]))


def partition(targets: Array, units: Array | None, parts: int, rng: np.random.Generator) -> Array:
    """The part of each row."""
    if units is None:
        dealt = np.lexsort((rng.random(len(targets)), targets))
        part_of_row = np.empty(len(targets), dtype=np.int64)
        part_of_row[dealt] = np.arange(len(targets)) % parts
        return part_of_row

    # Largest group first, each into the part that holds the least of its classes.
    rows_of = rows_by(units)
    sizes = np.bincount(targets)
    shares = np.zeros((parts, len(sizes)))
    part_of_unit = np.zeros(len(rows_of), dtype=np.int64)
    for unit in np.lexsort((rng.random(len(rows_of)), -np.bincount(units))):
        classes, counts = np.unique(targets[rows_of[unit]], return_counts=True)
        held = shares[:, classes]
        part = np.lexsort((shares.sum(axis=1), held.sum(axis=1), -(held == 0).sum(axis=1)))[0]
        part_of_unit[unit] = part
        shares[part, classes] += counts / sizes[classes]
    return np.asarray(part_of_unit[units])


def fold_sizes(targets: Array, folds: Array) -> Array:
    """Images by (fold, class)."""
    sizes = np.zeros((folds.max() + 1, targets.max() + 1), dtype=np.int64)
    np.add.at(sizes, (folds, targets), 1)
    return sizes


def most_shots(targets: Array, folds: Array) -> Array:
    """The shots that each class can give, whichever fold holds the queries."""
    sizes = fold_sizes(targets, folds)
    return np.asarray(sizes.sum(axis=0) - sizes.max(axis=0))
