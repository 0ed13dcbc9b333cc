"""What is left of a picture when its lighting is taken away."""

import numpy as np
from scipy import ndimage

from shotgap.data.dataset import Array


def detail_of(thumbnails: Array, finest: float, coarsest: float) -> Array:
    """The structure between two sizes, in pixels. Its contrast is evened out, or one strong edge would decide all."""
    grey = thumbnails.astype(np.float32)
    detail = _blurred(grey, finest) - _blurred(grey, coarsest)
    return np.asarray(detail / (np.sqrt(_blurred(detail**2, 3)) + 0.2 * detail.std(axis=(1, 2), keepdims=True) + 1e-6))


def _blurred(images: Array, radius: float) -> Array:
    return np.asarray(ndimage.gaussian_filter(images, (0, radius, radius)))
