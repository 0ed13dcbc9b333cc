"""Whether two pictures that match are one photo, or two things that look alike.

Parts of one type share every edge. Between the edges each photo has its own grain, which only a copy repeats. So the
two are laid exactly on each other, and compared where they are plainest.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from shotgap.data.dataset import Array

_BLURS = (3, 3, 3, 1.5, 1.5, 1.5)  # pixels, at each step of the alignment
_BORDER = 0.92  # of the way from the centre
_PLAINEST = 0.25  # of the pixels
_BLANK = 0.03  # grey levels
_SHARED = 0.3  # a correlation


class Match(NamedTuple):
    first: int
    second: int
    warp: Array  # (2, 3), roughly: from (x, y, 1) in the first to (x, y) in the second, each from -1 to 1


def confirmed_pairs(matches: list[Match], pixels: Array) -> Array:
    """(pairs, 2): enough of the matches that are copies to tie them all.

    A tiny or two-tone image shows little grain. Where other photos have proven copies, its matches count too, but only
    as far as they give it as many.
    """
    families, pairs = DisjointSet(range(len(pixels))), []
    for first, second, warp in matches:
        if not families.connected(first, second) and grain_correlation(pixels[first], pixels[second], warp) > _SHARED:
            families.merge(first, second)
            pairs.append((first, second))
    usual_size = np.quantile([families.subset_size(row) for row in range(len(pixels))], 0.75, method="lower")
    for first, second, _ in matches:
        if families.subset_size(first) + families.subset_size(second) <= usual_size and families.merge(first, second):
            pairs.append((first, second))
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def grain_correlation(first: Array, second: Array, warp: Array) -> float:
    first, second = first.astype(np.float32), second.astype(np.float32)
    moved, is_inside = _warped(second, _aligned(first, second, warp), order=3)
    grains = [_band(one, 0.7) for one in (first, moved)]
    strengths = np.sqrt([ndimage.gaussian_filter(one**2, 2) for one in grains])
    is_usable = is_inside & (strengths.min(axis=0) > _BLANK)
    if not is_usable.any():
        return 0.0
    strongest = strengths.max(axis=0)
    is_plain = is_usable & (strongest <= np.quantile(strongest[is_usable], _PLAINEST))
    one, other = np.array(grains)[:, is_plain] / strengths[:, is_plain]
    return float(one @ other / np.sqrt((one @ one) * (other @ other) + 1e-9))


def _aligned(first: Array, second: Array, warp: Array) -> Array:
    """Lucas and Kanade's steps, from coarse to fine."""
    points = _points(len(first))[:, ::2, ::2]
    details = {blur: [_evened(_band(one, blur)) for one in (first, second)] for blur in set(_BLURS)}
    for blur in _BLURS:
        fixed, loose = details[blur]
        moved, is_inside = _warped(loose, warp, order=1, every=2)
        slopes = np.array(np.gradient(fixed, 2 / len(first))[::-1])[:, ::2, ::2]  # across, down
        effects = (slopes[:, None] * points).reshape(6, *moved.shape)[:, is_inside]
        step = np.linalg.lstsq(effects @ effects.T, effects @ (fixed[::2, ::2] - moved)[is_inside])[0]
        warp = warp + warp[:, :2] @ step.reshape(2, 3)
    return warp


def _warped(image: Array, warp: Array, order: int, every: int = 1) -> tuple[Array, Array]:
    """The second picture as it lies on the first, and where both have something to show."""
    points = _points(len(image))[:, ::every, ::every]
    places = np.tensordot(warp, points, 1)
    moved = ndimage.map_coordinates(image, (places[::-1] + 1) * len(image) / 2 - 0.5, order=order, mode="nearest")
    return moved, np.abs([*points[:2], *places]).max(axis=0) < _BORDER


def _points(size: int) -> Array:
    steps = (2 * np.arange(size) + 1) / size - 1
    return np.array([*np.meshgrid(steps, steps), np.ones((size, size))])


def _band(image: Array, blur: float) -> Array:
    return np.asarray(ndimage.gaussian_filter(image, blur) - ndimage.gaussian_filter(image, 2 * blur))


def _evened(detail: Array) -> Array:
    return np.asarray(detail / (np.sqrt(ndimage.gaussian_filter(detail**2, 6)) + 0.2 * detail.std() + 1e-6))
