"""A listing in the sampler's place, and what an interval over its episodes can honestly range over."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shotgap.data.dataset import Array, rows_by
from shotgap.metrics.folds import cross_fit_folds
from shotgap.research.episodes.listing import EpisodeRows, Listing
from shotgap.research.episodes.plan import Plan, interval_over
from shotgap.research.episodes.sampler import NO_CLASS, Episodes, Sampler
from shotgap.research.episodes.shuffle import NO_ROW

_SPARES = 8  # the random stream, after the sampler's
_LEAST_SPARES = 4  # a deletion takes a tenth of the images, so it hardly ever takes a shot and all of these


@dataclass(frozen=True, eq=False, kw_only=True)
class ListedPlan(Plan):
    listing: Listing
    query_counts: Array  # of every class of every episode

    @property
    def most_queries(self) -> int:
        return int(self.query_counts.max())

    @property
    def mean_queries(self) -> float:
        return float(self.query_counts.mean())

    @property
    def has_unlike_episodes(self) -> bool:
        return self.listing.drawn is None or super().has_unlike_episodes

    @property
    def interval(self) -> str:
        """Shots that never change say nothing of how other shots would do."""
        if self.listing.drawn is not None:
            return super().interval
        supports = [episode.support for episode in self.listing.episodes]
        shots, times = np.unique(np.concatenate(supports), return_counts=True)
        episodes_of_class = np.bincount(np.concatenate(self.listing.classes))
        each_can_be_left_out = episodes_of_class.max() < self.episodes
        if each_can_be_left_out and interval_over(int(np.count_nonzero(episodes_of_class)), self.way) == "classes":
            return "classes"
        return "queries" if (times == episodes_of_class[self.targets[shots]]).all() else "images"

    @property
    def independent(self) -> float:
        """As many equal, independent queries as would give as sure a mean. A query counts once, and so does a group."""
        if self.listing.drawn is not None:
            return super().independent
        weights: Array = np.zeros(len(self.targets))
        for episode in self.listing.episodes:
            _, own, sizes = np.unique(self.targets[episode.query], return_inverse=True, return_counts=True)
            weights[episode.query] += 1 / (sizes[own] * len(sizes))
        if self.group_ids is not None:
            weights = np.bincount(self.group_ids, weights)
        return float(weights.sum() ** 2 / (weights**2).sum())


def listed_plan(listing: Listing, seed: int, protocol: str) -> ListedPlan:
    data, drawn = listing.data, listing.drawn

    def counts(role: str) -> Array:
        """Of every class of every episode."""
        targets = (data.targets[getattr(episode, role)] for episode in listing.episodes)
        sizes = (np.bincount(own, minlength=len(data.classes)) for own in targets)
        return np.concatenate([own[classes] for own, classes in zip(sizes, listing.classes, strict=True)])

    shot_counts, query_counts = counts("support"), counts("query")
    shots = int(shot_counts.min()), int(shot_counts.max())
    ways = drawn.way if drawn else (min(map(len, listing.classes)), max(map(len, listing.classes)))
    seed = drawn.seed if drawn else seed
    folds = cross_fit_folds(data.targets, data.group_ids, seed)
    return ListedPlan(
        targets=data.targets,
        group_ids=data.group_ids,
        folds=folds,
        query_folds=tuple(np.unique(folds).tolist()),
        way=ways[1],
        shots=listing.shots or shots[1:],
        query=int(query_counts.max()),
        episodes=len(listing.episodes),
        draws=drawn.episodes_per_task if drawn else 1,
        seed=seed,
        protocol=protocol,
        dirichlet=drawn.dirichlet if drawn else None,
        distractors=drawn.distractors if drawn else _share_of_distractors(listing.episodes),
        queries_from_folds=False,
        way_range=ways if ways[0] < ways[1] else None,
        shot_range=shots if shots[0] < shots[1] and not listing.shots else None,
        listing=listing,
        query_counts=query_counts,
    )


def _share_of_distractors(episodes: Sequence[EpisodeRows]) -> float:
    distractors = sum(len(episode.unlabelled) for episode in episodes)
    return distractors / (distractors + sum(len(episode.query) for episode in episodes))


class Replay(Sampler):
    """Gives the listed episodes in the blocks that they would be drawn in, so that the arithmetic is the same too."""

    def __init__(self, plan: ListedPlan) -> None:
        self.plan, listing = plan, plan.listing
        self.classes = _padded(listing.classes[:: plan.draws], plan.way, NO_CLASS)
        weights = listing.drawn.class_weights if listing.drawn else {}
        self.class_weights = np.array([weights.get(name, 1.0) for name in listing.data.classes])
        needs_spares = listing.drawn is None and plan.interval == "images"
        episodes = list(self._with_spares(listing)) if needs_spares else listing.episodes
        self._blocks = [
            self._block(numbers, classes, [episodes[number] for number in numbers])
            for numbers, classes in self._numbers_and_classes()
        ]

    def blocks(self, shots: int) -> Iterator[Episodes]:
        return iter(self._blocks)

    def _block(self, numbers: Array, classes: Array, episodes: Sequence[EpisodeRows]) -> Episodes:
        shots = self._by_class([episode.support for episode in episodes], classes)
        unlabelled = [episode.unlabelled for episode in episodes]
        return Episodes(
            numbers,
            tasks=numbers // self.plan.draws,
            support=self._by_class([np.concatenate([episode.support, episode.spare]) for episode in episodes], classes),
            queries=self._by_class([episode.query for episode in episodes], classes),
            distractors=_padded(unlabelled, max(map(len, unlabelled)), NO_ROW),
            shot_counts=(shots != NO_ROW).sum(axis=2),
        )

    def _by_class(self, rows_of_episodes: Sequence[Array], classes: Array) -> Array:
        """(episodes, way, rows), each class's in the order that they were listed in."""
        rows = np.concatenate(rows_of_episodes)
        offsets = np.arange(len(classes)) * self.plan.class_count  # so that a class of an episode is one number
        keys = (offsets[:, None] + classes).ravel()
        own_keys = offsets.repeat([len(own) for own in rows_of_episodes]) + self.plan.targets[rows]
        order = keys.argsort()
        slots = order[np.searchsorted(keys, own_keys, sorter=order)]
        sizes = np.bincount(slots, minlength=len(keys))
        laid_out = np.full((len(keys), max(1, sizes.max())), NO_ROW)
        laid_out[np.arange(laid_out.shape[1]) < sizes[:, None]] = rows[slots.argsort(kind="stable")]
        return laid_out.reshape(*classes.shape, -1)

    def _with_spares(self, listing: Listing) -> Iterator[EpisodeRows]:
        """Drawn from the shots of other episodes, so that an image that is only ever a query stays one."""
        plan, rng = self.plan, self._rng(_SPARES, 0)
        shots = np.unique(np.concatenate([episode.support for episode in listing.episodes]))
        shots_of_class = [shots[places] for places in rows_by(plan.targets[shots])]
        groups = np.arange(len(plan.targets)) if plan.group_ids is None else plan.group_ids
        wanted = _LEAST_SPARES + max(plan.shots) // 4
        for episode, classes in zip(listing.episodes, listing.classes, strict=True):
            is_asked = np.zeros(len(groups), dtype=bool)
            is_asked[groups[np.concatenate([episode.query, episode.unlabelled])]] = True
            is_free = ~is_asked[groups]
            is_free[episode.support] = False
            candidates = (shots_of_class[target] for target in classes)
            spares = [rng.permutation(rows[is_free[rows]])[:wanted] for rows in candidates]
            yield replace(episode, spare=np.concatenate(spares))


def _padded(lists: Sequence[Sequence[int] | Array], width: int, padding: int) -> Array:
    padded = np.full((len(lists), width), padding)
    for row, values in zip(padded, lists, strict=True):
        row[: len(values)] = values
    return padded
