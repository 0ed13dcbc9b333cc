"""The memory-mapped store that lets training decode each image once."""

import hashlib
import math
import shutil
from functools import partial
from pathlib import Path

import numpy as np

from shotgap._utils.messages import option, progress, require
from shotgap._utils.storage.cache import Entry
from shotgap.data.dataset import Array, Dataset
from shotgap.data.decode import decode_batches, report_unreadable, without_unreadable
from shotgap.data.resizing import ResizeSettings
from shotgap.data.sources import MappedArray, corrections_of, digest

_BATCH_BYTES = 2**26  # of decoded pixels


def pixel_store(data: Dataset, resize_settings: ResizeSettings, skip_bad: bool) -> tuple[Dataset, MappedArray]:
    """The rows that can be read, and their pixels in the same order."""
    with Entry("pixels", pixels_key(data, resize_settings)) as entry:
        if skip_bad and not entry.is_whole():  # a store has no holes, so first find out what goes into it
            return pixel_store(without_unreadable(data, resize_settings), resize_settings, skip_bad=False)
        pixels = MappedArray(entry.ensure(partial(_write_store, data, resize_settings)))
        if data.images is not None and data.images.has_changed():
            entry.distrust()
    return data, pixels


def pixel_digests(data: Dataset, resize_settings: ResizeSettings) -> Array:
    """What a cache knows each row by: its own digest, unless the decoding corrects the image."""
    digests = data.digests.copy()
    corrections = corrections_of(data.images) if data.images is not None and resize_settings.decoding > 1 else {}
    for row in np.flatnonzero(np.isin(data.source_rows, list(corrections))):
        digests[row] = digest(f"{digests[row]} {corrections[data.source_rows[row]]}".encode())
    return digests


def pixels_key(data: Dataset, resize_settings: ResizeSettings) -> str:
    content = pixel_digests(data, resize_settings).tobytes() + repr(resize_settings).encode()
    return hashlib.sha256(content + str(resize_settings.bands or "").encode()).hexdigest()[:24]


def _write_store(data: Dataset, resize_settings: ResizeSettings, path: Path) -> None:
    shape = (len(data), resize_settings.size, resize_settings.size, 3)
    require(
        math.prod(shape) < shutil.disk_usage(path.parent).free,
        f"The decoded images take {math.prod(shape) / 1e9:,.1f} GB, more than is free in {path.parent}. "
        f"Lower {option('image_size')}, or set SHOTGAP_CACHE to a larger disk.",
    )
    failures: dict[int, str] = {}
    batch_size = int(np.clip(_BATCH_BYTES // math.prod(shape[1:]), 8, 256))
    with path.open("wb") as file, progress("Decoding", len(data)) as advance:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        for batch in decode_batches(data, np.arange(len(data)), resize_settings, batch_size):
            file.write(batch.pixels.tobytes())
            failures |= batch.failures
            advance(len(batch.rows))
    report_unreadable(data, failures, skip_bad=False)
