"""What may be scored. The rules on which part to use, and on what an encoder or a model has already seen.

An image that was learned from inflates any score. So, less, does one that helped to choose a checkpoint.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from shotgap._utils.messages import count, first_few, note, option, require, warn
from shotgap._utils.options.selection import SelectionOptions
from shotgap.data.dataset import Array, Dataset
from shotgap.data.near_duplicates.signatures import is_near_duplicate, no_signatures
from shotgap.data.omniglot import is_any_turn_among
from shotgap.data.splits import PARTS, part_named


def _no_digests() -> Array:
    return np.zeros(0, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class History:
    """What an encoder or a model has seen. Images are known by the digests of their content."""

    learned: Array = field(default_factory=_no_digests)
    chosen_on: Array = field(default_factory=_no_digests)  # the images that chose a checkpoint, in any run
    held_out: dict[str, Array] = field(default_factory=dict)  # by part, where the last run held out images
    class_split: dict[str, list[str]] | None = None  # where it held out classes
    signatures: Array = field(default_factory=no_signatures)  # of the learned images, which show their near-duplicates

    @classmethod
    def of_features(cls, data: Dataset) -> Self:
        """The history of the encoder that made a feature file, as far as the file records it."""
        held_out = data.encoder.get("held_out", {})
        return cls(
            learned=data.digests[data.learned],
            chosen_on=np.array(data.encoder.get("chosen_on", []), dtype=np.int64),
            held_out={part: np.array(digests, dtype=np.int64) for part, digests in held_out.items()},
            class_split=data.encoder.get("class_split"),
        )

    def for_feature_file(self) -> dict[str, Any]:
        held_out = {part: digests.tolist() for part, digests in self.held_out.items()}
        return {"class_split": self.class_split, "held_out": held_out, "chosen_on": self.chosen_on.tolist()}

    def after_run(self, data: Dataset, *, by_class: bool) -> "History":
        """With a run added that learned from the data's train part, and chose on its val part."""
        digests = {part: data.digests[data.splits == part] for part in PARTS}
        chosen_on = np.union1d(self.chosen_on, data.digests[self.chose_on(data) | (data.splits == "val")])
        history = History(np.union1d(self.learned, digests["train"]), chosen_on)
        if by_class:
            classes = {part: np.unique(data.labels[data.splits == part]).tolist() for part in PARTS}
            return replace(history, class_split=classes)
        return replace(history, held_out={part: digests[part] for part in ("val", "test")})

    def learned_from(self, data: Dataset) -> Array:
        """The very images, and their near-duplicates."""
        rows = self._learned_as_they_are(data)
        if len(self.signatures):
            others = np.flatnonzero(~rows)
            rows[others] = is_near_duplicate(data.select(others), self.signatures)
            if copies := data.paths[others[rows[others]]].tolist():
                note(f"Found {count(len(copies), 'near-duplicate')} of learned photos: {first_few(copies, 3)}.")
        return rows

    def _learned_as_they_are(self, data: Dataset) -> Array:
        return np.asarray(data.learned | is_any_turn_among(data.digests, self.learned))

    def chose_on(self, data: Dataset) -> Array:
        rows = is_any_turn_among(data.digests, self.chosen_on) | np.isin(data.digests, self.held_out.get("val", []))
        # Format 1 recorded only the names of validation classes. They are the run's own if its images are here too.
        if not len(self.chosen_on) and self._learned_as_they_are(data).any():
            rows |= np.isin(data.labels, self.classes_in("val"))
        return np.asarray(rows)

    def classes_in(self, part: str) -> list[str]:
        return (self.class_split or {}).get(part, [])

    def rows_in(self, part: str, data: Dataset) -> Array:
        """The rows that the last run put in that part."""
        if self.class_split:
            return np.isin(data.labels, self.classes_in(part))
        if self.held_out:
            return np.isin(data.digests, self.held_out.get(part, self.learned))
        return np.zeros(len(data), dtype=bool)


@dataclass(frozen=True)
class Leakage:
    """What a score includes that makes it too good. A result carries these marks."""

    includes_learned: bool = False
    includes_validation: bool = False


def select_part(data: Dataset, split: str | None, histories: Sequence[History]) -> Dataset:
    """A part of the data's own split, or else of the split that a run saved."""
    if split is None or split == "all":
        return data
    part = part_named(split) or ""
    require(part, f"{option('split', split)} is unknown. Use train, val, test or all.")
    choices = [data.splits == part, *(history.rows_in(part, data) for history in histories)]
    rows = next((rows for rows in choices if rows.any()), choices[0])
    require(
        rows.any(),
        f"The data has no {part} part, and neither has the encoder's run. "
        f"Use {option('split', 'all')}, or another part.",
    )
    return data.select(rows)


def part_for_episodes(data: Dataset, split: str | None) -> str | None:
    """The part that was asked for, or else the novel classes of a class split."""
    if split is not None:
        return part_named(split) or split
    if not data.has_class_split:
        return None
    parts = np.unique(data.splits).tolist()  # a feature file may hold just one
    return "test" if len(parts) > 1 else str(parts[0])


def part_for_model(data: Dataset, split: str | None) -> str | None:
    """The part that was asked for, or else the one that `rows_to_fit` kept back."""
    return split or ("test" if (data.splits == "test").any() else None)


def rows_to_fit(data: Dataset, split: str | None, histories: Sequence[History]) -> Dataset:
    """The part that was asked for, or else all but the test images of an image split."""
    is_test = data.splits == "test"
    if split is None and not data.has_class_split and is_test.any() and not is_test.all():
        note(f"Left out the {count(int(is_test.sum()), 'image')} of the test part.")
        return data.select(~is_test)
    return select_part(data, split, histories)


# Whether the untouched rows will do, given what there would be with the validation rows.
Sufficiency = Callable[[Dataset, Dataset], bool]


def _any_at_all(untouched: Dataset, _: Dataset) -> bool:
    return len(untouched) > 0


def scorable_rows(
    data: Dataset,
    histories: Sequence[History],
    selection: SelectionOptions,
    is_enough: Sufficiency = _any_at_all,
) -> tuple[Array, Leakage]:
    """Which rows a score may use, and how it must be marked.

    Validation images are scored only if they are asked for, or if the other rows are not enough.
    """
    learned = np.any([history.learned_from(data) for history in histories], axis=0)
    validation = np.any([history.chose_on(data) for history in histories], axis=0) & ~learned
    asks_for_validation = selection.include_learned or part_named(selection.split or "") == "val"
    leaks = Leakage(
        includes_learned=bool(learned.any()) and selection.include_learned,
        includes_validation=bool(validation.any())
        and (asks_for_validation or not is_enough(data.select(~learned & ~validation), data.select(~learned))),
    )
    scorable = np.ones(len(data), dtype=bool)
    for rows, is_included, why in (
        (learned, leaks.includes_learned, "were learned from"),
        (validation, leaks.includes_validation, "chose the encoder's checkpoint"),
    ):
        if is_included:
            warn(f"The scores include {count(int(rows.sum()), 'image')} that {why}, so they are too good.")
        elif rows.any():
            note(f"The scores leave out {count(int(rows.sum()), 'image')} that {why}.")
            scorable &= ~rows
    return scorable, leaks


def select_scorable(
    data: Dataset,
    histories: Sequence[History],
    selection: SelectionOptions,
    is_enough: Sufficiency = _any_at_all,
) -> tuple[Dataset, Leakage]:
    rows, leaks = scorable_rows(data, histories, selection, is_enough)
    require(
        rows.any(),
        "Every one of these images was learned from, so a score would be too good. "
        f"Give other images, or insist with {option('include_learned', True)}.",
    )
    return data.select(rows), leaks


def warn_of_familiar_classes(data: Dataset, history: History, encoder: str) -> None:
    """In another file format the same images have other digests, and only the names of their classes show it."""
    unrecognised = set(data.labels[~history.learned_from(data) & ~history.chose_on(data)].tolist())
    for part, use in (("train", "was trained"), ("val", "had its checkpoint chosen")):
        if familiar := sorted(unrecognised.intersection(history.classes_in(part))):
            warn(f"{encoder} {use} on classes of the same name, so they are not novel: {first_few(familiar)}.")


def novel_part(data: Dataset) -> Dataset:
    """The test classes of a class split, less any image that is also filed under a training class."""
    return data.select((data.splits == "test") & ~np.isin(data.digests, data.digests[data.splits == "train"]))


def with_earlier_split(data: Dataset, earlier: History) -> Dataset:
    """A second run on the same images keeps the first one's parts, so that its test part stays unseen."""
    if (data.splits != "").any() or not np.isin(data.digests, earlier.learned).any():
        return data
    splits = np.full(len(data), "train")
    for part in ("val", "test"):
        splits[earlier.rows_in(part, data)] = part
    return replace(data, splits=splits)


def without_learned_holdouts(data: Dataset, earlier: History) -> Dataset:
    """What an earlier run learned from can be trained on again, and never held out."""
    # Copies of this run's own training images stay, or --init would validate on other images than its source did.
    learned = earlier.learned_from(data) & ~np.isin(data.digests, data.digests[data.splits == "train"])
    return replace(data, splits=np.where(learned, "", data.splits))


def warn_of_shared_groups(data: Dataset) -> None:
    """A group in both a training class and a held-out one lets the encoder learn the held-out site or patient."""
    if data.group_ids is None:
        return
    is_train = data.splits == "train"
    if (leaking := np.isin(data.group_ids, data.group_ids[is_train]) & ~is_train).any():
        warn(f"{count(int(leaking.sum()), 'image')} of held-out classes share a group with training images.")
