"""The directories of a TIFF file, each of which describes an image. Pillow opens the first, even if it is a preview."""

import io
from collections.abc import Iterator
from typing import IO, Literal

from PIL import ExifTags
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0")

_BIG = b"II+\0"  # with offsets of eight bytes
_REDUCED, _MASK = 1, 4  # bits of NewSubfileType
_MOST_PAGES = 64  # which also ends a chain that leads back to itself

Tag = ExifTags.Base


def directories(content: IO[bytes]) -> Iterator[Directory]:
    """Each page and then its children, as far as the first page that is no preview."""
    content.seek(0)
    header = content.read(16)
    header = header if header.startswith(_BIG) else header[:8]

    def read(offset: int) -> Directory:
        directory = Directory(header)
        content.seek(offset)
        directory.load(content)
        return directory

    offset = Directory(header).next
    for _ in range(_MOST_PAGES):
        yield (page := read(offset))
        children = page.get(Tag.SubIFDs, ())
        yield from map(read, children if isinstance(children, tuple) else [children])
        if not (offset := page.next) or not _is_auxiliary(page):
            return


def behind_preview(content: IO[bytes]) -> bytes | None:
    """The same file, beginning at its full image. None if it does so already, or has no other."""
    full = next(((place, one) for place, one in enumerate(directories(content)) if not _is_auxiliary(one)), None)
    if full is None or full[0] == 0:
        return None
    content.seek(0)
    whole = io.BytesIO(content.read())
    order: Literal["little", "big"] = "little" if full[1].prefix == b"II" else "big"
    width = 8 if whole.read(4) == _BIG else 4
    whole.seek(width)
    whole.write(int(full[1].offset or 0).to_bytes(width, order))
    return whole.getvalue()


def band_count(content: IO[bytes]) -> int:
    return int(next(directories(content)).get(Tag.SamplesPerPixel, 1))


def _is_auxiliary(directory: Directory) -> bool:
    is_reduced_the_old_way = directory.get(Tag.SubfileType) == 2
    return bool(directory.get(Tag.NewSubfileType, 0) & (_REDUCED | _MASK)) or is_reduced_the_old_way
