"""From the options that the user gave, and the data, to the episodes that will be run."""

import math
from dataclasses import dataclass

import numpy as np

from shotgap._utils.messages import InputError, command, count, first_few, option, require
from shotgap._utils.options.episodes import MAX_WAY, EpisodeOptions, as_range
from shotgap.data.dataset import Array, Dataset
from shotgap.metrics.folds import cross_fit_folds, fold_sizes, most_shots

_DEFAULT_SHOTS = (1, 5)


@dataclass(frozen=True, eq=False)
class Plan:
    """A *task* is a set of classes and the fold that holds its queries, so it has one h*.

    Each task is drawn `draws` times, with fresh shots and queries; each draw is an *episode*.
    """

    targets: Array
    group_ids: Array | None
    folds: Array
    query_folds: tuple[int, ...]
    way: int
    shots: tuple[int, ...]
    query: int
    episodes: int
    draws: int
    seed: int
    protocol: str = "held-out"
    dirichlet: float | None = None
    distractors: float = 0.0
    queries_from_folds: bool = True  # or from the whole class, which leaves no rows to fit h* on
    way_range: tuple[int, int] | None = None  # where episodes differ in way. `way` is then the upper end.
    shot_range: tuple[int, int] | None = None  # where classes differ in shots. `shots` then holds the upper end.

    @property
    def query_room(self) -> Array:
        """The queries that each class can give, by (fold, class)."""
        sizes = fold_sizes(self.targets, self.folds)
        if self.queries_from_folds:
            return sizes
        return np.broadcast_to(sizes.sum(axis=0) - max(self.shots), sizes.shape)

    @property
    def most_queries(self) -> int:
        return min(self.query, int(self.query_room.max()))

    @property
    def mean_queries(self) -> float:
        """For each class of an episode. Uneven shares lose whatever a class has no room for."""
        room = self.query_room[list(self.query_folds)]
        if self.dirichlet is None:
            return float(np.minimum(room, self.query).mean())
        from scipy import stats  # which takes half a second to import

        rooms, classes = np.unique(room, return_counts=True)
        lowest, highest = self.way_range or (self.way, self.way)
        ways, means = range(lowest, highest + 1), []
        for way in ways:
            wanted = np.arange(way * self.query + 1)
            chances = stats.betabinom.pmf(wanted, wanted[-1], self.dirichlet, self.dirichlet * (way - 1))
            means.append(np.average(np.minimum(rooms[:, None], wanted) @ chances, weights=classes))
        return float(np.average(means, weights=np.divide(ways, sum(ways))))

    @property
    def class_count(self) -> int:
        return int(self.targets.max()) + 1

    @property
    def uses_every_class(self) -> bool:
        return self.way == self.class_count and self.way_range is None

    @property
    def has_unlike_episodes(self) -> bool:
        """Whether some are harder by their very shape, so that it matters which of them happen to be there."""
        return bool(self.way_range or self.shot_range)

    @property
    def independent(self) -> float:
        """How many independent things a score rests on: groups where there are any, else images."""
        return len(self.targets) if self.group_ids is None else int(self.group_ids.max()) + 1

    @property
    def interval(self) -> str:
        """What an interval ranges over."""
        return interval_over(self.class_count, self.way)

    @property
    def tasks(self) -> int:
        return math.ceil(self.episodes / self.draws)

    @property
    def floor_shots(self) -> Array:
        """The images of each class that h* is fitted on, on average over the folds."""
        sizes = np.bincount(self.targets)
        if self.protocol == "paper":
            return sizes
        held_out = np.bincount(self.targets[np.isin(self.folds, self.query_folds)], minlength=len(sizes))
        return np.asarray(sizes - held_out / len(self.query_folds))


def interval_over(classes: int, way: int) -> str:
    """Leaving a class out says something only with classes to spare."""
    return "classes" if classes >= 2 * way else "images"


def make_plan(
    data: Dataset, sampling: EpisodeOptions, *, from_class_split: bool = False, with_floor: bool = True
) -> Plan:
    """Defaults bend to the data. What the user asked for is met, or refused with what would fit."""
    way_range, shot_range = as_range(sampling.way), as_range(sampling.shot)
    require(
        not (with_floor and (way_range or shot_range)),
        f"Only {command('evaluate')} takes a range of ways or shots. "
        f"Give whole numbers as {option('way')} and {option('shot')}.",
    )
    way = _way(way_range[1] if way_range else sampling.way, len(data.classes), from_class_split)
    require(
        not sampling.distractors or way < len(data.classes),
        f"{option('distractors')} needs classes outside the task. Set {option('way')} below the number of classes.",
    )
    folds = cross_fit_folds(data.targets, data.group_ids, sampling.seed)
    available = most_shots(data.targets, folds)
    shots = sampling.shots or tuple(sorted({max(1, min(shot, int(available.min()))) for shot in _DEFAULT_SHOTS}))
    _check_shots(data, available, max(shots), fold_count=int(folds.max()) + 1)

    query_folds = tuple(int(fold) for fold in np.unique(folds))
    episodes = sampling.episodes or int(np.clip(1000 // way * 10, 10, 2000))
    # With one set of classes, there is one task for each fold. Otherwise keep enough tasks to average over.
    draws = math.ceil(episodes / len(query_folds)) if way == len(data.classes) else min(sampling.reuse, episodes // 20)
    if way_range:  # every episode draws its own
        draws = 1
    # Without h* or groups, nothing but the episode's own shots need be kept from its queries.
    needs_whole_classes = fold_sizes(data.targets, folds).min() < (sampling.query or 0)
    queries_from_folds = with_floor or data.group_ids is not None or not needs_whole_classes
    return Plan(
        targets=data.targets,
        group_ids=data.group_ids,
        folds=folds,
        query_folds=query_folds,
        way=way,
        shots=shots,
        query=min(sampling.query or (15 if way <= 200 else 5), len(data)),
        episodes=episodes,
        draws=max(1, draws),
        seed=sampling.seed,
        protocol=sampling.protocol,
        dirichlet=sampling.dirichlet,
        distractors=sampling.distractors,
        queries_from_folds=queries_from_folds,
        way_range=way_range,
        shot_range=shot_range,
    )


def _way(asked: int | str | None, classes: int, from_class_split: bool) -> int:
    require(classes >= 2, "There is only one class, and a task needs two. Put each class in a folder of its own.")
    if asked is None:
        asked = min(5, classes) if from_class_split else "all"
    way = classes if asked == "all" else int(asked)
    require(
        way <= classes,
        f"{option('way', way)} is above the {classes} classes here. Use {option('way', classes)} or less.",
    )
    require(
        way <= MAX_WAY, f"A task of all {classes:,} classes is over the limit. Use {option('way', MAX_WAY)} or less."
    )
    return way


def _check_shots(data: Dataset, available: Array, shot: int, fold_count: int) -> None:
    short = np.flatnonzero(available < shot)
    if not len(short):
        return
    sizes = np.bincount(data.targets)
    named = first_few(f"{data.classes[index]} ({sizes[index]})" for index in short)
    ways_out = (
        [f"Use {option('shot', available.min())} or less"]
        if available.min()
        else ["Add images in other groups" if data.group_ids is not None else "Add images"]
    )
    enough = max(math.ceil(shot * fold_count / max(1, fold_count - 1)), int(sizes[short].max()) + 1)
    if (sizes >= enough).sum() >= 2:
        ways_out.append(f"leave them out with {option('min_images', enough)}")
    raise InputError(
        f"{count(len(short), 'class')} {'has' if len(short) == 1 else 'have'} too few images for {option('shot', shot)}"
        f"{' outside the largest fold of groups' if data.group_ids is not None else ''}: "
        f"{named}.\n{', or '.join(ways_out)}."
    )
