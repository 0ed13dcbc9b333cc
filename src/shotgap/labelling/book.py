"""The labels and the classes, and every change to them. A change is on disk before it counts."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from shotgap._utils.messages import count, require
from shotgap.data.class_names import NO_CLASS, without_decimals
from shotgap.data.dataset import UNLABELLED, text_array
from shotgap.data.label_files.entries import entry
from shotgap.labelling.photos import Photos
from shotgap.labelling.table import LabelTable, Row

SKIPPED = "(skipped)"
NOT_CLASSES = (UNLABELLED, NO_CLASS, SKIPPED)

_LONGEST_NAME = 200
_RECENT_STEPS = 5  # whoever labels on for longer after a loss has meant it


@dataclass(frozen=True)
class Change:
    photo: int
    label: str  # a class, NO_CLASS or SKIPPED
    seen: str  # what the user saw it labelled as


@dataclass(frozen=True)
class _Step:
    """What it takes to undo a change."""

    description: str
    rows: Mapping[str, Row | None]
    added: frozenset[str]
    lost: int = 0  # answers that another program took out of the table


class LabelBook:
    def __init__(self, photos: Photos, table: LabelTable) -> None:
        self._photos, self._table = photos, table
        self._photo_of = {key: photo for photo, key in enumerate(photos.keys)}
        self._brought: list[str] = photos.data.labels.tolist()
        self._added: frozenset[str] = frozenset()  # classes that stay though they have no photo
        self._steps: list[_Step] = []
        self.version = 0  # counts the changes
        self.labels = self._labels()

    @property
    def classes(self) -> dict[str, int]:
        """With their sizes, by name."""
        sizes = Counter(self.labels)
        return {name: sizes[name] for name in sorted({*sizes, *self._added} - set(NOT_CLASSES), key=str.casefold)}

    @property
    def last_step(self) -> str | None:
        return self._steps[-1].description if self._steps else None

    @property
    def lost(self) -> int:
        return sum(step.lost for step in self._steps[-_RECENT_STEPS:])

    def refresh(self) -> None:
        """Take in what another program has written. It can be undone, since a spreadsheet may save an old copy."""
        before = self._table.rows
        if self._table.refresh() and (after := self._table.rows) != before:
            rows = {key: before.get(key) for key in {**before, **after} if before.get(key) != after.get(key)}
            lost = len(before.keys() - after.keys())
            self._steps.append(_Step(f"another program's changes to {self._table.path}", rows, self._added, lost))
            self._changed()

    def assign(self, changes: Sequence[Change]) -> None:
        """A photo whose label is no longer the one that the user saw keeps it: another tab has been there."""
        self.refresh()
        known = {*self.classes, NO_CLASS, SKIPPED}
        for change in changes:
            require(0 <= change.photo < len(self.labels), f"There is no photo {change.photo}.")
            require(change.label in known, f"There is no class {change.label}. Was it renamed in another tab?")
            require(
                change.label != SKIPPED or not self._brought[change.photo],
                "A photo that came with a label cannot be skipped. To leave it out, choose none of these.",
            )
        news = {one.photo: one.label for one in changes if one.seen == self.labels[one.photo] != one.label}
        if news:
            self._record(f"labelling {count(len(news), 'photo')}", self._rows_for(news), frozenset(self.classes))

    def add_class(self, typed: str) -> str:
        self.refresh()
        name = _class_name(typed)
        if name not in self.classes:
            self._record(f"adding {name}", {}, self._added | {name})
        return name

    def rename(self, old: str, typed: str) -> str:
        """To the name of another class, it is a merge."""
        self.refresh()
        new = _class_name(typed)
        require(old in self.classes, f"There is no class {old}. Was it renamed in another tab?")
        if new != old:
            every_row = {**self._photos.test_rows, **self._table.rows}
            rows = {key: replace(row, label=new) for key, row in every_row.items() if row.label == old}
            members = {photo: new for photo, label in enumerate(self.labels) if label == old}
            description = f"merging {old} into {new}" if new in self.classes else f"renaming {old} to {new}"
            self._record(description, {**rows, **self._rows_for(members)}, self._added - {old} | {new})
        return new

    def undo(self) -> list[int]:
        """Returns the photos that it changes."""
        self.refresh()
        require(self._steps, "There is nothing to undo.")
        self._apply(self._steps[-1].rows, self._steps[-1].added)
        return [self._photo_of[key] for key in self._steps.pop().rows if key in self._photo_of]

    def _rows_for(self, labels: Mapping[int, str]) -> dict[str, Row]:
        rows = {}
        for photo, label in labels.items():
            key, spelling = self._photos.keys[photo], self._table.spelling_of(self._photos.files[photo])
            earlier = self._table.rows.get(key, Row(spelling, UNLABELLED))
            rows[key] = Row(spelling, UNLABELLED if label == SKIPPED else label, earlier.was or self._brought[photo])
        return rows

    def _record(self, description: str, rows: Mapping[str, Row], added: frozenset[str]) -> None:
        step = _Step(description, {key: self._table.rows.get(key) for key in rows}, self._added)
        self._apply(rows, added)
        self._steps.append(step)

    def _apply(self, rows: Mapping[str, Row | None], added: frozenset[str]) -> None:
        if rows:
            self._table.write({key: row for key, row in {**self._table.rows, **rows}.items() if row is not None})
        self._added = added
        self._changed()

    def _changed(self) -> None:
        self.labels, self.version = self._labels(), self.version + 1

    def _labels(self) -> list[str]:
        labels = list(self._brought)
        for key, row in self._table.rows.items():
            if (photo := self._photo_of.get(key)) is not None:
                labels[photo] = row.label or labels[photo] or SKIPPED
        return labels


def _class_name(typed: str) -> str:
    """As it will be read back from the table."""
    name = without_decimals(entry("", text_array([typed])).label)
    require(name, "Type a name for the class.")
    is_mark = name in NOT_CLASSES or name.startswith('{"choices"')  # which is read as Label Studio's
    require(not is_mark, f"{name} cannot be a class, since it means something else in a table. Choose another name.")
    require(not re.search(r"[\x00-\x1f\x85\u2028\u2029]", name), "A class name cannot hold a tab or a line break.")
    require(len(name) <= _LONGEST_NAME, f"A class name can have {_LONGEST_NAME} characters at most.")
    return name
