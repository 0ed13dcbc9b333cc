"""Pixels in an array, a tensor or nested lists: which axis is which, and whether they are one image or many."""

import sys
from contextlib import suppress
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shotgap._utils.messages import require, warn

_CHANNELS = (1, 3, 4)
MOST_BANDS = 13  # of a satellite's image


def is_torch(value: object, kind: str = "Tensor") -> bool:
    """`isinstance` for a class of torch's, without importing it: whoever holds such a value has done that."""
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, attrgetter(kind)(torch))


def as_array(values: Any) -> NDArray[Any]:
    if is_torch(values):
        values = values.detach().cpu()
        values = values.float() if str(values.dtype) == "torch.bfloat16" else values  # which NumPy lacks
    return np.asarray(values)


def unnested(values: Any) -> Any:
    """Nested lists of numbers, as `frame.tolist()` gives them, become their array again. Anything else stays."""
    innermost = values
    while isinstance(innermost, list) and innermost:
        innermost = innermost[0]
    if isinstance(values, list) and isinstance(innermost, Real):
        with suppress(ValueError, TypeError):  # images of several sizes or kinds, or pairs
            if (array := np.array(values)).dtype.kind in "buif":
                return array
    return values


def image_values(item: Any) -> NDArray[Any]:
    """One image, as (height, width) or (height, width, channels)."""
    values = as_array(item)
    if values.ndim == 3 and values.shape[0] in _CHANNELS and values.shape[2] not in _CHANNELS:
        values = values.transpose(1, 2, 0)
    require(
        values.dtype.kind in "buif" and (values.ndim == 2 or (values.ndim == 3 and values.shape[2] in _CHANNELS)),
        f"An array of shape {values.shape} is not an image. Give (height, width) or (height, width, 3).",
    )
    if values.dtype == bool:
        values = values.astype(np.uint8) * 255
    return values[..., 0] if values.shape[2:] == (1,) else values


def is_one_image(values: Any) -> bool:
    """Three axes may also be a stack of grey images. Where the shape leaves that open, the caller is told."""
    first, middle, last = shape = tuple(values.shape)
    if last in _CHANNELS:
        return True
    require(
        last > MOST_BANDS or last >= min(first, middle),
        f"An array of shape {shape} looks like one image with {last} channels, and an image has 1, 3 or 4. "
        f"Keep the three that show most. For {first} narrow grey images, give list(array).",
    )
    if first not in (3, 4):
        return False
    is_one = first == 3 or is_torch(values)  # where channels first is the custom
    warn(
        f"An array of shape {shape} is read as {'one colour image' if is_one else 'four grey images'}. "
        f"To say which it is, give [array] for one colour image, or list(array) for {first} grey ones."
    )
    return is_one
