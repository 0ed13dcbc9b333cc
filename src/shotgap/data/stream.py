"""Inputs to predict on, read a little at a time so that memory does not grow with their number."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from shotgap._utils.messages import count, note, require
from shotgap._utils.options.bands import checked_bands
from shotgap._utils.options.read import ReadOptions
from shotgap.data import archives, folders, tables
from shotgap.data.dataset import Dataset
from shotgap.data.load import as_paths, load
from shotgap.data.sources import EncodedImages
from shotgap.data.stand_ins import refuse_stand_in
from shotgap.data.survey import warn_of_unused_pages

_FILES_AT_A_TIME = 512


class _Unhashed(EncodedImages):
    """Predictions are neither cached nor checked against a run, so each file need be read only once."""

    def digests(self) -> list[int]:
        return [0] * len(self)


def stream(inputs: Any, reading: ReadOptions) -> Iterator[Dataset]:
    """One row for each that was given, in the same order."""
    reading = replace(reading, skip_bad=True)  # nothing that is wrong with a label matters here
    paths = as_paths(inputs)
    if paths is None:
        yield load(inputs, reading, "ignored")
        return
    for path in paths:
        require(path.exists(), f"{path} does not exist. Check the path.")
    loose: list[tuple[Path, Path]] = []
    for path in paths:
        if path.is_file() and folders.is_image(path):
            loose.append((path, path))
            continue
        yield from _batches(iter(loose), reading)
        loose = []
        refuse_stand_in(path)
        if archives.is_archive(path) or (path.is_dir() and any(map(folders.is_image, folders.walk(path)))):
            with archives.opened(path, reading.encoding) as root:
                yield from _batches(_images_in(root, path), reading)
        elif tables.is_label_file(path):
            yield from _batches(_rows_of(path, reading), reading)
        else:
            yield load(path, reading, "ignored")
    yield from _batches(iter(loose), reading)


def _images_in(root: Path, path: Path) -> Iterator[tuple[Path, Path]]:
    """Each image file, and the path to show for it."""
    images, others = 0, []
    for file in folders.walk(root):
        if folders.is_image(file):
            images += 1
            yield file, path / file.relative_to(root)
        else:
            others.append(file)
    require(images, f"{path} holds no images.")
    folders.warn_of_other_files(others)
    note(f"Found a folder of images, {count(images, 'image')}, {count(len(others), 'file')} skipped.")


def _rows_of(table: Path, reading: ReadOptions) -> Iterator[tuple[Path, Path]]:
    listed = tables.read_label_file(table, reading, needs_labels=False)
    file_at = tables.files_in(listed, table, reading)
    note(f"Found {listed.layout}, {count(len(listed.entries), 'image')}.")
    return ((file_at[entry.path], file_at[entry.path]) for entry in listed.entries)


def _batches(files: Iterator[tuple[Path, Path]], reading: ReadOptions) -> Iterator[Dataset]:
    while batch := list(islice(files, _FILES_AT_A_TIME)):
        images = _Unhashed([file for file, _ in batch], checked_bands(reading.bands))
        data = Dataset.of(images, "image files", paths=[shown for _, shown in batch])
        warn_of_unused_pages(data)
        yield data
