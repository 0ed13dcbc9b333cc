"""A first look at the images, before any encoder: their range of values, and those that cannot show a class."""

import time
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from shotgap._utils.messages import count, first_few, option, progress, warn
from shotgap._utils.options.bands import checked_bands
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.storage.atomic import replacing
from shotgap._utils.storage.cache import cache_root, private_folder, trim_cache
from shotgap.data.chosen_bands import bands_of, with_bands
from shotgap.data.dataset import Array, Dataset
from shotgap.data.decode import decode_batches
from shotgap.data.depth import ValueRange, shared_range
from shotgap.data.images import DECODING, UnreadableImageError
from shotgap.data.patients import dicom_file_of, with_patients_grouped
from shotgap.data.pixel_store import pixels_key
from shotgap.data.resizing import ResizeSettings
from shotgap.data.sources import ChainedImages, EncodedImages, ImageSource, size_of

MAX_SURVEYED = 10_000
THUMBNAIL_SIZE = 96

_SAMPLE = 256
_SECONDS_WORTH_CACHING = 2.0
_MISSING_OR_DAMAGED = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile)  # a zip has checksums
_WITH_PAGES = (".tif", ".tiff", ".gif", ".webp")
_FLAT = 2  # grey levels between the darkest pixel and the brightest


@dataclass(frozen=True)
class Thumbnails:
    rows: Array  # those that could be read
    pixels: Array  # (rows, size, size), the grey centre of each image

    @property
    def is_flat(self) -> Array:
        return np.asarray(np.ptp(self.pixels, axis=(1, 2)) < _FLAT)


def surveyed(data: Dataset, reading: ReadOptions) -> Dataset:
    """With the bands to show, the range of their values, and the groups that the files themselves give."""
    data = with_patients_grouped(with_bands(data, checked_bands(reading.bands)))
    return replace(data, value_range=value_range_of(data, reading))


def value_range_of(data: Dataset, reading: ReadOptions) -> ValueRange | None:
    """The user's own, or else one that suits a sample of the images."""
    if reading.value_range is None:
        return shared_range(_deep_values(data), may_be_photos=not _are_files(data.images))
    if _are_files(data.images) and next(_deep_values(data), None) is None:
        why = "have eight, or a DICOM window" if dicom_file_of(data, 0) else "have eight"
        warn(f"{option('value_range')} acts on images of more than eight bits, and these {why}.")
    return reading.black_and_white()


def sizes_of(data: Dataset, most: int) -> list[tuple[int, int]]:
    """The upright width and height of so many images, chosen by content, less any that cannot be read."""
    assert data.images is not None
    sizes = []
    for row in data.source_rows[np.argsort(data.digests, kind="stable")[:most]]:
        with suppress(UnreadableImageError):  # embedding reports it
            sizes.append(size_of(data.images, int(row)))
    return sizes


def thumbnails_of(data: Dataset) -> Thumbnails:
    """Of every image, or of a sample where there are too many."""
    rows = np.arange(len(data)) if len(data) <= MAX_SURVEYED else _sample_of(data)
    resize_settings = _for_thumbnails(data, "crop")
    name = f"{pixels_key(data, resize_settings)}-thumbnails.npz"
    with suppress(*_MISSING_OR_DAMAGED), np.load(cache_root() / "pixels" / name) as stored:
        return Thumbnails(stored["rows"], stored["pixels"])
    started = time.monotonic()
    thumbnails = _decoded(data, rows, resize_settings)
    has_changed = data.images is not None and data.images.has_changed()
    if time.monotonic() - started > _SECONDS_WORTH_CACHING and not has_changed:
        path = private_folder("pixels") / name
        with suppress(OSError), replacing(path) as draft, draft.open("wb") as file:  # the cache may be full
            np.savez(file, rows=thumbnails.rows, pixels=thumbnails.pixels)
        trim_cache()
    return thumbnails


def warn_of_blank_images(data: Dataset, thumbnails: Thumbnails) -> None:
    flat_centres = thumbnails.rows[thumbnails.is_flat]
    whole = _for_thumbnails(data, "squash")
    blank = [
        data.paths[row]
        for batch in decode_batches(data, flat_centres, whole, 256)
        for row, pixels in zip(batch.rows, batch.pixels, strict=True)
        if np.ptp(pixels, axis=(0, 1)).max() < _FLAT
    ]
    if blank:
        warn(
            f"Found {count(len(blank), 'blank image')}, of one colour all over: {first_few(blank, 3)}. "
            f"For images of more than eight bits, see {option('value_range')}."
        )


def warn_of_identical_pictures(data: Dataset, thumbnails: Thumbnails) -> None:
    """Different files that show the same picture in different classes, as the first pages of stacks may."""
    by_picture: dict[bytes, dict[str, int]] = defaultdict(dict)
    for row, pixels in zip(thumbnails.rows[~thumbnails.is_flat], thumbnails.pixels[~thumbnails.is_flat], strict=True):
        by_picture[pixels.tobytes()].setdefault(data.labels[row], row)
    clashes = [list(rows.values())[:2] for rows in by_picture.values() if len(rows) > 1]
    if pairs := [f"{data.paths[a]} = {data.paths[b]}" for a, b in clashes if data.digests[a] != data.digests[b]]:
        warn(f"Images of different classes look identical once decoded: {first_few(pairs, 3)}. Check the labels.")


def warn_of_unused_pages(data: Dataset) -> None:
    assert data.images is not None
    with_pages = []
    for row, path in enumerate(data.paths.tolist()):
        with suppress(UnreadableImageError):
            may_have_pages = path.lower().endswith(_WITH_PAGES) or dicom_file_of(data, row)
            if may_have_pages and data.images.has_more_pages(int(data.source_rows[row])):
                with_pages.append(path)
    if with_pages:
        warn(
            f"Only the first page or frame is used of {count(len(with_pages), 'image')}: {first_few(with_pages, 3)}. "
            "If the others matter, save the one that shows the class, or a projection of them, as an image of its own."
        )


def _for_thumbnails(data: Dataset, resize: str) -> ResizeSettings:
    return ResizeSettings(THUMBNAIL_SIZE, resize, value_range=data.value_range, decoding=DECODING, bands=bands_of(data))


def _are_files(images: ImageSource | None) -> bool:
    if isinstance(images, ChainedImages):
        return all(map(_are_files, images.sources))
    return isinstance(images, EncodedImages)


def _deep_values(data: Dataset) -> Iterator[Array]:
    assert data.images is not None
    for row in data.source_rows[_sample_of(data)]:
        with suppress(UnreadableImageError):  # embedding reports it
            if (values := data.images.deep_values(int(row))) is not None:
                yield values


def _sample_of(data: Dataset) -> Array:
    """By content, so that it does not depend on the order of the files."""
    return np.sort(np.argsort(data.digests, kind="stable")[:_SAMPLE])


def _decoded(data: Dataset, rows: Array, resize_settings: ResizeSettings) -> Thumbnails:
    readable: list[int] = []
    greys: list[Array] = []
    with progress("Looking at the images", len(rows)) as advance:
        for batch in decode_batches(data, rows, resize_settings, 256):
            readable += batch.rows.tolist()
            greys += [np.asarray(Image.fromarray(pixels).convert("L")) for pixels in batch.pixels]
            advance(len(batch.rows) + len(batch.failures))
    return Thumbnails(
        np.array(readable, np.int64), np.array(greys, np.uint8).reshape(-1, resize_settings.size, resize_settings.size)
    )
