"""Camera RAW files. The sensor's values are no picture yet, but most cameras store the JPEG that they made of them."""

import io
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import IO

from PIL import ExifTags, Image, JpegImagePlugin

from shotgap.data import tiff

_SUFFIXES = {f".{name}" for name in ("3fr", "arw", "cr2", "cr3", "crw", "dng", "erf", "iiq", "mrw", "nef", "nrw")}
_SUFFIXES |= {".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw", ".x3f"}
_DEVELOPED = (".jpg", ".jpeg", ".heic", ".hif", ".tif", ".tiff", ".png")

# Canon's three, Olympus, Panasonic, Fujifilm, Phase One, Minolta and Sigma. The other makers write a plain TIFF.
_SIGNATURE = re.compile(
    rb"II\*\0.{4}CR|.{4}ftypcrx |II.{4}HEAPCCDR|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD-RAW|II\*\0.{4}IIII|\0MRM|FOVb", re.DOTALL
)
_SENSOR_DATA = (32803, 34892)  # as a TIFF's photometric interpretation: a colour filter array, or linear raw
_JPEG = re.compile(rb"\xff\xd8\xff[\xc0\xc4\xdb\xe0-\xef\xfe]")
_TAGS = re.compile(rb"II(?:\*\0|R[OS]|U\0)|MM(?:\0\*|OR)")
_HEADER_BYTES = 2**18
_LEAST_SIDE = 1000  # pixels, of a preview's longer side: more than a thumbnail or a tile of the sensor's data has


def is_raw(content: IO[bytes]) -> bool:
    content.seek(0)
    start = content.read(16)
    if _SIGNATURE.match(start):
        return True
    directories = tiff.directories(content) if start.startswith(tiff.SIGNATURES) else ()
    return any(one.get(ExifTags.Base.PhotometricInterpretation) in _SENSOR_DATA for one in directories)


def has_developed_twin(file: Path) -> bool:
    """Whether this is the RAW half of a pair, such as a camera saves under RAW+JPEG."""
    if file.suffix.lower() not in _SUFFIXES:
        return False
    return any(file.with_suffix(spelt).is_file() for suffix in _DEVELOPED for spelt in (suffix, suffix.upper()))


def preview_in(content: bytes) -> bytes | None:
    """The largest JPEG, with the camera's orientation. Each maker lists it in another place, so it is searched for."""
    previews = []
    for start in (match.start() for match in _JPEG.finditer(content)):
        with suppress(OSError, SyntaxError, ValueError):  # sensor data
            header = JpegImagePlugin.JpegImageFile(io.BytesIO(content[start : start + _HEADER_BYTES]))
            if header.mode == "RGB" and max(header.size) >= _LEAST_SIDE:
                previews.append((max(header.size), start, ExifTags.Base.Orientation in header.getexif()))
    if not previews:
        return None
    _, start, is_oriented = max(previews)
    return content[start:] if is_oriented else b"\xff\xd8" + _orientation_segment(content) + content[start + 2 :]


def _orientation_segment(content: bytes) -> bytes:
    """The first tags in any RAW file are laid out as a TIFF's, under a signature that may be the maker's own."""
    if (found := _TAGS.search(content, 0, _HEADER_BYTES)) is None:
        return b""
    signature = b"II*\0" if found[0].startswith(b"II") else b"MM\0*"
    tags, exif = next(tiff.directories(io.BytesIO(signature + content[found.end() :]))), Image.Exif()
    exif[ExifTags.Base.Orientation] = tags.get(ExifTags.Base.Orientation, 1)
    return b"\xff\xe1" + struct.pack(">H", len(exif.tobytes()) + 2) + exif.tobytes()
