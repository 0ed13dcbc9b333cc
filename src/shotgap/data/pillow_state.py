"""Opening images past Pillow's limit and formats, and leaving its settings as the host program had them."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from PIL import Image, ImageFile, PngImagePlugin, UnidentifiedImageError

MAX_PIXELS = 500_000_000  # the largest cameras give 400 million, by pixel shift
_MAX_PNG_CHUNK = 64 * 2**20

# Pillow would also open EPS, by running Ghostscript on it.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM")


class _RaisedLimits:
    """Pillow's own limits refuse a phone's 200-megapixel photo, and a PNG with a printer's colour profile.

    They are global, so the last reader out restores them.
    """

    def __init__(self) -> None:
        self._lock, self._readers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._readers:
                self._hosts_limits = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
                if Image.MAX_IMAGE_PIXELS is not None:
                    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
                PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _MAX_PNG_CHUNK)
            self._readers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._readers -= 1
            if not self._readers:
                Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = self._hosts_limits


raised_limits = _RaisedLimits()


def open_bytes(file: Path | bytes) -> IO[bytes]:
    return io.BytesIO(file) if isinstance(file, bytes) else file.open("rb")


@contextmanager
def open_image(file: Path | bytes) -> Iterator[ImageFile.ImageFile]:
    """Only the header is read. Load the pixels inside the block."""
    with raised_limits, open_bytes(file) as content:
        try:
            image = Image.open(content, formats=_FORMATS)
        except UnidentifiedImageError:
            # Registering this plug-in would change what the host's own Image.open does.
            from pillow_heif import HeifImageFile, is_supported

            content.seek(0)
            if not is_supported(content):
                raise
            image = HeifImageFile(content)
        with image:
            yield image
