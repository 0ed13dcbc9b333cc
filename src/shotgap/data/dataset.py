"""The one shape that every kind of input takes once it is read."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shotgap._utils.messages import count, first_few, require
from shotgap.data.depth import ValueRange
from shotgap.data.label_sets import NO_CLASS, labels_in
from shotgap.data.sources import ChainedImages, ImageSource, digest

Array = NDArray[Any]

UNLABELLED = ""
_CLASSES_SHOWN = 5
_PER_ROW = ("labels", "paths", "digests", "splits", "groups", "own_groups", "learned", "source_rows", "features")


def text_array(values: Iterable[object]) -> Array:
    """Text in one Unicode form, so that a name typed on macOS equals the same name typed elsewhere."""
    if isinstance(values, range):  # row numbers, which need none of this
        return np.array(list(map(str, values)), dtype=np.str_)
    decoded = (value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value) for value in values)
    # File names that are not UTF-8 arrive with surrogates, which no report could print.
    printable = (text.encode("utf-8", "backslashreplace").decode() for text in decoded)
    return np.array([unicodedata.normalize("NFC", text) for text in printable], dtype=np.str_)


def rows_by(numbers: Array) -> list[Array]:
    """For each number from zero up, the rows that have it."""
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images or their features, one row each. Every array has one entry per row."""

    layout: str  # for people to read
    labels: Array
    paths: Array
    digests: Array  # of the image's content: what the cache and a RUN know it by
    splits: Array  # "train", "val", "test", or empty
    groups: Array  # empty where an image stands alone
    learned: Array  # whether the encoder was trained on the row
    source_rows: Array  # the row's place in `images`
    images: ImageSource | None = None
    features: Array | None = None
    own_groups: Array | None = None  # as they were before copies were grouped, if any were
    pooled: dict[str, Array] = field(default_factory=dict)  # more features from the same pass, by name
    encoder: dict[str, Any] = field(default_factory=dict)  # what made `features`, where that is known
    skipped: int = 0
    part_of_class_split: bool = False  # which one part alone cannot show
    from_folders: bool = False  # so that any labels are the names of folders
    benchmark: str | None = None  # the one whose own file format this was
    is_fixed_episode: bool = False  # the train part is its shots, and the test part its queries
    is_multi_label: bool = False  # so that each of `labels`, and of `classes`, is a set of labels
    value_range: ValueRange | None = None  # that suits its images of more than eight bits

    @classmethod
    def of(
        cls,
        content: ImageSource | Array,
        layout: str,
        labels: Iterable[object] | None = None,
        *,
        paths: Iterable[object] | None = None,
        splits: Iterable[object] | None = None,
        groups: Iterable[object] | None = None,
    ) -> Self:
        size = len(content)

        def column(name: str, values: Iterable[object] | None) -> Array:
            texts = np.full(size, "") if values is None else text_array(values)
            require(len(texts) == size, f"There are {size:,} rows but {len(texts):,} {name}. Give one for each row.")
            return texts

        is_matrix = isinstance(content, np.ndarray)
        return cls(
            layout=layout,
            labels=column("labels", labels),
            paths=column("paths", range(size) if paths is None else paths),
            splits=column("splits", splits),
            groups=column("groups", groups),
            digests=np.array(
                [digest(row.tobytes()) for row in content] if isinstance(content, np.ndarray) else content.digests(),
                dtype=np.int64,
            ),
            learned=np.zeros(size, dtype=bool),
            source_rows=np.arange(size),
            images=None if isinstance(content, np.ndarray) else content,
            features=np.asarray(content) if is_matrix else None,
        )

    def __len__(self) -> int:
        return len(self.labels)

    def select(self, rows: Array) -> Self:
        if rows.dtype == bool and rows.all():
            return self  # spares a copy of the features
        columns = {name: getattr(self, name)[rows] for name in _PER_ROW if getattr(self, name) is not None}
        return replace(self, pooled={name: matrix[rows] for name, matrix in self.pooled.items()}, **columns)

    @cached_property
    def classes(self) -> list[str]:
        return [str(name) for name in np.unique(self.labels) if name != UNLABELLED]

    @cached_property
    def label_names(self) -> list[str]:
        """The classes, or the labels that their sets are made of."""
        return list(self.label_sizes()) if self.is_multi_label else self.classes

    def label_sizes(self) -> dict[str, int]:
        """The images that have each of those, in their order."""
        labels = self.labels[self.labels != UNLABELLED].tolist()
        sizes = Counter([one for own in labels for one in labels_in(own)] if self.is_multi_label else labels)
        return dict(sorted(sizes.items()))

    @cached_property
    def targets(self) -> Array:
        """Each row's place in `classes`. All rows must have a label."""
        return np.searchsorted(np.array(self.classes), self.labels)

    @cached_property
    def group_ids(self) -> Array | None:
        """A number per row, shared by the rows of a group; None where no row has a group."""
        alone = self.groups == ""
        if alone.all():
            return None
        numbers = np.unique(self.groups, return_inverse=True)[1]
        return np.asarray(np.unique(np.where(alone, -1 - np.arange(len(self)), numbers), return_inverse=True)[1])

    @cached_property
    def has_class_split(self) -> bool:
        """Whether there are two or more parts, and no class is in two of them."""
        if self.part_of_class_split or self.is_multi_label:
            return not self.is_multi_label
        in_a_part = (self.splits != "") & (self.labels != UNLABELLED)
        pairs = set(zip(self.labels[in_a_part].tolist(), self.splits[in_a_part].tolist(), strict=True))
        return len({split for _, split in pairs}) > 1 and len({label for label, _ in pairs}) == len(pairs)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the content, labels or groups, and not with where the files lie."""
        group_ids = b"" if self.group_ids is None else self.group_ids.tobytes()
        return hashlib.sha256(self.digests.tobytes() + "\n".join(self.labels).encode() + group_ids).hexdigest()[:16]

    @property
    def matrix(self) -> Array:
        assert self.features is not None, "embed the images first"
        return self.features

    def describe(self) -> str:
        sizes, kind = self.label_sizes(), "label" if self.is_multi_label else "class"
        facts = [self.layout]
        if self.has_class_split:
            facts.append("a class split")
        elif len(parts := np.unique(self.splits)) > 1:
            facts.append("an image split")
        elif any(parts):
            facts.append(f"only a {parts[0]} part")
        facts += [count(len(sizes), kind), count(len(self), "image" if self.images is not None else "feature row")]
        if 0 < (unlabelled := int((self.labels == UNLABELLED).sum())) < len(self):
            facts.append(f"{unlabelled:,} of them unlabelled")
        if self.is_multi_label:
            facts.append(f"{(self.labels == NO_CLASS).sum():,} with none of the labels")
        if groups := len(set(self.groups.tolist()) - {""}):
            facts.append(count(groups, "group"))
        summary = ", ".join([*facts, f"{count(self.skipped, 'file')} skipped"])
        if not sizes:
            return summary
        listed = first_few((f"{name} ({size:,})" for name, size in sizes.items()), _CLASSES_SHOWN)
        return f"{summary}. {'Labels' if self.is_multi_label else 'Classes'}: {listed}"


def chained(parts: Sequence[Dataset]) -> Dataset:
    """Stack datasets of images."""
    return concatenate(parts, ChainedImages([part.images for part in parts if part.images is not None]))


def concatenate(parts: Sequence[Dataset], images: ImageSource | None) -> Dataset:
    """Stack datasets. `images` is their sources, chained in the same order."""
    stacked: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in _PER_ROW
        if all(getattr(part, name) is not None for part in parts)
    }
    starts = np.cumsum([0] + [len(part.images or ()) for part in parts])
    stacked["source_rows"] = stacked["source_rows"] + np.repeat(starts[:-1], [len(part) for part in parts])
    stacked["pooled"] = {
        name: np.concatenate([part.pooled[name] for part in parts])
        for name in parts[0].pooled
        if all(name in part.pooled for part in parts)
    }
    stacked["part_of_class_split"] = False
    stacked["from_folders"] = any(part.from_folders for part in parts)
    stacked["is_fixed_episode"] = any(part.is_fixed_episode for part in parts)
    layout = " and ".join(dict.fromkeys(part.layout for part in parts))
    return replace(parts[0], layout=layout, images=images, skipped=sum(part.skipped for part in parts), **stacked)
