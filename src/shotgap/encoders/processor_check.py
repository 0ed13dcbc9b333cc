"""Our preprocessing, held against a model's own processor. What that does to a few images counts, not its settings."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from PIL import Image

from shotgap.data.dataset import Array
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders.preprocessing import Preprocessing

Processor = Callable[[Image.Image], Array]  # to (3, height, width)

_COLOURS = ((0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (40, 200, 130))
# In grey levels. Pillow and torchvision round differently as they resize.
_COLOUR_TOLERANCE, _RESIZING_TOLERANCE = 0.1, 1.0


def matched_to(process: Processor, declared: Preprocessing) -> tuple[Preprocessing, str | None]:
    """The declared preprocessing, corrected where the processor does otherwise; and any difference that is left."""
    outputs = [process(Image.new("RGB", (64, 64), colour)) for colour in _COLOURS]
    height, width = outputs[0].shape[1:]
    values = np.array([output[:, height // 2, width // 2] for output in outputs], dtype=np.float64)

    candidates = (declared, *_measured_colours(declared, values))
    coloured = next(
        (one for one in candidates if np.abs(_pixels(values, one) - _COLOURS).max() < _COLOUR_TOLERANCE), None
    )
    if coloured is None:
        return declared, "changes colours in a way that no mean, deviation and channel order give"
    if height != width:
        return coloured, f"gives images of {width} by {height} pixels, and shotgap gives squares"
    resize_settings = _matched_resizing(
        lambda image: _pixels(np.moveaxis(process(image), 0, 2), coloured), declared.resize_settings, width
    )
    if resize_settings is None:
        return coloured, "frames images in a way that no resize and centre crop give"
    return replace(coloured, resize_settings=resize_settings), None


def _pixels(values: Array, preprocessing: Preprocessing) -> Array:
    """What the preprocessing would turn into these values: (..., 3), from 0 to 255."""
    pixels: Array = 255 * (values * preprocessing.std + preprocessing.mean)
    return pixels[..., ::-1] if preprocessing.bgr else pixels


def _measured_colours(declared: Preprocessing, values: Array) -> Iterator[Preprocessing]:
    """From black and the three primaries, in either order of the channels."""
    black, primaries = values[0], values[1:4]
    for bgr in (False, True):
        gain = np.diagonal(primaries[::-1] if bgr else primaries) - black
        if gain.all():
            yield replace(declared, mean=_rounded(-black / gain), std=_rounded(1 / gain), bgr=bgr)


def _rounded(values: Array) -> tuple[float, ...]:
    """They go into fingerprints, which must not depend on a machine's last bits."""
    return tuple(float(f"{value:.5g}") + 0.0 for value in values)


def _matched_resizing(
    frame: Callable[[Image.Image], Array], declared: ResizeSettings, size: int
) -> ResizeSettings | None:
    side = 2 * size
    noise = np.random.default_rng(0).integers(0, 256, (max(4, size // 6), max(4, size // 6), 3), dtype=np.uint8)
    texture = Image.fromarray(noise).resize((side, side), Image.Resampling.BICUBIC)
    theirs = frame(texture)
    if theirs.shape != (size, size, 3):  # it keeps each image's own size
        return None

    def gap(resize_settings: ResizeSettings) -> float:
        return float(np.abs(resize_settings.apply(texture) - theirs).mean())

    if declared.size == size and gap(declared) < _RESIZING_TOLERANCE:
        return declared
    # A ramp from black to white shows how much of the width is kept.
    ramp = np.broadcast_to(np.linspace(0, 255, side).round().astype(np.uint8)[:, None], (side, side, 3))
    kept = np.polyfit(np.arange(size) / size, frame(Image.fromarray(ramp))[size // 2, :, 0] / 255, 1)[0]
    about = round(size / np.clip(kept, 0.25, 1))
    filters = dict.fromkeys((declared.interpolation, "bicubic", "bilinear", "nearest", "lanczos"))
    settings = product(filters, range(max(size, about - 2), about + 3), (True, False))
    best = min((ResizeSettings(size, "crop", *setting) for setting in settings), key=gap)
    return best if gap(best) < _RESIZING_TOLERANCE else None
