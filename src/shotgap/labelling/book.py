"""The labels and the classes, and every change to them. A change is on disk before it counts.

Each change answers with a sentence that says what it really did.
"""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from shotgap._utils.messages import count, require
from shotgap.data.class_names import without_decimals
from shotgap.data.dataset import UNLABELLED, text_array
from shotgap.data.label_files.entries import entry
from shotgap.data.label_sets import JOINER, NO_CLASS, joined, labels_in, says_not_yet
from shotgap.labelling.photos import Photos
from shotgap.labelling.table import LabelTable, Row

SKIPPED = "(skipped)"
NOT_CLASSES = (UNLABELLED, NO_CLASS, SKIPPED)

_LONGEST_NAME = 200
_RECENT_STEPS = 5  # whoever labels on for longer after a loss has meant it

Rows = Mapping[str, Row | None]  # by key. None is a row that is not in the table.


@dataclass(frozen=True)
class Change:
    photo: int
    label: str  # a class or a label set, NO_CLASS or SKIPPED
    seen: str  # what the user saw it labelled as. To give that again is to vouch for it.


@dataclass(frozen=True)
class _Step:
    tab: str | None  # None for another program's, which any tab may undo
    description: str
    before: Rows = field(default_factory=dict)
    after: Rows = field(default_factory=dict)
    slots: Mapping[int, tuple[str | None, str | None]] = field(default_factory=dict)  # before and after
    settled: frozenset[Hashable] = frozenset()


class LabelBook:
    def __init__(self, photos: Photos, table: LabelTable, classes: Sequence[str] = ()) -> None:
        self._photos, self._table = photos, table
        self._photo_of = {key: photo for photo, key in enumerate(photos.keys)}
        self._brought: list[str] = photos.data.labels.tolist()
        # A class's place is its key. One that is merged away leaves a gap, so that no other key moves.
        self._slots: list[str | None] = list(dict.fromkeys(map(self._class_name, classes)))
        self._steps: list[_Step] = []
        self.version = 0  # counts the changes
        self._changed()

    @property
    def classes(self) -> dict[str, int]:
        """With their sizes, in the order of their keys."""
        return {name: self.sizes[name] for name in self._slots if name is not None}

    @property
    def settled(self) -> frozenset[Hashable]:
        """The doubts that the user has dismissed: causes, and each (photo, label) that they vouched for."""
        return frozenset().union(*(step.settled for step in self._steps))

    @property
    def lost(self) -> int:
        """The answers that another program lately took out of the table."""
        outside = (step for step in self._steps[-_RECENT_STEPS:] if step.tab is None)
        return sum(row is None for step in outside for row in step.after.values())

    def key_of(self, name: str) -> int:
        return self._slots.index(name) + 1

    def names_in(self, label: str) -> list[str]:
        return labels_in(label) if self._photos.data.is_multi_label and label not in NOT_CLASSES else [label]

    def last_step(self, tab: str) -> str | None:
        return next((step.description for step in reversed(self._steps) if step.tab in (tab, None)), None)

    def refresh(self) -> None:
        """Take in what another program has written. It can be undone, since a spreadsheet may save an old copy."""
        old = self._table.rows
        if self._table.refresh() and (new := self._table.rows) != old:
            keys = [key for key in {**old, **new} if old.get(key) != new.get(key)]
            before, after = ({key: rows.get(key) for key in keys} for rows in (old, new))
            self._steps.append(_Step(None, f"another program's changes to {self._table.path}", before, after))
            self._changed()

    def assign(self, changes: Sequence[Change], tab: str) -> str:
        """A photo whose label is no longer the one that the user saw keeps it: another tab has been there."""
        changes = [replace(one, label=self._checked(one)) for one in changes]
        current = [one for one in changes if one.seen == self.labels[one.photo]]
        given = {one.photo: one.label for one in current if one.label != one.seen}
        kept = frozenset((one.photo, one.label) for one in current if one.label == one.seen)
        if given or kept:
            doing = f"labelling {count(len(given), 'photo')}" if given else f"keeping {count(len(kept), 'label')}"
            self._record(_Step(tab, doing, after=self._rows_for(given), settled=kept))
        elsewhere = sum(one.label != self.labels[one.photo] for one in changes)
        return _outcome(
            [one for one in current if one.photo in given], len(changes) - len(given) - elsewhere, elsewhere
        )

    def add_class(self, typed: str, tab: str) -> tuple[str, str]:
        """Its name, and the sentence."""
        if (name := self._class_name(typed)) in self._slots:
            return name, f"{name} is a class already."
        self._record(_Step(tab, f"adding {name}", slots={self._free_slot(): (None, name)}))
        return name, f"Added the class {name}."

    def rename(self, old: str, typed: str, tab: str) -> tuple[str, str]:
        """The new name, and the sentence. To the name of another class, it is a merge."""
        new = self._class_name(typed)
        require(old in self._slots, f"There is no class {old}. Was it renamed in another tab?")
        if new == old:
            return new, f"{old} has that name already."

        def renamed(label: str) -> str:
            names = [new if name == old else name for name in self.names_in(label)]
            return joined(names) if len(names) > 1 else names[0]

        every_row, is_merge = {**self._photos.test_rows, **self._table.rows}, new in self._slots
        rows = {key: replace(row, label=renamed(row.label)) for key, row in every_row.items() if self._has(row, old)}
        members = {photo: renamed(self.labels[photo]) for photo in self.members(old)}
        doing = f"merging {old} into {new}" if is_merge else f"renaming {old} to {new}"
        slots = {self._slots.index(old): (old, None if is_merge else new)}
        self._record(_Step(tab, doing, after={**rows, **self._rows_for(members)}, slots=slots))
        return new, f"Merged {old} into {new}." if is_merge else f"Renamed {old} to {new}."

    def dismiss(self, cause: str, tab: str) -> str:
        self._record(_Step(tab, "dismissing a cause", settled=frozenset([cause])))
        return "Dismissed that cause."

    def undo(self, tab: str) -> tuple[list[int], str]:
        """The photos that it changes, and the sentence. What another tab has changed since stays as it is."""
        own = [place for place, step in enumerate(self._steps) if step.tab in (tab, None)]
        require(own, "This tab has nothing to undo.")
        step, now = self._steps[own[-1]], self._table.rows
        rows = {key: row for key, row in step.before.items() if _same(now.get(key), step.after[key])}
        slots = {
            place: None if before in self._slots else before
            for place, (before, after) in step.slots.items()
            if self._slots[place] == after
        }
        self._apply(rows, slots)
        del self._steps[own[-1]]
        since = len(step.before) - len(rows)
        stays = any(after in self._slots for _, after in step.slots.values() if after)
        but = f", but for {count(since, 'photo')} that changed since" if since else ""
        but += ". The class stays, as it has photos" if stays else ""
        return [self._photo_of[key] for key in rows if key in self._photo_of], f"Undid {step.description}{but}."

    def members(self, name: str) -> list[int]:
        holds = {label for label in set(self.labels) if name in self.names_in(label)}
        return [photo for photo, label in enumerate(self.labels) if label in holds]

    def _has(self, row: Row, name: str) -> bool:
        return name in self.names_in(row.label)

    def _checked(self, change: Change) -> str:
        """Its label, as the table spells it."""
        require(0 <= change.photo < len(self.labels), f"There is no photo {change.photo}.")
        require(
            change.label != SKIPPED or not self._brought[change.photo],
            "A photo that came with a label cannot be skipped. To leave it out, choose none of these.",
        )
        if change.label in (NO_CLASS, SKIPPED):
            return change.label
        for name in self.names_in(change.label):
            require(name in self._slots, f"There is no class {name}. Was it renamed in another tab?")
        return joined([change.label]) if self._photos.data.is_multi_label else change.label

    def _rows_for(self, labels: Mapping[int, str]) -> dict[str, Row]:
        rows = {}
        for photo, label in labels.items():
            key, spelling = self._photos.keys[photo], self._table.spelling_of(self._photos.files[photo])
            earlier = self._table.rows.get(key, Row(spelling, UNLABELLED))
            rows[key] = Row(spelling, UNLABELLED if label == SKIPPED else label, earlier.was or self._brought[photo])
        return rows

    def _record(self, step: _Step) -> None:
        before = {key: self._table.rows.get(key) for key in step.after}
        self._apply(step.after, {place: after for place, (_, after) in step.slots.items()})
        self._steps.append(replace(step, before=before))

    def _apply(self, rows: Rows, slots: Mapping[int, str | None]) -> None:
        if rows:
            self._table.write({key: row for key, row in {**self._table.rows, **rows}.items() if row is not None})
        for place, name in slots.items():
            self._slots[place] = name
        self._changed()

    def _changed(self) -> None:
        labels = list(self._brought)
        for key, row in self._table.rows.items():
            if (photo := self._photo_of.get(key)) is not None:
                labels[photo] = row.label or labels[photo] or SKIPPED
        self.labels, self.sizes, self.version = labels, Counter[str](), self.version + 1
        for label, size in Counter(labels).items():
            self.sizes.update(dict.fromkeys(self.names_in(label), size))
        for name in sorted(self.sizes.keys() - {*self._slots, *NOT_CLASSES}, key=str.casefold):
            self._slots[self._free_slot()] = name

    def _free_slot(self) -> int:
        if None not in self._slots:
            self._slots.append(None)
        return self._slots.index(None)

    def _class_name(self, typed: str) -> str:
        """As it will be read back from the table."""
        name = without_decimals(entry("", text_array([typed])).label)
        require(name, "Type a name for the class.")
        is_mark = name in NOT_CLASSES or says_not_yet(name) or name.startswith('{"choices"')  # as Label Studio's
        require(
            not is_mark, f"{name} cannot be a class, since it means something else in a table. Choose another name."
        )
        require(not re.search(r"[\x00-\x1f\x85\u2028\u2029]", name), "A class name cannot hold a tab or a line break.")
        require(len(name) <= _LONGEST_NAME, f"A class name can have {_LONGEST_NAME} characters at most.")
        is_list = self._photos.data.is_multi_label and JOINER in name
        require(not is_list, "A semicolon parts the labels of a photo, so no class name can hold one.")
        return name


def _same(one: Row | None, other: Row | None) -> bool:
    return (one and one.label) == (other and other.label)


def _outcome(given: Sequence[Change], kept: int, elsewhere: int) -> str:
    labels = [one.label for one in given if one.label != SKIPPED]
    verb = "Relabelled" if any(one.seen not in (UNLABELLED, SKIPPED) for one in given) else "Labelled"
    named = f": {labels[0]}" if len(set(labels)) == 1 else ""
    sentences = {
        f"{verb} {count(len(labels), 'photo')}{named}.": labels,
        f"Skipped {count(len(given) - len(labels), 'photo')}.": len(given) > len(labels),
        f"Kept the label of {count(kept, 'photo')}.": kept,
        f"{count(elsewhere, 'photo')} had been labelled elsewhere, and kept that label.": elsewhere,
    }
    return " ".join(sentence for sentence, is_so in sentences.items() if is_so)
