"""Arrays in OpenCV's order of channels. An array cannot tell its own order, so the caller does."""

from dataclasses import replace
from typing import Any

from shotgap._utils.messages import option, require
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import chained
from shotgap.data.resizing import ResizeSettings
from shotgap.data.sources import ChainedImages, DecodedImages, ImageSource
from shotgap.inference.inputs import read_inputs


def in_rgb(
    inputs: Any, channel_order: str, resize_settings: ResizeSettings | None, width: int, reading: ReadOptions
) -> Any:
    """The inputs of such a model. Files and Pillow images know their order, and keep it."""
    order = str(channel_order).lower()
    require(order in ("rgb", "bgr"), f"{option('channel_order', channel_order)} is unknown. Use rgb or bgr.")
    if order == "rgb":
        return inputs
    parts = list(read_inputs(inputs, resize_settings, width, reading))
    require(
        all(part.images is not None for part in parts),
        f"{option('channel_order')} is for images, and these are features. Leave it out.",
    )
    data = chained(parts)
    assert data.images is not None
    return replace(data, images=_swapped(data.images))


def _swapped(source: ImageSource) -> ImageSource:
    if isinstance(source, ChainedImages):
        return ChainedImages([_swapped(part) for part in source.sources])
    return replace(source, bgr=True) if isinstance(source, DecodedImages) else source
