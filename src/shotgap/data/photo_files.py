"""From a row of a dataset back to its file."""

from bisect import bisect_right
from pathlib import Path

from shotgap.data.dataset import Dataset
from shotgap.data.sources import ChainedImages, EncodedImages


def file_of(data: Dataset, row: int) -> Path | None:
    """None for features, and for an image that is held in memory. `paths` will not do: they are spelled for people."""
    source, place = data.images, int(data.source_rows[row])
    while isinstance(source, ChainedImages):
        part = bisect_right(source.starts, place) - 1
        place -= source.starts[part]
        source = source.sources[part]
    file = source.files[place] if isinstance(source, EncodedImages) else None
    return file if isinstance(file, Path) else None
