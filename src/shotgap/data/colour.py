"""Embedded colour profiles. Encoders learned on sRGB, and the same numbers mean other colours in another space."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from shotgap._utils.messages import warn

_SPACES = {"RGB": "RGB ", "L": "GRAY", "CMYK": "CMYK"}  # by Pillow's mode
_ROUNDING = 1  # grey level, by which the many profiles of sRGB differ


def transform_of(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    """To sRGB. None where the image is to be taken as it is. Only the header is read."""
    profile = image.info.get("icc_profile")
    if not profile or not isinstance(profile, bytes):
        return None
    is_grey = image.mode != "P" and Image.getmodebase(image.mode) == "L"
    return _transform(profile, "CMYK" if image.mode == "CMYK" else "L" if is_grey else "RGB")


def in_srgb(image: Image.Image, transform: ImageCms.ImageCmsTransform) -> Image.Image:
    converted = transform.apply(image if image.mode == transform.input_mode else image.convert(transform.input_mode))
    converted.info.clear()
    return converted


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if source.profile.xcolor_space != _SPACES[mode]:  # left behind by a program that changed the mode
            return None
        # Optimising would interpolate between a few greys, which is 10 levels off in the shadows.
        flags = ImageCms.Flags.BLACKPOINTCOMPENSATION | (ImageCms.Flags.NOOPTIMIZE if mode == "L" else 0)
        intent = ImageCms.Intent.RELATIVE_COLORIMETRIC
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", intent, flags=flags)
    except (OSError, UnicodeError, ImageCms.PyCMSError):
        warn("An image's colour profile is damaged, so its colours are taken as sRGB, as a browser takes them.")
        return None
    return None if _changes_nothing(transform) else transform


def _changes_nothing(transform: ImageCms.ImageCmsTransform) -> bool:
    """A profile's name does not tell, so a grid of colours is tried."""
    levels = np.arange(0, 256, 17, dtype=np.uint8)
    grid = Image.fromarray(np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3))
    grid = grid.convert(transform.input_mode)
    change = np.asarray(transform.apply(grid), dtype=int) - np.asarray(grid.convert("RGB"))
    return bool(np.abs(change).max() <= _ROUNDING)
