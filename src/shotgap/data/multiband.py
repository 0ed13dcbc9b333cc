"""TIFF files of any number of bands, through tifffile. Pillow refuses most of them, and reads a part of the others."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags

from shotgap._utils.messages import count, option
from shotgap._utils.options.bands import Bands
from shotgap.data import tiff
from shotgap.data.arrays import MOST_BANDS
from shotgap.data.unreadable import UnreadableImageError, refuse_too_large

if TYPE_CHECKING:
    from tifffile import TiffPageSeries

_RGB, _CMYK = 2, 5  # as photometric interpretations
_COLOURS = {0: 1, 1: 1, 3: 1, _CMYK: 4}  # how many bands they take; any other takes three
_PLANAR, _UNSIGNED, _ALPHA = 2, 1, {1, 2}
_BAND_AXES = "CSIQ"  # in tifffile's letters: a microscope's channels, the samples of a pixel, or else the pages

Tag = ExifTags.Base


def unasked_bands(content: IO[bytes]) -> Bands | None:
    """Those of a colour image that Pillow cannot read. None for one that it can."""
    tags = next(tiff.directories(content))
    bands, kind = int(tags.get(Tag.SamplesPerPixel, 1)), tags.get(Tag.PhotometricInterpretation)
    colours = _COLOURS.get(kind, 3)  # type: ignore[arg-type]
    has_alpha = not _ALPHA.isdisjoint(tags.get(Tag.ExtraSamples, ()))
    if bands > colours + (colours > 1 or has_alpha):
        example = option("bands", (bands, 1, 2) if bands > 3 else (1, 2, bands))
        raise UnreadableImageError(f"a TIFF of {bands} bands: choose three to show, or one, as in {example}")
    depth, is_planar = max(tags.get(Tag.BitsPerSample, (1,))), tags.get(Tag.PlanarConfiguration) == _PLANAR
    is_unsigned = set(tags.get(Tag.SampleFormat, ())) <= {_UNSIGNED}
    return (1, 2, 3) if kind == _RGB and (depth > (8 if is_planar else 16) or not is_unsigned) else None


def read_bands(content: IO[bytes], bands: Bands) -> NDArray[Any]:
    """The values as they are stored, as (height, width, 3) or (height, width)."""
    with _first_series(content) as series:
        band, down, across = _axes(series)
        held = 1 if band is None else series.shape[band]
        if max(bands) > held:
            raise UnreadableImageError(f"a TIFF of {count(held, 'band')}, which has no band {max(bands)}")
        refuse_too_large(math.prod(series.shape) // min(held, 4))  # all of it is read
        values = series.asarray(maxworkers=1)
    if band is None:
        values, band = values[..., None], values.ndim
    values = np.moveaxis(values, (down, across, band), (-3, -2, -1))
    chosen = values[(0,) * (values.ndim - 3)][..., [number - 1 for number in bands]]
    if chosen.dtype.kind == "c":
        raise UnreadableImageError("a TIFF of complex numbers: save their magnitude")
    chosen = chosen.astype(np.uint8) * 255 if chosen.dtype == bool else chosen
    return np.asarray(chosen[..., 0] if len(bands) == 1 else chosen)


def size_of(content: IO[bytes]) -> tuple[int, int]:
    """The width and height, as they are stored."""
    with _first_series(content) as series:
        _, down, across = _axes(series)
        return series.shape[across], series.shape[down]


def has_more_planes(content: IO[bytes]) -> bool:
    """Besides the bands, as in a stack through depth or time."""
    with _first_series(content) as series:
        return any(length > 1 for axis, length in enumerate(series.shape) if axis not in _axes(series))


def orientation_of(content: IO[bytes]) -> Any:
    return next(tiff.directories(content)).get(Tag.Orientation)


def _axes(series: "TiffPageSeries") -> tuple[int | None, int, int]:
    """The places of the bands, the rows and the columns."""
    if series.axes == "QYX" and series.shape[2] <= MOST_BANDS < min(series.shape[:2]):
        return 2, 0, 1  # tifffile writes (height, width, bands) as a page for each row, unless it is told otherwise
    band = next((series.axes.index(name) for name in _BAND_AXES if name in series.axes), None)
    return band, series.axes.index("Y"), series.axes.index("X")


@contextmanager
def _first_series(content: IO[bytes]) -> Iterator["TiffPageSeries"]:
    from tifffile import TiffFile

    content.seek(0)
    try:
        with TiffFile(content, _multifile=False) as file:  # an OME-TIFF may name others, which its digest omits
            yield file.series[0]
    except (UnreadableImageError, MemoryError):
        raise
    except Exception as error:  # on a damaged file, it and its codecs raise nearly anything
        if "imagecodecs" in str(error) and not find_spec("imagecodecs"):
            raise UnreadableImageError("a TIFF whose compression needs a library: pip install imagecodecs") from error
        raise UnreadableImageError(f"damaged: {error}") from error
