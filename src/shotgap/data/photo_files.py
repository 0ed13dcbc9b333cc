"""From a row of a dataset back to its file."""

from pathlib import Path

from shotgap._utils.storage.cache import cache_root
from shotgap.data.dataset import Dataset, text_array
from shotgap.data.sources import encoded_file
from shotgap.data.table_paths import path_in_table


def file_of(data: Dataset, row: int) -> Path | None:
    """None for features, and for an image that is held in memory. `paths` will not do: they are spelled for people."""
    file = None if data.images is None else encoded_file(data.images, int(data.source_rows[row]))
    return file if isinstance(file, Path) else None


def lasting_file_of(data: Dataset, row: int) -> Path | None:
    """None also for an image of an archive, which lies in the cache only for a while."""
    file = file_of(data, row)
    return None if file is None or file.is_relative_to(cache_root() / "archives") else file


def name_in_table(data: Dataset, row: int, table: Path) -> str:
    """As `fit` reads it back from that table. An image without a lasting file keeps its name."""
    file = lasting_file_of(data, row)
    return str(data.paths[row] if file is None else text_array([path_in_table(file, table.absolute().parent)])[0])
