"""Decoding and resizing images in batches, and saying which cannot be read."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass

import numpy as np

from shotgap._utils.messages import InputError, collected_warnings, count, first_few, option, require, warn
from shotgap.data.chosen_bands import bands_of
from shotgap.data.dataset import Array, Dataset
from shotgap.data.images import DECODING, UnreadableImageError
from shotgap.data.pillow_state import raised_limits
from shotgap.data.resizing import ResizeSettings
from shotgap.data.sources import open_for


@dataclass(frozen=True)
class Decoded:
    rows: Array  # those that could be read
    pixels: Array  # (rows, height, width, 3), uint8
    failures: dict[int, str]  # row to cause


def decode_batches(
    data: Dataset, rows: Array, resize_settings: ResizeSettings, batch_size: int, most_threads: int = 0
) -> Iterator[Decoded]:
    """Zero threads is as many as pay."""
    images = data.images
    assert images is not None

    def read(share: Array) -> list[Array | str]:
        outcomes: list[Array | str] = []
        for row in share:
            try:
                image = open_for(resize_settings, images, int(data.source_rows[row]))
                with raised_limits:  # Pillow holds even a crop to the host's limit on pixels
                    outcomes.append(resize_settings.apply(image))
            except UnreadableImageError as error:
                outcomes.append(str(error))
        return outcomes

    # Pillow lets go of the interpreter lock while it decodes, which only pays for images of some size.
    threads = min(most_threads or os.cpu_count() or 1, 8) if resize_settings.size > 96 else 1
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(rows), batch_size):
            batch = rows[start : start + batch_size]
            with collected_warnings():  # so that what holds for many images is said once
                # A thread needs this one's context, to name an option as the reader would type it.
                own, *others = np.array_split(batch, threads)
                shares = [pool.submit(copy_context().run, read, share) for share in others]
                outcomes = read(own) + [outcome for share in shares for outcome in share.result()]
            failures = {int(row): cause for row, cause in zip(batch, outcomes, strict=True) if isinstance(cause, str)}
            pixels = np.array([outcome for outcome in outcomes if not isinstance(outcome, str)], dtype=np.uint8)
            yield Decoded(
                batch[~np.isin(batch, list(failures))],
                pixels.reshape(-1, *resize_settings.shape),
                failures,
            )


def find_unreadable(data: Dataset, rows: Array, like: ResizeSettings | None = None) -> dict[int, str]:
    """`like` are the settings that they will be read with."""
    decoding, region, bands = (like.decoding, like.region, like.bands) if like else (DECODING, None, bands_of(data))
    small = ResizeSettings(8, value_range=data.value_range, decoding=decoding, region=region, bands=bands)
    batches = decode_batches(data, rows, small, 256)
    return {row: cause for batch in batches for row, cause in batch.failures.items()}


def report_unreadable(data: Dataset, failures: dict[int, str], skip_bad: bool) -> None:
    if not failures:
        return
    named = [f"{data.paths[row]} ({cause})" for row, cause in sorted(failures.items())]
    if len(failures) == len(data) > 1 and len(causes := set(failures.values())) == 1:  # so it is said once
        raise InputError(f"No image can be read ({causes.pop()}): {first_few(data.paths, 3)}.")
    require(len(failures) < len(data) or not skip_bad, f"No image can be read: {first_few(named)}.")
    if not skip_bad:
        listing = "\n  ".join([f"{count(len(named), 'image')} cannot be read:", *named])
        raise InputError(f"{listing}\nReplace them, or go on without them with {option('skip_bad', True)}.")
    warn(f"Skipped {count(len(named), 'unreadable image')}: {first_few(named)}.")


def without_unreadable(data: Dataset, like: ResizeSettings | None = None) -> Dataset:
    rows = np.arange(len(data))
    failures = find_unreadable(data, rows, like)
    report_unreadable(data, failures, skip_bad=True)
    return data.select(~np.isin(rows, list(failures)))
