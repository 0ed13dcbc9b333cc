"""Parquet files that hold the images themselves, as the Hugging Face Hub stores a data set."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from shotgap._utils.messages import count, warn
from shotgap.data.dataset import Dataset, chained
from shotgap.data.folder_names import part_of_file, part_of_folder
from shotgap.data.frames import from_arrow
from shotgap.data.layouts.place import Place
from shotgap.data.parquet import holds_images, is_parquet, read_parquet

_PICTURES_PER_FILE = 5  # a data set may come with a few for its page; more of them are the data


def read(place: Place) -> Dataset | None:
    candidates = [place.path] if place.path.is_file() else place.others
    files = [file for file in candidates if is_parquet(file) and holds_images(file)]
    if len(files) <= len(place.images) // _PICTURES_PER_FILE:
        return None
    shards = [_shard(file, place) for file in files]
    if place.images:
        warn(f"The Parquet files are read, and not the {count(len(place.images), 'image file')} beside them.")
    parts = [_part_of(file) for file in files]
    if len(set(parts)) > 1:
        shards = [
            replace(shard, splits=np.where(shard.splits == "", part, shard.splits))
            for shard, part in zip(shards, parts, strict=True)
        ]
    return chained(shards)


def _shard(file: Path, place: Place) -> Dataset:
    data = from_arrow(read_parquet(file), place.reading, str(place.shown(file)))
    return replace(data, layout="Parquet with images")


def _part_of(file: Path) -> str:
    """From `train-00000-of-00002.parquet`, or `train/0000.parquet`."""
    return part_of_file(file.stem) or part_of_folder(file.parent.name) or ""
