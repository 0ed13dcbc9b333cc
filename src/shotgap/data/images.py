"""Any ordinary image file to upright 8-bit sRGB."""

import re
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from shotgap._utils.messages import option, warn
from shotgap._utils.options.bands import Bands
from shotgap.data import multiband, raw, tiff
from shotgap.data.bands import has_extra_band, warn_of_spare_band, without_measured_band
from shotgap.data.colour import in_srgb, transform_of
from shotgap.data.depth import ValueRange, overshoots, shared_range, to_eight_bits, warn_if_darkened
from shotgap.data.dicom import files as dicom, pixels as dicom_pixels
from shotgap.data.pillow_state import open_bytes, open_image
from shotgap.data.unreadable import TOO_LARGE, UnreadableImageError as UnreadableImageError, refuse_too_large

SUFFIXES = {f".{name}" for name in ("jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "gif", "tif", "tiff")}
SUFFIXES |= {".avif", ".heic", ".heif", ".pgm", ".ppm", *dicom.SUFFIXES}

# An encoder keeps the decoding that it was made with. 1 takes a file's first image and its values as they are.
# 2 makes corrections: it looks behind a preview, leaves out a band that is no transparency, converts to sRGB, lays a
# white drawing over black, and clips values that run a little past 1.
Decoding = Literal[1, 2]
DECODING: Decoding = 2

_DEEP_COLOUR = {1: re.compile(r"RGBA?;16[BLN]"), 2: re.compile(r"RGB[AX]?;16[BLN]")}  # by decoding; X is a spare band
_DEEP_MODES = ("I;16", "I;16B", "I;16L", "I;16N", "I", "F")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, OverflowError, struct.error)
# Of a profile or of transparency, by how a JPEG and a PNG begin.
_MARKS = {b"\xff\xd8\xff": re.compile(b"ICC_PROFILE"), b"\x89PN": re.compile(b"iCCP|tRNS|IHDR.{9}[\4\6]", re.DOTALL)}
_NEARLY_WHITE = 248
_HUGE = 100_000_000  # pixels, past which each converted copy takes hundreds of megabytes
_SHRINK, _STRIP_ROWS = 4, 256
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Header(NamedTuple):
    """What a file says of itself, as text."""

    size: str = ""  # the longer side first, so that turning the camera changes nothing
    camera: str = ""
    day: str = ""


def header_of(file: Path) -> Header:
    if dicom.is_dicom(file):  # whose header is private
        return Header("{} by {}".format(*sorted(dicom.size_of(file), reverse=True)))
    with _opened(_full_image(file)) as image:
        size, exif = f"{max(image.size)} by {min(image.size)}", Image.Exif()
        exif.load(image.info.get("exif", b""))  # `getexif` would decode a whole PNG to look behind its pixels
        taken = str(exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal, ""))
        return Header(
            size, str(exif.get(ExifTags.Base.Model, "")).strip(" \0"), taken[:10].replace(":", "-").strip(" -")
        )


def upright_size(file: Path | bytes, bands: Bands | None = None) -> tuple[int, int]:
    """The width and height that `decode` gives. Of a JPEG, only the header is read."""
    if dicom.is_dicom(file):
        return dicom.size_of(file)
    if _bands_to_read(full := _full_image(file), bands):
        with open_bytes(full) as content:
            return _upright(Image.new("1", multiband.size_of(content)), multiband.orientation_of(content)).size
    with _opened(full) as image:
        if image.format in ("JPEG", "MPO"):
            return _upright(Image.new("1", image.size), _orientation(image)).size
    return decode(file, value_range=(0, 1)).size


def looks_like_image(file: Path) -> bool:
    """For files whose name does not say. Only the header is read."""
    if dicom.is_dicom(file):
        return dicom.has_image(file)
    with suppress(*_DAMAGE), open_bytes(file) as content:
        if raw.is_raw(content) or _is_tiff(file):
            return True
    return _opens(file)


def decode(
    file: Path | bytes,
    at_least: int | None = None,
    value_range: ValueRange | None = None,
    decoding: Decoding = DECODING,
    bands: Bands | None = None,
) -> Image.Image:
    """`at_least` lets a large image be decoded at a fraction of its size, with both sides no shorter than that."""
    if bands and not _is_tiff(file):
        warn(f"{option('bands', bands)} acts on TIFF files. Other images are taken to show those bands already.")
    if dicom.is_dicom(file):  # first, since its preamble may be that of a TIFF
        values = dicom_pixels.values_in(file)
        return _picture_of(values, value_range or shared_range([values], may_be_photos=False), decoding)
    if bands or decoding > 1 or not _opens(file):
        file = _full_image(file)
        if chosen := _bands_to_read(file, bands):
            return _picture_of_bands(file, chosen, value_range, decoding, are_asked_for=bool(bands))
    with _opened(file) as image:
        if at_least:
            image.draft(None, (at_least, at_least))
        is_deep_colour = _is_deep_colour(image, decoding)
        image.load()
        if is_deep_colour and (value_range or np.asarray(image)[..., :3].max() < 64):  # 12-bit data is nearly black
            pixels = np.array(image)
            pixels[..., :3] = to_eight_bits(_deep_colours(image, file), value_range)
            image.paste(Image.fromarray(pixels))
        if image.mode == "F" and not value_range and decoding == 1:
            warn_if_darkened(np.asarray(image))
        is_huge = image.width * image.height > _HUGE and image.mode not in _DEEP_MODES
        if is_huge and at_least and min(image.size) >= _SHRINK * at_least:
            return _upright(_shrunk(image, decoding), _orientation(image))
        return to_rgb(image, value_range, decoding, at_least)


def may_be_corrected(content: bytes) -> bool:
    """False only where every decoding gives the same pixels. Every file is asked, so the usual ones are not opened."""
    if (marks := _MARKS.get(content[:3])) and not marks.search(content):
        return False
    if dicom.is_dicom(content):
        return False
    try:
        with _opened(content) as image:
            return needs_correcting(image) or _full_image(content) is not content or bool(_bands_to_read(content))
    except UnreadableImageError:
        return True


def needs_correcting(image: Image.Image) -> bool:
    """As far as its header shows."""
    return transform_of(image) is not None or has_extra_band(image) or image.has_transparency_data or image.mode == "F"


def range_for(values: NDArray[Any], value_range: ValueRange | None, decoding: Decoding) -> ValueRange | None:
    return (0, 1) if value_range is None and decoding > 1 and overshoots(values) else value_range


def deep_values_in(file: Path | bytes, bands: Bands | None = None) -> NDArray[Any] | None:
    """The values as they are stored. None for an 8-bit image, of which only the header is read."""
    if dicom.is_dicom(file):
        return _if_deep(dicom_pixels.values_in(file))
    if chosen := _bands_to_read(file := _full_image(file), bands):
        with _refusing(file), open_bytes(file) as content:
            return _if_deep(multiband.read_bands(content, chosen))
    with _opened(file) as image:
        return _deep_colours(image, file) if _is_deep_colour(image) else deep_values_of(image)


def deep_values_of(image: Image.Image) -> NDArray[Any] | None:
    return np.asarray(image) if image.mode in _DEEP_MODES else None


def has_more_pages(file: Path | bytes, bands: Bands | None = None) -> bool:
    if dicom.is_dicom(file):
        return dicom.has_more_frames(file)
    if _bands_to_read(file := _full_image(file), bands):
        with open_bytes(file) as content:
            return multiband.has_more_planes(content)
    with _opened(file) as image:
        return bool(getattr(image, "is_animated", False))


def to_rgb(
    image: Image.Image,
    value_range: ValueRange | None = None,
    decoding: Decoding = DECODING,
    at_least: int | None = None,
) -> Image.Image:
    image.load()  # a TIFF turns itself as it loads
    orientation, transform = _orientation(image), transform_of(image) if decoding > 1 else None
    if image.mode in _DEEP_MODES:
        values = np.asarray(image)
        image = Image.fromarray(to_eight_bits(values, range_for(values, value_range, decoding)))
    if decoding > 1:
        image = _with_white_drawing_shown(without_measured_band(image))
    if transform is None:
        return _upright(_over_white(image), orientation)
    if image.mode != transform.input_mode or image.has_transparency_data:
        image = _over_white(image)  # which is white in every space
    if at_least and (factor := min(image.size) // at_least) > 1:
        image = image.reduce(factor)  # converting costs more than decoding
    return _upright(in_srgb(image, transform), orientation)


def _is_tiff(file: Path | bytes) -> bool:
    with suppress(*_DAMAGE), open_bytes(file) as content:
        return content.read(4) in tiff.SIGNATURES
    return False


def _bands_to_read(file: Path | bytes, asked_for: Bands | None = None) -> Bands | None:
    """None for a file that Pillow is to read."""
    if _is_tiff(file):
        with suppress(*_DAMAGE), open_bytes(file) as content:  # opening it says what is wrong
            return asked_for or multiband.unasked_bands(content)
    return None


def _picture_of_bands(
    file: Path | bytes, bands: Bands, value_range: ValueRange | None, decoding: Decoding, *, are_asked_for: bool
) -> Image.Image:
    with _refusing(file), open_bytes(file) as content:
        if not are_asked_for and tiff.band_count(content) > len(bands):
            warn_of_spare_band()
        picture = _picture_of(multiband.read_bands(content, bands), value_range, decoding)
        return _upright(picture, multiband.orientation_of(content))


def _picture_of(values: NDArray[Any], value_range: ValueRange | None, decoding: Decoding) -> Image.Image:
    pixels = values if values.dtype == np.uint8 else to_eight_bits(values, range_for(values, value_range, decoding))
    return Image.fromarray(pixels).convert("RGB")


def _if_deep(values: NDArray[Any]) -> NDArray[Any] | None:
    return None if values.dtype == np.uint8 else values


def _opens(file: Path | bytes) -> bool:
    try:
        with open_image(file):
            return True
    except (*_DAMAGE, Image.DecompressionBombError, Image.DecompressionBombWarning):
        return False


def _full_image(file: Path | bytes) -> Path | bytes:
    """The file itself, unless Pillow would find only a preview in it, or nothing."""
    with suppress(*_DAMAGE), open_bytes(file) as content:  # opening it says what is wrong
        if raw.is_raw(content):
            content.seek(0)
            if (preview := raw.preview_in(content.read())) is None:
                raise UnreadableImageError("a camera RAW file with no large preview: develop it to JPEG or TIFF")
            return preview
        content.seek(0)
        if content.read(4) in tiff.SIGNATURES:
            return tiff.behind_preview(content) or file
    return file


@contextmanager
def _opened(file: Path | bytes) -> Iterator[ImageFile.ImageFile]:
    with _refusing(file), open_image(file) as image:
        refuse_too_large(image.width * image.height)
        yield image


@contextmanager
def _refusing(file: Path | bytes) -> Iterator[None]:
    """Whatever goes wrong with the image inside the block becomes an UnreadableImageError."""
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableImageError(TOO_LARGE) from error
    except MemoryError as error:
        raise UnreadableImageError("too large for the free memory") from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError(_why_unidentified(file)) from error
    except _DAMAGE as error:
        raise UnreadableImageError(getattr(error, "strerror", None) or f"damaged: {error}") from error


def _why_unidentified(file: Path | bytes) -> str:
    with suppress(*_DAMAGE), open_bytes(file) as content:
        if not content.read(1):
            return "empty"
    return "not an image"


def _orientation(image: Image.Image) -> Any:
    """ImageOps.exif_transpose writes the other tags out again, and fails on any that a camera got wrong."""
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except _DAMAGE:
        return None


def _upright(image: Image.Image, orientation: Any) -> Image.Image:
    return image.transpose(_TO_UPRIGHT[orientation]) if orientation in _TO_UPRIGHT else image


def _with_white_drawing_shown(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data or np.asarray(_over_white(image)).min() < _NEARLY_WHITE:
        return image
    drawing = image.convert("RGBA")
    if drawing.getchannel("A").getbbox() is None:  # nothing is drawn
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), drawing).convert("RGB")


def _over_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _shrunk(image: Image.Image, decoding: Decoding) -> Image.Image:
    """Converted a strip at a time, so that the image is in memory only once."""
    if decoding > 1:
        image = without_measured_band(image)
    transform = transform_of(image) if decoding > 1 else None
    small = Image.new("RGB", (-(-image.width // _SHRINK), -(-image.height // _SHRINK)))
    for top in range(0, image.height, _STRIP_ROWS):
        strip = image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height)))
        strip = (strip if transform and strip.mode == "CMYK" else _over_white(strip)).reduce(_SHRINK)
        small.paste(in_srgb(strip, transform) if transform else strip, (0, top // _SHRINK))
    return small


def _is_deep_colour(unloaded: ImageFile.ImageFile, decoding: Decoding = DECODING) -> bool:
    layouts = (str(tile.args) for tile in unloaded.tile)
    return unloaded.mode in ("RGB", "RGBA") and any(map(_DEEP_COLOUR[decoding].search, layouts))


def _deep_colours(image: Image.Image, file: Path | bytes) -> NDArray[np.uint16]:
    """Pillow keeps only the high byte of 16-bit colour. Decoding again in the other byte order gives the low one."""

    def reverse(mode: str) -> str:
        order = mode[-1].replace("N", "L" if sys.byteorder == "little" else "B")
        return mode[:-1] + ("B" if order == "L" else "L")

    with open_image(file) as again:
        again.tile = [
            tile._replace(
                args=(reverse(tile.args[0]), *tile.args[1:])
                if isinstance(tile.args, tuple)
                else reverse(str(tile.args))
            )
            for tile in again.tile
        ]
        return np.asarray(np.asarray(image, dtype=np.uint16) << 8 | np.asarray(again))[..., :3]
