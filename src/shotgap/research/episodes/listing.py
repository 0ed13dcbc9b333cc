"""Episodes as plain lists of rows: from a file's names, with every check on them; and from a sampler, to be saved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shotgap._utils.messages import InputError, count, first_few, note, option, require, warn
from shotgap.data.dataset import Array, Dataset
from shotgap.research.episodes.file import ROLES, Drawn, EpisodeFile
from shotgap.research.episodes.names import find_rows, short_names
from shotgap.research.episodes.sampler import Sampler
from shotgap.research.episodes.shuffle import NO_ROW

_ROLE_NAMES = {"support": "a shot", "query": "a query", "unlabelled": "unlabelled", "spare": "a spare"}


@dataclass(frozen=True)
class EpisodeRows:
    support: Array
    query: Array
    unlabelled: Array
    spare: Array

    @property
    def rows(self) -> Array:
        return np.concatenate([getattr(self, role) for role in ROLES])


@dataclass(frozen=True, eq=False)
class Listing:
    """A file's episodes, as rows of `data`."""

    data: Dataset
    episodes: list[EpisodeRows]
    shots: tuple[int, ...]  # empty, to use all the support
    drawn: Drawn | None  # only while the episodes are still those that were drawn
    origin: str

    @cached_property
    def named_rows(self) -> Array:
        return np.unique(np.concatenate([episode.rows for episode in self.episodes]))

    @cached_property
    def classes(self) -> list[list[int]]:
        """Of each episode, in the order of its support."""
        return [list(dict.fromkeys(self.data.targets[episode.support].tolist())) for episode in self.episodes]

    def within(self, kept: Dataset, cause: str, way_out: str) -> "Listing":
        """The same episodes, as rows of a selection from the data. It must hold every image that they name."""
        row_of = {path: row for row, path in enumerate(kept.paths.tolist())}
        paths = self.data.paths[self.named_rows].tolist()
        lost = [path for path in paths if path not in row_of]
        require(not lost, f"{self.origin} names {count(len(lost), 'image')} {cause}: {first_few(lost, 3)}. {way_out}.")
        moved = np.full(len(self.data), NO_ROW)
        moved[self.named_rows] = [row_of[path] for path in paths]
        episodes = [EpisodeRows(*(moved[getattr(episode, role)] for role in ROLES)) for episode in self.episodes]
        return replace(self, data=kept, episodes=episodes)

    def warn_of_shared_groups(self) -> None:
        if (groups := self.data.group_ids) is None:
            return
        leaks = [one.query[np.isin(groups[one.query], groups[one.support])] for one in self.episodes]
        if leaking := [rows[0] for rows in leaks if len(rows)]:
            warn(
                f"In {count(len(leaking), 'episode')} a query is in one group with a shot, or is a copy of it, "
                f"so the scores are too good: {first_few(dict.fromkeys(self.data.paths[leaking]), 3)}."
            )


def listing_of(file: EpisodeFile, data: Dataset, shots: Sequence[int]) -> Listing:
    """`shots` overrule the file's own."""
    names = dict.fromkeys(name for episode in file.episodes for role in ROLES for name in getattr(episode, role))
    row_of = find_rows(list(names), data, file.origin)
    episodes = [
        EpisodeRows(*(np.array([row_of[name] for name in getattr(episode, role)], dtype=np.int64) for role in ROLES))
        for episode in file.episodes
    ]
    listing = Listing(data, episodes, tuple(sorted(set(shots or file.shots or ()))), file.drawn, file.origin)
    if file.drawn is not None and not _is_as_drawn(listing, file.drawn):
        note(f"The episodes or classes of {file.origin} have changed since it was saved. It is read as a plain list.")
        listing = replace(listing, drawn=None)
    for number, episode in enumerate(episodes):
        if fault := _fault_of(episode, data, max(listing.shots, default=1)):
            raise InputError(f"In episode {number} of {file.origin} (the first is 0), {fault}.")
    require(any(len(episode.query) for episode in episodes), f"{file.origin} has no query. Name some in `query`.")
    return listing


def _is_as_drawn(listing: Listing, drawn: Drawn) -> bool:
    tasks, names = listing.classes, listing.data.classes
    return (
        len(tasks) == drawn.episodes
        and set(listing.data.labels[listing.named_rows].tolist()) <= drawn.class_weights.keys() <= set(names)
        and all(drawn.way[0] <= len(classes) <= drawn.way[1] for classes in tasks)
        and all(classes == tasks[number - number % drawn.episodes_per_task] for number, classes in enumerate(tasks))
    )


def _fault_of(episode: EpisodeRows, data: Dataset, shot: int) -> str | None:
    rows, times = np.unique(episode.rows, return_counts=True)
    if len(repeated := rows[times > 1]):
        roles = [_ROLE_NAMES[role] for role in ROLES if repeated[0] in getattr(episode, role)]
        use = f"both {roles[0]} and {roles[1]}" if len(roles) > 1 else f"{roles[0]} twice"
        return f"{short_names(data)[repeated[0]]} is {use}. Name an image once in an episode"
    shots = np.bincount(data.targets[episode.support], minlength=len(data.classes))
    if np.count_nonzero(shots) < 2:
        return "the support has fewer than two classes. Give it shots of two or more"
    asked = np.concatenate([episode.query, episode.spare])
    if len(strays := asked[shots[data.targets[asked]] == 0]):
        return (
            f"{short_names(data)[strays[0]]} is of the class {data.labels[strays[0]]}, which has no shot. "
            "Add one to `support`, or move the image to `unlabelled`"
        )
    if len(short := np.flatnonzero((shots > 0) & (shots < shot))):
        fewest = short[shots[short].argmin()]
        return (
            f"the class {data.classes[fewest]} has {count(int(shots[fewest]), 'shot')}, and {shot} are asked for. "
            f"Use {option('shot', shots[fewest])} or less"
        )
    return None


def drawn_episodes(sampler: Sampler, deletions: Sequence[Array]) -> Iterator[EpisodeRows]:
    """In order, each with as many spares as it takes to replace its shots under any one of the deletions."""
    plan = sampler.plan
    most_deleted = max((int(np.bincount(plan.targets, deleted).max()) for deleted in deletions), default=0)
    waiting: dict[int, EpisodeRows] = {}
    due = 0
    for block in sampler.blocks(max(plan.shots) + most_deleted):
        places, shots = np.arange(block.support.shape[2]), block.shot_counts[..., None]
        is_needed = places < shots
        for deleted in deletions:
            is_kept = ~deleted[block.support]
            is_needed |= is_kept.cumsum(axis=2) - is_kept < shots
        spares = np.where(is_needed & (places >= shots), block.support, NO_ROW)
        for number, *roles in zip(
            block.numbers, block.without_spares().support, block.queries, block.distractors, spares, strict=True
        ):
            waiting[number] = EpisodeRows(*(rows[rows != NO_ROW] for rows in roles))
        while due in waiting:
            yield waiting.pop(due)
            due += 1
