"""Recognise DATA by its content, read it, and say what was found."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from shotgap._utils.messages import InputError, count, first_few, note, option, require, warn
from shotgap._utils.options.read import ReadOptions
from shotgap.data import omniglot, splits, survey
from shotgap.data.class_names import (
    with_case_matched,
    with_numbers_joined,
    with_outsiders_marked,
    without_outsiders,
)
from shotgap.data.dataset import UNLABELLED, Dataset, text_array
from shotgap.data.given_names import as_labels, as_names
from shotgap.data.label_sets import NO_CLASS
from shotgap.data.layouts.place import Labels
from shotgap.data.memory import from_memory
from shotgap.data.multi_label import as_multi_label, refuse_label_sets, without_rare_labels
from shotgap.data.near_duplicates.groups import group_duplicates, warn_of_identical_files
from shotgap.data.several_paths import read_paths


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def as_paths(data: Any) -> list[Path] | None:
    """The paths that DATA names, or None where it is held in memory."""
    if is_path(data):
        return [Path(data)]
    if isinstance(data, list | tuple) and data and all(is_path(item) for item in data):
        return [Path(item) for item in data]
    return None


def load(
    data: Any,
    reading: ReadOptions,
    labels: Labels = "required",
    keeps_outsiders: bool = False,
    name_all: Callable[[Dataset], str] | None = None,
) -> Dataset:
    """Outsiders are the images that are labelled as of no class. `name_all` gives a class to images with no label."""
    paths = as_paths(data)
    # Once, here: a generator cannot be read twice.
    given = as_labels(reading.labels, reading.multi_label)
    reading = replace(reading, labels=given, groups=as_names(reading.groups, "groups"))
    dataset = from_memory(data, reading) if paths is None else read_paths(paths, reading, labels)
    dataset = with_numbers_joined(_as_told(dataset, reading))
    if name_all and dataset.images is not None and not dataset.classes and not reading.multi_label:
        dataset = replace(dataset, labels=text_array([name_all(dataset)] * len(dataset)))
    if labels != "ignored" and reading.multi_label:
        require(not reading.benchmark, f"{option('benchmark')} splits the classes of images that have one label each.")
        dataset = with_case_matched(with_numbers_joined(as_multi_label(with_outsiders_marked(dataset))))
    elif labels != "ignored":
        if dataset.images is None:
            refuse_label_sets(dataset)
        dataset = with_case_matched(with_outsiders_marked(dataset))
        if not keeps_outsiders:
            is_hopeless = labels == "required" and dataset.classes == [NO_CLASS]
            require(not is_hopeless, f"Every label is {NO_CLASS}. Give some images a class.")
            dataset = without_outsiders(dataset)
    if reading.benchmark:
        dataset = _with_benchmark_split(dataset, reading.benchmark, reading.encoding)
    if dataset.images is not None:
        dataset = survey.surveyed(dataset, reading)
        survey.warn_of_unused_pages(dataset)
    if labels != "ignored" and dataset.classes:
        dataset = with_copies_grouped(dataset, reading)
    if reading.benchmark == splits.ROTATED_OMNIGLOT:
        dataset = omniglot.with_turns(dataset)  # last, so that the checks above see each file once
    note(f"Found {dataset.describe()}.")
    if labels != "required":
        return dataset
    dataset = _labelled(dataset, reading.min_images)
    if not dataset.is_multi_label:
        splits.warn_of_partial_overlap(dataset)
    splits.warn_of_strays(dataset)
    warn_of_identical_files(dataset)
    return dataset


def _as_told(data: Dataset, reading: ReadOptions) -> Dataset:
    """With the labels and groups that the options give."""
    for name in ("labels", "groups"):
        if (names := getattr(reading, name)) is not None:
            require(len(names) == len(data), f"There are {len(data):,} rows but {len(names):,} {name}.")
            data = replace(data, **{name: np.array(names)})  # type: ignore[arg-type]
    return _grouped(data, reading.group_by) if reading.group_by else data


def with_copies_grouped(data: Dataset, reading: ReadOptions) -> Dataset:
    if data.images is None:
        return group_duplicates(data, None, reading)
    thumbnails = survey.thumbnails_of(data)
    survey.warn_of_blank_images(data, thumbnails)
    survey.warn_of_identical_pictures(data, thumbnails)
    return group_duplicates(data, thumbnails if len(data) <= survey.MAX_SURVEYED else None, reading)


def _grouped(data: Dataset, rule: str) -> Dataset:
    paths = [PurePath(path) for path in data.paths.tolist()]
    if rule == "folder":
        return data if (data.groups != "").any() else replace(data, groups=text_array(path.parent for path in paths))
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise InputError(
            f"{option('group_by', rule)} is neither `folder` nor a regular expression ({error})."
        ) from error
    matches = [pattern.search(path.name) for path in paths]
    unmatched = [path.name for path, match in zip(paths, matches, strict=True) if not match]
    require(not unmatched, f"{option('group_by', rule)} does not match {first_few(unmatched)}. Widen the pattern.")
    return replace(data, groups=text_array(match[min(1, pattern.groups)] for match in matches if match))


def _with_benchmark_split(data: Dataset, benchmark: str, encoding: str | None) -> Dataset:
    if benchmark == splits.ROTATED_OMNIGLOT:
        return omniglot.with_rotated_split(data)
    split = splits.published_split(benchmark, encoding)
    sizes: Mapping[str, int] = {part: len(names) for part, names in split.items()}
    listed = {name for names in split.values() for name in names}
    own_sizes = {part: len(np.unique(data.labels[data.splits == part])) for part in sizes}
    if data.has_class_split and own_sizes == sizes and listed.isdisjoint(data.classes) and not data.from_folders:
        note(f"The files number their classes, so their own split stands; its sizes are those of {benchmark}.")
        return data
    return splits.apply_class_split(data, split, benchmark)


def _labelled(data: Dataset, min_images: int | None) -> Dataset:
    blank = data.labels == UNLABELLED
    way_out = "Put each class in a folder of its own, or give a label file."
    if data.images is None:
        way_out = "Give a file of labels after the features."
    if data.is_multi_label:
        way_out += f" Where no label applies, write {NO_CLASS}."
    require(not blank.all(), f"No image has a label. {way_out}")
    if blank.any():
        warn(f"Left out {count(int(blank.sum()), 'image')} with no label yet: {first_few(data.paths[blank], 3)}.")
    if data.is_multi_label:
        return without_rare_labels(data.select(~blank), min_images or 0)
    return without_small_classes(data.select(~blank), min_images)


def without_small_classes(data: Dataset, min_images: int | None) -> Dataset:
    small = (np.bincount(data.targets) < (min_images or 0)) & (np.array(data.classes) != NO_CLASS)
    require(
        not small.all(),
        f"No class has {option('min_images', min_images)}. The largest has {np.bincount(data.targets).max()}.",
    )
    if small.any():
        note(
            f"Left out {count(int(small.sum()), 'class')} with under {min_images} images: "
            f"{first_few(np.array(data.classes)[small])}."
        )
    return data.select(~small[data.targets])
