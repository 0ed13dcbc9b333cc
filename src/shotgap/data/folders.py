"""Which files in a folder are images."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from shotgap._utils.messages import InputError, count, first_few, warn
from shotgap.data import images, raw

MAX_DEPTH = 64

_CLUTTER = ("__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin")
_PAPERWORK = {f".{name}" for name in ("txt", "md", "rst", "pdf", "xml", "xmp", "names", "yaml", "yml", "py", "ipynb")}
_PAPERWORK |= {f".{name}" for name in ("csv", "tsv", "json", "jsonl", "xlsx", "xls", "ods", "parquet", "labels", "cls")}


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def walk(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file below the folder, in order of name. A link back to an ancestor is not followed."""
    real = folder.resolve()
    if any(ancestor.is_relative_to(real) for ancestor in ancestors):
        return
    if len(ancestors) > MAX_DEPTH:
        raise InputError(
            f"{ancestors[0]} has folders over {MAX_DEPTH} deep, which is the limit. Give one further down."
        )
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: unicodedata.normalize("NFC", entry.name))
    for entry in entries:
        if is_clutter(entry.name):
            continue
        if (folder / entry.name).is_dir() if entry.is_symlink() else entry.is_dir():
            yield from walk(folder / entry.name, (*ancestors, real))
        else:
            yield folder / entry.name


def is_image(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix in images.SUFFIXES or suffix in _PAPERWORK or not file.is_file():
        return suffix in images.SUFFIXES
    return not raw.has_developed_twin(file) and images.looks_like_image(file)


def warn_of_other_files(others: Sequence[Path]) -> None:
    if unusual := [file for file in others if file.suffix.lower() not in ("", *_PAPERWORK)]:
        warn(f"Skipped {count(len(unusual), 'file')} of a kind that is not read as an image: {first_few(unusual, 4)}.")
