"""Where images come from: files, arrays, or a dataset. Nothing is decoded until it is asked for."""

import hashlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shotgap.data.images import decode, to_eight_bits, to_rgb
from shotgap.messages import require


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little", signed=True)


class ImageSource(Protocol):
    def __len__(self) -> int: ...

    def open(self, row: int, at_least: int | None = None) -> Image.Image: ...

    def digests(self) -> list[int]: ...


@dataclass(frozen=True)
class EncodedImages:
    """Image files, on disk or as bytes."""

    files: Sequence[Path | bytes]

    def __len__(self) -> int:
        return len(self.files)

    def open(self, row: int, at_least: int | None = None) -> Image.Image:
        return decode(self.files[row], at_least)

    def digests(self) -> list[int]:
        return [digest(self._content(file)) for file in self.files]

    @staticmethod
    def _content(file: Path | bytes) -> bytes:
        try:
            return file if isinstance(file, bytes) else file.read_bytes()
        except OSError:
            return ascii(file).encode()  # `open` reports it, together with every other bad file


@dataclass(frozen=True)
class DecodedImages:
    """Anything that gives a Pillow image, an array or a tensor when indexed."""

    items: Any
    bgr: bool = False

    def __len__(self) -> int:
        return len(self.items)

    def open(self, row: int, at_least: int | None = None) -> Image.Image:
        item = self.items[row]
        if isinstance(item, Image.Image):
            return to_rgb(item)
        pixels = _as_pixels(item)
        return to_rgb(Image.fromarray(pixels[..., ::-1] if self.bgr else pixels))

    def digests(self) -> list[int]:
        images = (self.open(row) for row in range(len(self)))
        return [digest(str(image.size).encode() + image.tobytes()) for image in images]


def _as_pixels(item: Any) -> NDArray[np.uint8]:
    pixels = np.asarray(item.detach().cpu() if hasattr(item, "detach") else item)
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4) and pixels.shape[2] not in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)
    require(
        pixels.dtype.kind in "buif" and (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))),
        f"An array of shape {pixels.shape} is not an image. Give (height, width) or (height, width, 3).",
    )
    if pixels.dtype != np.uint8:
        require(
            pixels.min() >= 0,
            "An image has negative or NaN pixels. Give values from 0 to 1 or to 255: shotgap normalises them itself.",
        )
        pixels = to_eight_bits(pixels.astype(np.float32) if pixels.dtype == bool else pixels)
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


class ChainedImages:
    """Several sources, end to end."""

    def __init__(self, sources: Sequence[ImageSource]) -> None:
        self.sources = sources
        self.starts = [0, *accumulate(len(source) for source in sources)]

    def __len__(self) -> int:
        return self.starts[-1]

    def open(self, row: int, at_least: int | None = None) -> Image.Image:
        part = bisect_right(self.starts, row) - 1
        return self.sources[part].open(row - self.starts[part], at_least)

    def digests(self) -> list[int]:
        return [value for source in self.sources for value in source.digests()]


class MappedArray:
    """A .npy file that is mapped afresh for each read, so the pages already read leave the process's memory."""

    def __init__(self, path: Path) -> None:
        header = np.load(path, mmap_mode="r")
        self.path, self.shape, self.dtype, self.offset = path, header.shape, header.dtype, header.offset

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: int | slice | NDArray[np.int64]) -> NDArray[Any]:
        return np.array(np.memmap(str(self.path), self.dtype, "r", self.offset, self.shape)[rows])
