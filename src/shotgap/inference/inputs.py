"""From whatever a model is asked about to datasets of images or features, a little at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shotgap._utils.messages import command, count, require
from shotgap._utils.options.read import ReadOptions
from shotgap.data.arrays import as_array, is_torch, unnested
from shotgap.data.chosen_bands import reading_for, with_bands
from shotgap.data.dataset import Array, Dataset
from shotgap.data.resizing import ResizeSettings
from shotgap.data.stream import stream

# How many are answered at a time.
_FEATURE_ROWS = 1024
_IMAGES = 128
_PIXEL_BYTES = 2**26

_LONGEST_FRAME = 3  # times its shorter side


def read_inputs(
    inputs: Any, resize_settings: ResizeSettings | None, width: int, reading: ReadOptions
) -> Iterator[Dataset]:
    """For a model with those settings, whose first encoder gives features of that width."""
    if isinstance(inputs, Dataset):  # which has been read, and described to the user
        parts: Iterator[Dataset] = iter([inputs])
    else:
        parts = stream(_batched(unnested(inputs), resize_settings, width), reading_for(resize_settings, reading))
    return (check_takes(data, resize_settings) for data in parts)


def check_takes(data: Dataset, resize_settings: ResizeSettings | None) -> Dataset:
    """The data, showing the model's own bands."""
    require(
        data.images is None or resize_settings is not None,
        f"The model was fitted on a feature file, so it takes features. Run {command('embed')} on the images first.",
    )
    return with_bands(data, resize_settings.bands) if resize_settings else data


def batch_rows(data: Dataset, decoded_at_once: Sequence[ResizeSettings] = ()) -> list[Array]:
    each = sum(math.prod(one.shape) for one in decoded_at_once)
    length = _FEATURE_ROWS if data.images is None else int(np.clip(_PIXEL_BYTES // max(1, each), 1, _IMAGES))
    return np.split(np.arange(len(data)), range(length, len(data), length))


def _batched(inputs: Any, resize_settings: ResizeSettings | None, width: int) -> Any:
    """One row of features, or one grey image, as a batch of one. Only the model can tell what an array is meant as."""
    if not (isinstance(inputs, np.ndarray) or is_torch(inputs)):
        return inputs
    if resize_settings is None:
        return inputs[None] if inputs.ndim == 1 else inputs
    if inputs.ndim != 2 or not (values := as_array(inputs)).size or values.dtype.kind not in "buif":
        return inputs
    way_out = "For one grey image, give [array]."
    require(
        not _may_be_features(values, resize_settings, width),
        f"An array of shape {values.shape} with values from {values.min():.3g} to {values.max():.3g} could be "
        f"features, which this model takes only as {command('embed')} gives them, with their encoder. {way_out}",
    )
    require(
        not _may_be_flattened(values, resize_settings),
        f"An array of shape {values.shape} could be {count(len(values), 'flattened image')}. "
        f"Reshape those to (images, height, width, channels). {way_out}",
    )
    return [inputs]


def _may_be_features(values: Array, resize_settings: ResizeSettings, width: int) -> bool:
    if values.min() >= 0 and (values.dtype.kind != "f" or (values.round() == values).all()):
        return False
    are_pixels = resize_settings.value_range is not None or 0 <= values.min() <= values.max() <= 1
    return values.shape[1] == width or not are_pixels


def _may_be_flattened(values: Array, resize_settings: ResizeSettings) -> bool:
    """Each row could be a square image: of the model's own size, or of any where the array is too long for a frame."""
    length = values.shape[1]
    if length == 3 * resize_settings.size**2:
        return True
    is_square = any(length == channels * math.isqrt(length // channels) ** 2 for channels in (1, 3))
    return is_square and max(values.shape) > _LONGEST_FRAME * min(values.shape)
