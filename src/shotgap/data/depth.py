"""Pixels of more than eight bits, and how they become the eight that an encoder takes."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shotgap._utils.messages import warn

ValueRange = tuple[float, float]  # the values that become black and white

_NO_DATA = (-9999, -32768)  # how rasters mark a gap, as they do with the ends of float32
_LARGEST_VALUE = 1e30
_OUTLIERS = 0.001  # of an image's pixels, at each end
_OVERSHOOT = 1.05  # resampling rings a little past white
_NEARLY_BLACK = 4  # of 255
_DIGITS = 4
_LEAST_FILL = 1 / 4  # of a sensor's depth, for the data to be shown on that scale


def to_eight_bits(values: NDArray[Any], value_range: ValueRange | None = None) -> NDArray[np.uint8]:
    """Without a range, the image is scaled alone, by the smallest usual depth that holds it."""
    if value_range is None:
        finite = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0).clip(min=0)
        white = _usual_white(float(finite.max()), is_float=values.dtype.kind == "f")
        return np.asarray(np.rint(finite * (255 / white)), dtype=np.uint8)
    black, white = value_range
    clipped = np.nan_to_num(values.astype(np.float64), nan=black).clip(black, white)
    return np.asarray(np.rint((clipped - black) * (255 / (white - black))), dtype=np.uint8)


def overshoots(values: NDArray[Any]) -> bool:
    """Whether it runs a little past a white of 1, as after resampling or sharpening."""
    return values.dtype.kind == "f" and 1 < np.nanmax(values, initial=0) < _NEARLY_BLACK and not is_eight_bit(values)


def warn_if_darkened(values: NDArray[Any]) -> None:
    """For an image that is scaled alone, under the first decoding."""
    if overshoots(values):
        warn(
            "An image has values a little over 1, which a model from an earlier release takes for nearly black. "
            "Clip it to 1, or fit the model again."
        )


def is_eight_bit(values: NDArray[Any]) -> bool:
    """Whether these are the 256 ordinary levels, held in a wider type or divided by 255."""
    levels = values * 255.0 if values.dtype.kind == "f" and values.max() <= 1 else values
    return bool(levels.min() >= 0 and levels.max() <= 255 and np.allclose(levels, np.rint(levels), rtol=0, atol=1e-3))


def shared_range(images: Iterable[NDArray[Any]], *, may_be_photos: bool = True) -> ValueRange | None:
    """One range for all these images. None for photos, which a program may hold on a scale of 1 or of 255."""
    ends, is_float, all_eight_bit = [], False, may_be_photos
    for values in images:
        is_float |= values.dtype.kind == "f"
        all_eight_bit = all_eight_bit and is_eight_bit(values)
        if len(measured := values[(np.abs(values.astype(np.float64)) < _LARGEST_VALUE) & ~np.isin(values, _NO_DATA)]):
            ordered, outliers = np.sort(measured), min(int(np.ceil(_OUTLIERS * len(measured))), len(measured) // 2)
            ends.append(ordered[[0, outliers, -1 - outliers, -1]].astype(np.float64))
    if all_eight_bit or not ends:
        return None
    least, low = np.min(ends, axis=0)[:2].tolist()
    high, most = np.max(ends, axis=0)[2:].tolist()
    if high == low:  # the few pixels that differ are all there is to see
        low, high = least, most
    # A stuck pixel must not squeeze the rest, and a small hot spot must still stand out from it.
    least, most = max(least, low - (high - low)), min(most, high + (high - low))
    white = _usual_white(high / _OVERSHOOT if is_float else high, is_float=is_float)
    if low >= white * (1 - _OVERSHOOT) and high - low >= _LEAST_FILL * white and white <= 65535:
        own_whites = {_usual_white(brightest, is_float=is_float) for *_, brightest in ends}
        return None if may_be_photos and own_whites in ({1}, {255}) else (0.0, float(white))
    if most == least:
        return None
    decimals = _DIGITS - math.ceil(math.log10(most - least))  # so that it can be shown, and typed again
    return round(least, decimals), round(most, decimals)


def _usual_white(brightest: float, *, is_float: bool) -> float:
    """Files rarely say how deep the sensor was."""
    depths = [255, 1023, 4095, 16383, 65535, brightest]
    return next(white for white in ([1, *depths] if is_float else depths) if white >= brightest)
