"""Where images come from: files, arrays, or a dataset. Nothing is decoded until it is asked for."""

import copy
import hashlib
import io
import os
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shotgap._utils.messages import option, require
from shotgap._utils.options.bands import Bands
from shotgap._utils.storage.cache import keep_for
from shotgap.data.arrays import image_values
from shotgap.data.depth import ValueRange, is_eight_bit, overshoots, to_eight_bits, warn_if_darkened
from shotgap.data.images import (
    DECODING,
    Decoding,
    UnreadableImageError,
    decode,
    deep_values_in,
    deep_values_of,
    has_more_pages,
    may_be_corrected,
    needs_correcting,
    range_for,
    to_rgb,
    upright_size,
)
from shotgap.data.resizing import ResizeSettings

_FEW_LEVELS = 16


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little", signed=True)


class ImageSource(Protocol):
    def __len__(self) -> int: ...

    def open(self, row: int, at_least: int | None = None, value_range: ValueRange | None = None) -> Image.Image: ...

    def deep_values(self, row: int) -> NDArray[Any] | None:
        """The values as they are stored, if they have more than eight bits."""

    def has_more_pages(self, row: int) -> bool: ...

    def digests(self) -> list[int]: ...

    def has_changed(self) -> bool:
        """Whether `open` met an image other than the one that its digest names. Then nothing may be cached."""


@dataclass(frozen=True, eq=False)
class _Hashed(Sized):
    """Remembers the digests that it gave, since an image may change between being hashed and being decoded."""

    _digests: list[int] = field(default_factory=list, init=False, repr=False)
    _changed_rows: set[int] = field(default_factory=set, init=False, repr=False)
    _corrections: dict[int, int] = field(default_factory=dict, init=False, repr=False)  # see `corrections_of`

    @abstractmethod
    def _hash(self, row: int) -> int: ...

    def digests(self) -> list[int]:
        if not self._digests:
            self._digests.extend([self._hash(row) for row in range(len(self))])
        return self._digests

    def has_changed(self) -> bool:
        return bool(self._changed_rows)


@dataclass(frozen=True, eq=False)
class EncodedImages(_Hashed):
    """Image files, on disk or as bytes."""

    files: Sequence[Path | bytes]
    bands: Bands | None = None
    original: object = field(default=None, repr=False)  # an archive stays in the cache for as long as that lives

    def __len__(self) -> int:
        return len(self.files)

    def with_bands(self, bands: Bands | None) -> Self:
        """The two share their digests, so no file is hashed again."""
        if bands == self.bands:
            return self
        twin = copy.copy(self)
        vars(twin).update(bands=bands, original=self)
        return twin

    def open(
        self,
        row: int,
        at_least: int | None = None,
        value_range: ValueRange | None = None,
        decoding: Decoding = DECODING,
    ) -> Image.Image:
        file = self._as_hashed(row) if self._digests else self.files[row]
        return decode(file, at_least, value_range, decoding, self.bands)

    def deep_values(self, row: int) -> NDArray[Any] | None:
        return deep_values_in(self.files[row], self.bands)

    def has_more_pages(self, row: int) -> bool:
        return has_more_pages(self.files[row], self.bands)

    def _hash(self, row: int) -> int:
        content = self._content(self.files[row])
        if may_be_corrected(content):
            self._corrections[row] = DECODING
        return digest(content)

    def _as_hashed(self, row: int) -> Path | bytes:
        """The very bytes that are checked are decoded, so that nothing can come between the two."""
        file = self.files[row]
        if isinstance(file, bytes):
            return file
        content = self._content(file)
        if digest(content) != self._digests[row]:
            self._changed_rows.add(row)
            raise UnreadableImageError("changed or removed while the command ran")
        return file if content == ascii(file).encode() else content  # decoding says why a file cannot be read

    @staticmethod
    def _content(file: Path | bytes) -> bytes:
        try:
            return file if isinstance(file, bytes) else file.read_bytes()
        except OSError:
            return ascii(file).encode()  # `open` reports it, together with every other bad file


@dataclass(frozen=True, eq=False)
class DecodedImages(_Hashed):
    """Anything that gives a Pillow image, an array or a tensor when indexed."""

    items: Any
    bgr: bool = False

    def __len__(self) -> int:
        return len(self.items)

    def open(
        self,
        row: int,
        at_least: int | None = None,
        value_range: ValueRange | None = None,
        decoding: Decoding = DECODING,
    ) -> Image.Image:
        item = self.items[row]
        # A torch Dataset may read a file again, or draw a random transform. One array in memory does neither.
        if self._digests and not isinstance(self.items, np.ndarray) and self._digest(item) != self._digests[row]:
            self._changed_rows.add(row)
        if isinstance(item, Image.Image):
            return to_rgb(item, value_range, decoding, at_least)
        values = image_values(item)
        require(
            value_range or values.dtype == np.uint8 or values.min() >= 0,
            "An image has negative or NaN pixels. Give values from 0 to 1 or to 255: shotgap normalises them itself. "
            f"If they are measurements, give {option('value_range')}.",
        )
        if not value_range and decoding == 1:
            warn_if_darkened(values)
        return self._picture(values, value_range, decoding)

    def deep_values(self, row: int) -> NDArray[Any] | None:
        item = self.items[row]
        if isinstance(item, Image.Image):
            return deep_values_of(item)
        values = image_values(item)
        is_normalised_photo = values.ndim == 3 and values.dtype != np.uint8 and values.min() < 0  # `open` refuses it
        return None if values.dtype == np.uint8 or is_normalised_photo else values

    def has_more_pages(self, row: int) -> bool:
        return False

    def _hash(self, row: int) -> int:
        item = self.items[row]
        if isinstance(item, Image.Image) and needs_correcting(item):  # its digest covers neither profile nor band
            self._corrections[row] = digest(to_rgb(item).tobytes())
        elif not isinstance(item, Image.Image) and overshoots(values := image_values(item)):
            self._corrections[row] = digest(values.tobytes())
        return self._digest(item)

    def _digest(self, item: Any) -> int:
        """Of the 8-bit picture, which every form of an image shares, unless that is too flat to tell images apart."""
        values = deep_values_of(item) if isinstance(item, Image.Image) else image_values(item)
        # Uncorrected, since stored runs and models know their images by it.
        image = (
            to_rgb(item, None, 1) if values is None or isinstance(item, Image.Image) else self._picture(values, None, 1)
        )
        if values is not None and values.dtype != np.uint8:
            is_flat = image.convert("L").getcolors(_FEW_LEVELS) is not None
            if is_flat and not is_eight_bit(values):
                return digest(str(values.shape).encode() + values.tobytes())
        return digest(str(image.size).encode() + image.tobytes())

    def _picture(self, values: NDArray[Any], value_range: ValueRange | None, decoding: Decoding) -> Image.Image:
        pixels = values if values.dtype == np.uint8 else to_eight_bits(values, range_for(values, value_range, decoding))
        if self.bgr and pixels.ndim == 3:
            pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]  # alpha stays last
        return to_rgb(Image.fromarray(pixels), decoding=decoding)


def is_file(item: Any) -> bool:
    """A path, an open file, or a file's bytes."""
    return isinstance(item, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(item, "read")


def source_of(items: Any) -> ImageSource:
    """For files, Pillow images, arrays or tensors. A list may mix them."""
    if isinstance(items, list | tuple) and len(set(map(is_file, items))) > 1:
        return ChainedImages([source_of([item]) for item in items])
    if is_file(items[0]):
        return EncodedImages([_path_or_bytes(items[row]) for row in range(len(items))])
    return DecodedImages(items)


def _path_or_bytes(file: Any) -> Path | bytes:
    if isinstance(file, str | os.PathLike):
        return Path(file)
    if not hasattr(file, "read"):
        return bytes(file)
    require(not isinstance(file, io.TextIOBase), 'An image file is open as text. Open it with "rb".')
    with suppress(AttributeError, io.UnsupportedOperation):  # a download cannot go back, and need not
        file.seek(0)  # `image.save(buffer)` leaves it at the end
    return bytes(file.read())


class ChainedImages:
    """Several sources, end to end."""

    def __init__(self, sources: Sequence[ImageSource], original: object = None) -> None:
        self.sources, self.original = sources, original  # see `EncodedImages`
        self.starts = [0, *accumulate(len(source) for source in sources)]

    def __len__(self) -> int:
        return self.starts[-1]

    def open(self, row: int, at_least: int | None = None, value_range: ValueRange | None = None) -> Image.Image:
        source, own_row = self._holder_of(row)
        return source.open(own_row, at_least, value_range)

    def deep_values(self, row: int) -> NDArray[Any] | None:
        source, own_row = self._holder_of(row)
        return source.deep_values(own_row)

    def has_more_pages(self, row: int) -> bool:
        source, own_row = self._holder_of(row)
        return source.has_more_pages(own_row)

    def digests(self) -> list[int]:
        return [value for source in self.sources for value in source.digests()]

    def has_changed(self) -> bool:
        return any(source.has_changed() for source in self.sources)

    def _holder_of(self, row: int) -> tuple[ImageSource, int]:
        part = bisect_right(self.starts, row) - 1
        return self.sources[part], row - self.starts[part]


def open_for(resize_settings: ResizeSettings, source: ImageSource, row: int) -> Image.Image:
    """As the encoder with those settings takes it. `open` alone gives an image as people should see it."""
    source, row = _origin(source, row)
    if isinstance(source, EncodedImages):
        source = source.with_bands(resize_settings.bands)
    if isinstance(source, EncodedImages | DecodedImages):
        return source.open(row, resize_settings.decode_size, resize_settings.value_range, resize_settings.decoding)
    return source.open(row, resize_settings.decode_size, resize_settings.value_range)


def size_of(source: ImageSource, row: int) -> tuple[int, int]:
    """Its upright width and height."""
    source, row = _origin(source, row)
    if isinstance(source, EncodedImages):
        return upright_size(source.files[row], source.bands)
    return source.open(row, None, (0, 1)).size


def encoded_file(source: ImageSource, row: int) -> Path | bytes | None:
    source, row = _origin(source, row)
    return source.files[row] if isinstance(source, EncodedImages) else None


def corrections_of(source: ImageSource) -> dict[int, int]:
    """The rows whose pixels depend on the decoding. With its digest, each one's number names the corrected pixels."""
    if isinstance(source, ChainedImages):
        parts = zip(source.starts, map(corrections_of, source.sources), strict=False)
        return {start + row: number for start, own in parts for row, number in own.items()}
    return source._corrections if isinstance(source, _Hashed) else {}


def _origin(source: ImageSource, row: int) -> tuple[ImageSource, int]:
    return _origin(*source._holder_of(row)) if isinstance(source, ChainedImages) else (source, row)


class MappedArray:
    """A .npy file that is mapped afresh for each read, so the pages already read leave the process's memory."""

    def __init__(self, path: Path) -> None:
        header = np.load(path, mmap_mode="r")
        self.path, self.shape, self.dtype, self.offset = path, header.shape, header.dtype, header.offset
        keep_for(self, path)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: int | slice | NDArray[np.int64]) -> NDArray[Any]:
        return np.array(np.memmap(str(self.path), self.dtype, "r", self.offset, self.shape)[rows])
