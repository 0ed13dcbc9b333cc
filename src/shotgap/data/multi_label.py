"""A multi-label `Dataset`, and the single-label views of it that the rest of a fit works on."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from shotgap._utils.messages import count, first_few, note, option, require, warn
from shotgap.data.dataset import UNLABELLED, Dataset, text_array
from shotgap.data.label_sets import JOINER, NO_CLASS, indicators, joined, labels_in


def as_multi_label(data: Dataset) -> Dataset:
    """In class folders, an image has the label of each folder that holds a copy of it."""
    rows_of = defaultdict(list)
    for row, digest in enumerate(data.digests.tolist()):
        rows_of[(digest, data.splits[row]) if data.from_folders else row].append(row)
    own = ([label for label in data.labels[rows].tolist() if label] for rows in rows_of.values())
    labels = text_array(joined(one) if one else UNLABELLED for one in own)
    firsts = np.array([rows[0] for rows in rows_of.values()], dtype=np.int64)
    return replace(data.select(firsts) if len(firsts) < len(data) else data, labels=labels, is_multi_label=True)


def refuse_label_sets(data: Dataset) -> None:
    """A feature file keeps them as text, which would pass for classes."""
    several = [name for name in data.classes if JOINER in name and set(labels_in(name)) & set(data.classes)]
    require(not several, f"Some rows have several labels: {first_few(several, 3)}. Give {option('multi_label', True)}.")


def with_only(data: Dataset, names: Collection[str]) -> Dataset:
    """Every image stays, and loses its other labels."""
    kept = {own: joined(one for one in labels_in(own) if one in names) for own in data.classes}
    return replace(data, labels=text_array(kept.get(own, own) for own in data.labels.tolist()), is_multi_label=True)


def without_rare_labels(data: Dataset, min_images: int) -> Dataset:
    sizes = data.label_sizes()
    if rare := [name for name, size in sizes.items() if size < min_images]:
        require(len(rare) < len(sizes), f"No label has {option('min_images', min_images)}.")
        note(f"Left out {count(len(rare), 'label')} with under {min_images} images: {first_few(rare)}.")
    return with_only(data, sizes.keys() - rare)


def without_constant_labels(data: Dataset) -> Dataset:
    sizes = data.label_sizes()
    constant = [name for name, size in sizes.items() if size == len(data)]
    require(
        len(constant) < len(sizes),
        f"Every image has the same labels, so there is nothing to learn. Add images with others, or with {NO_CLASS}.",
    )
    if constant:
        warn(f"Left out {first_few(constant)}: nothing can be learned of a label that every image has.")
    return with_only(data, sizes.keys() - constant)


def by_rarest_label(data: Dataset) -> Dataset:
    """One class for each image, to spread over the folds and to try things on. Any other data stays as it is."""
    if not data.is_multi_label:
        return data
    sizes = data.label_sizes()
    rarest = {own: min(labels_in(own), key=sizes.__getitem__, default=NO_CLASS) for own in data.classes}
    return replace(data, labels=text_array(map(rarest.get, data.labels.tolist())), is_multi_label=False)


def label_by_label(data: Dataset) -> list[Dataset]:
    """For each label, and for none, the data with only its images labelled. Any other data stays as it is."""
    if not (data.is_multi_label and data.classes):
        return [data]
    members = [*indicators(data.labels.tolist(), data.label_names).T, data.labels == NO_CLASS]
    return [replace(data, labels=np.where(own, "in", UNLABELLED), is_multi_label=False) for own in members if own.any()]


def with_or_without(data: Dataset, name: str) -> Dataset:
    """Two classes, such as `rust` and `no rust`."""
    has_label = indicators(data.labels.tolist(), [name])[:, 0]
    return replace(data, labels=np.where(has_label, name, f"no {name}"), is_multi_label=False)
