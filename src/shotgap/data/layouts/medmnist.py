"""MedMNIST's .npz files, with the arrays `train_images`, `train_labels` and so on."""

import zipfile
import zlib
from contextlib import suppress
from typing import Any

import numpy as np

from shotgap._utils.messages import InputError, cause_of, require
from shotgap.data import tables
from shotgap.data.dataset import Array, Dataset, chained
from shotgap.data.label_files.entries import LabelFile, entry
from shotgap.data.label_sets import NO_CLASS
from shotgap.data.layouts.place import Place
from shotgap.data.sources import DecodedImages
from shotgap.data.splits import PARTS


def read(place: Place) -> Dataset | None:
    if not (parts := _parts(place)):
        return None
    try:
        with np.load(place.path, allow_pickle=False) as file:
            arrays = {part: (file[f"{part}_images"], file.get(f"{part}_labels")) for part in parts}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{place.shown_as} cannot be read ({cause_of(error)}). Download or save it again.") from error
    return chained([_part(part, images, labels, place) for part, (images, labels) in arrays.items()])


def _parts(place: Place) -> list[str]:
    if place.path.suffix.lower() == ".npz":
        with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(place.path) as file:  # or it is refused as features
            names = file.namelist()
            return [part for part in PARTS if f"{part}_images.npy" in names and "features.npy" not in names]
    return []


def _part(part: str, images: Array, labels: Array | None, place: Place) -> Dataset:
    require(
        images.ndim == 3 or (images.ndim == 4 and images.shape[3] in (1, 3, 4)),
        f"`{part}_images` in {place.shown_as} has shape {images.shape}: "
        + ("these are volumes. Save one slice or projection of each, " if images.ndim > 3 else "save the images ")
        + "as (images, height, width) or (images, height, width, 3).",
    )
    paths, classes = [f"{part}/{row}" for row in range(len(images))], None
    if labels is not None and place.labels != "ignored" and len(images):
        of_each = _labels_of_each(labels, len(images), f"`{part}_labels` in {place.shown_as}")
        entries = list(map(entry, paths, (own or [NO_CLASS] * place.reading.multi_label for own in of_each)))
        checked = tables.checked_entries(LabelFile("", entries, is_literal=True), place.shown_as, place.reading)
        classes = [one.label for one in checked]
    return Dataset.of(DecodedImages(images), "MedMNIST arrays", classes, paths=paths, splits=[part] * len(images))


def _labels_of_each(labels: Array, images: int, origin: str) -> list[list[Any]]:
    """One column holds the class. Of several, each is a class, as in ChestMNIST."""
    require(
        labels.shape[:1] == (images,), f"{origin} has shape {labels.shape}, for {images:,} images. Give a row each."
    )
    rows = labels.reshape(images, -1)
    if rows.shape[1] == 1:
        return list(rows.tolist())
    require(np.isin(rows, (0, 1)).all(), f"{origin} has several columns. Give one, or ones and zeros for each class.")
    return [np.flatnonzero(row).tolist() for row in rows]
