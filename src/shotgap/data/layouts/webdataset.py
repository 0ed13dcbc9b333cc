"""WebDataset: tar files, called shards, in which `0001.cls` holds the number of the class of `0001.jpg`."""

import tarfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from shotgap._utils.messages import count, first_few, note, require, warn
from shotgap._utils.storage.cache import keep_for
from shotgap.data import archives
from shotgap.data.dataset import Dataset, chained
from shotgap.data.folder_names import part_of_file, part_of_folder
from shotgap.data.label_files.class_numbers import are_numbers
from shotgap.data.label_files.entries import LabelFile, as_text, entry
from shotgap.data.label_sets import NO_CLASS
from shotgap.data.layouts.place import Place
from shotgap.data.layouts.tool_exports import dataset_of, takes_labels
from shotgap.data.text import read_text

_LABEL, _NAMES = ".cls", "classnames.txt"
_SHARDS, _MEMBERS_TRIED = (".tar", ".tar.gz", ".tgz"), 20


def read(place: Place) -> Dataset | None:
    """One shard, which has been unpacked, or a folder of them."""
    if any(file.suffix == _LABEL for file in place.others):
        data = _samples(place, _class_names(place)) if takes_labels(place) and not place.reading.label_column else None
        is_one_of_several = not place.is_alone and place.shown_as.is_file()
        return _in_part(data, _part_of(place.shown_as)) if data is not None and is_one_of_several else data
    shards = [file for file in place.others if file.name.lower().endswith(_SHARDS)]
    if not shards or place.has_class_folders or not any(map(_has_labels, shards)):
        return None
    if place.images:
        warn(f"The shards are read, and not the {count(len(place.images), 'image file')} beside them.")
    names, parts = _class_names(place), [place.part_around(shard) or _part_of(shard) for shard in shards]
    read_shards = [_shard(shard, place, names) for shard in shards]
    return chained(list(map(_in_part, read_shards, parts)) if len(set(parts)) > 1 else read_shards)


def _has_labels(shard: Path) -> bool:
    with suppress(tarfile.TarError, OSError, EOFError), tarfile.open(shard) as tar:
        return any(member.name.endswith(_LABEL) for member in islice(tar, _MEMBERS_TRIED))
    return False


def _shard(shard: Path, place: Place, names: Sequence[str]) -> Dataset:
    with archives.opened(shard, place.reading.encoding) as unpacked:
        own = Place(unpacked, place.shown(shard), place.reading, place.labels)
        require(own.images, f"{own.shown_as} holds no images. Move it away from the other shards.")
        data = _samples(own, names)
        keep_for(data.images, unpacked)
    return data


def _samples(place: Place, names: Sequence[str]) -> Dataset:
    label_files = [file for file in place.others if file.suffix == _LABEL]
    by_stem, by_key = defaultdict(list), defaultdict(list)
    for image in place.images:
        by_stem[image.with_suffix("")].append(image)
        by_key[_key_of(image)].append(image)
    entries = []
    for file in label_files if place.labels != "ignored" else ():
        # `0001.mask.png` is the image of `0001.cls` only where there is no `0001.jpg`.
        own, shown = by_stem[file.with_suffix("")] or by_key[_key_of(file)], place.shown(file)
        require(len(own) == 1, f"{shown} has {count(len(own), 'image')} of its name. Give each sample one.")
        labels = [_named(line, names, shown) for line in read_text(file, place.reading.encoding).splitlines()]
        labels = labels or [NO_CLASS] * place.reading.multi_label
        entries.append(replace(entry("", labels), path=str(own[0])))
    return dataset_of(place, LabelFile("WebDataset shards", entries, is_literal=True, says_none=True), label_files)


def _key_of(file: Path) -> Path:
    """The files of one sample share their name up to its first dot."""
    return file.parent / file.name.partition(".")[0]


def _named(line: str, names: Sequence[str], origin: Path) -> str:
    if (label := as_text(line)) == "-1":  # as a test part has, whose labels are kept back
        return ""
    if not (names and label.isdecimal()):
        return label
    require(int(label) < len(names), f"{origin} has class {label}, but {_NAMES} names only 0 to {len(names) - 1}.")
    return names[int(label)]


def _class_names(place: Place) -> list[str]:
    """From the list in the folder, or beside it or its part. Its lines count from 0, whatever one shard holds."""
    around = place.shown_as.absolute().parent if place.shown_as.is_file() else place.shown_as.absolute()
    near = [place.path, around, *([around.parent] if part_of_folder(around.name) else [])]
    if place.labels == "ignored" or not (file := next(filter(Path.is_file, (one / _NAMES for one in near)), None)):
        return []
    names = list(map(as_text, read_text(file, place.reading.encoding).rstrip().splitlines()))
    if len(set(names) - {""}) < len(names):
        odd = sorted({name or "a blank" for name in names if not name or names.count(name) > 1})
        warn(f"The classes keep their numbers, since {place.shown(file)} cannot tell them apart: {first_few(odd)}.")
        return []
    if not are_numbers(names):
        note(f"The numbered classes take their names from {place.shown(file)}.")
    return names


def _part_of(shard: Path) -> str:
    return part_of_file(shard.name) or part_of_folder(shard.parent.name) or ""


def _in_part(data: Dataset, part: str) -> Dataset:
    return replace(data, splits=np.where(data.splits == "", part, data.splits))
