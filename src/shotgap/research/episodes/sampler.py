"""The one sampler. An episode depends on the labels, the plan and the seed, and on nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shotgap.data.dataset import Array, rows_by
from shotgap.metrics.folds import fold_sizes
from shotgap.research.episodes.plan import Plan
from shotgap.research.episodes.shuffle import NO_ROW, draw_without_replacement

_BLOCK_CELLS = 1 << 22  # bounds the scratch space of one block's shuffles
# Separate random streams. The folds have 0, and the jackknife has 5.
_TASKS, _QUERIES, _SHOTS, _DISTRACTORS, _WAYS, _SHOT_COUNTS = 1, 2, 3, 4, 6, 7

NO_CLASS = -1  # pads a task that has fewer classes than the widest


@dataclass(frozen=True)
class Episodes:
    """All of one way."""

    numbers: Array  # (episodes,)
    tasks: Array  # (episodes,)
    support: Array  # (episodes, way, shots); the first K of them are the K-shot episode
    queries: Array  # (episodes, way, queries)
    distractors: Array  # (episodes, count): unlabelled rows of other classes
    shot_counts: Array  # (episodes, way); the rest of `support` are spares, which stand in for deleted shots

    @property
    def way(self) -> int:
        return int(self.support.shape[1])

    def without_spares(self) -> "Episodes":
        return replace(self, support=_first(self.shot_counts, self.support))

    def __getitem__(self, chosen: Array | slice) -> "Episodes":
        return Episodes(**{name: array[chosen] for name, array in vars(self).items()})

    @classmethod
    def joined(cls, parts: Sequence["Episodes"]) -> "Episodes":
        return cls(**{name: _stacked([getattr(part, name) for part in parts]) for name in vars(parts[0])})


def _stacked(arrays: Sequence[Array]) -> Array:
    """End to end, with every other axis padded to its longest."""
    longest = np.max([array.shape for array in arrays], axis=0)
    padded = []
    for array in arrays:
        gaps = [(0, 0)] + [(0, gap) for gap in (longest - array.shape)[1:]]
        padded.append(np.pad(array, gaps, constant_values=NO_ROW))
    return np.concatenate(padded)


def _first(counts: Array, drawn: Array) -> Array:
    """So many of each class's draws, and padding after them."""
    return np.where(np.arange(drawn.shape[2]) < counts[..., None], drawn, NO_ROW)


class RowIndex:
    """The rows sorted by class, then fold. So a class's fold is one stretch, and its other rows lie around it.

    A *place* counts the rows of one class inside a fold, or outside it.
    """

    def __init__(self, targets: Array, folds: Array) -> None:
        self.sizes = fold_sizes(targets, folds)  # (folds, classes)
        self.class_sizes = self.sizes.sum(axis=0)
        self._rows = np.lexsort((folds, targets))
        self._class_starts = np.cumsum(self.class_sizes) - self.class_sizes
        self._fold_starts = np.cumsum(self.sizes, axis=0) - self.sizes  # within the class

    def size_outside(self, classes: Array, folds: Array) -> Array:
        return np.asarray(self.class_sizes[classes] - self.sizes[folds, classes])

    def in_class(self, classes: Array, places: Array) -> Array:
        """The rows at these places among all of their class. NO_ROW stays NO_ROW, here and below."""
        return np.where(places == NO_ROW, NO_ROW, self._rows.take(self._class_starts[classes] + places, mode="clip"))

    def inside(self, classes: Array, folds: Array, places: Array) -> Array:
        return self.in_class(classes, np.where(places == NO_ROW, NO_ROW, self._fold_starts[folds, classes] + places))

    def outside(self, classes: Array, folds: Array, places: Array) -> Array:
        is_past_the_fold = places >= self._fold_starts[folds, classes]
        return self.in_class(classes, np.where(is_past_the_fold, places + self.sizes[folds, classes], places))


class Sampler:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._index = RowIndex(plan.targets, plan.folds)
        self._query_room = plan.query_room
        self.classes, self.folds = self._draw_tasks()  # (tasks, way), padded with NO_CLASS; (tasks,)
        # A tiny class has queries in only some folds, and must count for as much as the others.
        folds_with_queries = (self._query_room[list(plan.query_folds)] > 0).sum(axis=0)
        self.class_weights = 1 / np.maximum(folds_with_queries, 1)

    def blocks(self, shots: int) -> Iterator[Episodes]:
        """All the episodes, in blocks that do not depend on `shots`. They are in order unless their ways differ."""
        plan = self.plan
        for numbers, classes in self._numbers_and_classes():
            start, tasks = int(numbers[0]), numbers // plan.draws
            folds = self.folds[tasks, None]  # (episodes, 1)
            if plan.queries_from_folds:
                support = self._draw_shots(classes, folds, shots, self._rng(_SHOTS, start))
                queries = self._draw_queries(classes, folds, self._rng(_QUERIES, start))
            else:
                support, queries = self._draw_from_whole_classes(classes, folds, shots, self._rng(_QUERIES, start))
            distractors = self._draw_distractors(classes, folds, self._rng(_DISTRACTORS, start))
            shot_counts = self._draw_shot_counts(classes, start)
            yield Episodes(numbers, tasks, support, queries, distractors, shot_counts)

    def batches(self, shots: int, size: int) -> Iterator[Episodes]:
        """The same episodes, exactly `size` at a time but for the last, so that two samplers can go in step."""
        waiting = None
        for block in self.blocks(shots):
            waiting = block if waiting is None else Episodes.joined([waiting, block])
            while len(waiting.numbers) >= size:
                yield waiting[:size]
                waiting = waiting[size:]
        if waiting is not None and len(waiting.numbers):
            yield waiting

    def full_data_rows(self, tasks: Array) -> tuple[Array, Array]:
        """The rows that each task's h* is fitted on, and their labels: (tasks, rows), padded at the end."""
        index, classes = self._index, self.classes[tasks]
        is_in_sample = self.plan.protocol == "paper"
        sizes = index.class_sizes[classes] if is_in_sample else index.size_outside(classes, self.folds[tasks, None])

        # One entry for each row of each class of each task, in that order.
        slot = np.repeat(np.arange(sizes.size), sizes.ravel())
        places = np.arange(len(slot)) - (sizes.cumsum() - sizes.ravel())[slot]
        task, label = np.divmod(slot, self.plan.way)
        own_classes = classes.ravel()[slot]

        is_filled = np.arange(sizes.sum(axis=1).max()) < sizes.sum(axis=1, keepdims=True)
        rows, labels = np.full(is_filled.shape, NO_ROW), np.zeros(is_filled.shape, dtype=np.int64)
        labels[is_filled] = label
        if is_in_sample:
            rows[is_filled] = index.in_class(own_classes, places)
        else:
            rows[is_filled] = index.outside(own_classes, self.folds[tasks][task], places)
        return rows, labels

    def _numbers_and_classes(self) -> Iterator[tuple[Array, Array]]:
        """Of each block: (episodes,) and (episodes, way). A learner fits a batch of one way, with no empty class."""
        plan = self.plan
        block_size = int(np.clip(_BLOCK_CELLS // (plan.way * np.bincount(plan.targets).max()), 1, 1000))
        for start in range(0, plan.episodes, block_size):
            numbers = np.arange(start, min(start + block_size, plan.episodes))
            classes = self.classes[numbers // plan.draws]
            ways = (classes != NO_CLASS).sum(axis=1)
            for way in np.unique(ways):
                yield numbers[ways == way], classes[ways == way, :way]

    def _rng(self, stream: int, block: int) -> np.random.Generator:
        return np.random.default_rng([self.plan.seed, stream, block])

    def _draw_tasks(self) -> tuple[Array, Array]:
        plan, sizes = self.plan, self._query_room
        folds = np.resize(plan.query_folds, plan.tasks)
        if plan.uses_every_class:
            return np.tile(np.arange(plan.way), (plan.tasks, 1)), folds
        block_size = max(1, min(1024, _BLOCK_CELLS // plan.class_count))
        decks = np.full(block_size, plan.class_count)
        blocks = [
            draw_without_replacement(decks, plan.way, self._rng(_TASKS, start)).astype(np.int32)
            for start in range(0, plan.tasks, block_size)
        ]
        classes = np.concatenate(blocks)[: plan.tasks]
        if plan.way_range:
            ways = self._rng(_WAYS, 0).integers(*plan.way_range, size=plan.tasks, endpoint=True)
            classes[np.arange(plan.way) >= ways[:, None]] = NO_CLASS
        has_queries = ((sizes > 0)[folds[:, None], classes] & (classes != NO_CLASS)).any(axis=1)
        for task in np.flatnonzero(~has_queries):  # tiny classes, none of them in this fold
            folds[task] = sizes[:, classes[task, 0]].argmax()
        return classes, folds

    def _draw_shot_counts(self, classes: Array, block: int) -> Array:
        if self.plan.shot_range is None:
            return np.full(classes.shape, max(self.plan.shots))
        return self._rng(_SHOT_COUNTS, block).integers(*self.plan.shot_range, size=classes.shape, endpoint=True)

    def _draw_shots(self, classes: Array, folds: Array, shots: int, rng: np.random.Generator) -> Array:
        available = self._index.size_outside(classes, folds)
        places = draw_without_replacement(available, min(shots, int(available.max())), rng)
        return self._index.outside(classes[..., None], folds[..., None], places)

    def _draw_queries(self, classes: Array, folds: Array, rng: np.random.Generator) -> Array:
        counts = self._query_counts(classes, folds, rng)
        places = draw_without_replacement(self._query_room[folds, classes], max(1, int(counts.max())), rng)
        return self._index.inside(classes[..., None], folds[..., None], _first(counts, places))

    def _draw_from_whole_classes(
        self, classes: Array, folds: Array, shots: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """One shuffle of each class gives its queries, and then its shots."""
        counts = self._query_counts(classes, folds, rng)
        most = max(1, int(counts.max()))
        places = draw_without_replacement(self._index.class_sizes[classes], most + shots, rng)
        rows = self._index.in_class(classes[..., None], places)
        return np.take_along_axis(rows, counts[..., None] + np.arange(shots), axis=2), _first(counts, rows[..., :most])

    def _query_counts(self, classes: Array, folds: Array, rng: np.random.Generator) -> Array:
        plan, room = self.plan, self._query_room[folds, classes]
        if plan.dirichlet is None:
            return np.asarray(np.minimum(room, plan.query))
        episodes, way = classes.shape
        shares = rng.dirichlet([plan.dirichlet] * way, episodes)
        return np.asarray(np.minimum(room, rng.multinomial(way * plan.query, shares)))

    def _draw_distractors(self, classes: Array, folds: Array, rng: np.random.Generator) -> Array:
        plan, share = self.plan, self.plan.distractors
        if not share:
            return np.full((len(classes), 0), NO_ROW)
        queries = np.minimum(self._query_room[folds, classes], plan.query).sum(axis=1)
        wanted = np.rint(queries * share / (1 - share)).astype(int)
        rows, rows_of_fold = np.full((len(classes), wanted.max()), NO_ROW), rows_by(plan.folds)
        for episode, fold in enumerate(folds[:, 0]):
            others = rows_of_fold[fold][~np.isin(plan.targets[rows_of_fold[fold]], classes[episode])]
            count = min(wanted[episode], len(others))
            rows[episode, :count] = rng.choice(others, count, replace=False)
        return rows
