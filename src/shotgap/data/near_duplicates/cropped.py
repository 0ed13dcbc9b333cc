"""Pairs of images that are one photo, cropped or shifted, and perhaps also mirrored or slightly turned.

Every zoom and angle is tried in turn, with one Fourier transform for all the shifts. That is too slow to spend on
every data set, so a few images are tried first.
"""

import math
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shotgap._utils.messages import progress
from shotgap.data.dataset import Array, rows_by
from shotgap.data.near_duplicates.detail import detail_of
from shotgap.data.near_duplicates.grain import Match

_SIZE = 32
_ZOOMS, _DEGREES = (1, 1.07, 1.15, 1.23), (0, -5, 5, -10, 10, -15, 15)
_WINDOW = 0.7  # of the width: the middle of a copy, which is sought in the others
_CANDIDATES = 24  # classmates for each image
_PROBES = 24
_LEAST_CORRELATION = 0.75
_MOST_RESIDUAL = 0.35  # of what is left between an image and a typical classmate
# Two photos of one shelf also match once shifted. Only data that was augmented has many such pairs.
_LEAST_SHARE = 0.4


def cropped_matches(thumbnails: Array, targets: Array, known: Array) -> list[Match]:
    """Among grey squares, each pair within one class. Rows with the same `known` are tied already."""
    candidates = _candidates(thumbnails, targets, known)
    search = _Search(thumbnails)
    probes = np.random.default_rng(0).permutation(len(targets))[:_PROBES]
    if sum((search.fits_among(row, candidates[row]) >= 0).any() for row in probes) <= _LEAST_SHARE * len(probes):
        return []
    # One table, made first: small objects that outlive each row's large ones would keep malloc from reusing those.
    fits = np.full((len(targets), _CANDIDATES), -1)
    with progress("Looking for copies", len(targets)) as advance:
        for row, others in enumerate(candidates):
            fits[row, : len(others)] = search.fits_among(row, others)
            advance(1)
    if (fits >= 0).any(axis=1).sum() <= _LEAST_SHARE * len(targets):
        return []
    return [Match(row, candidates[row][at], search.warp_of(fits[row, at])) for row, at in np.argwhere(fits >= 0)]


def _candidates(thumbnails: Array, targets: Array, known: Array) -> list[Array]:
    """For each image, the classmates that have the most similar layout of light and dark."""
    layouts = functional.adaptive_avg_pool2d(torch.from_numpy(thumbnails).float(), 4)
    layouts = layouts - layouts.mean(dim=(1, 2), keepdim=True)
    plain, mirrored = (functional.normalize(one.flatten(1)).numpy() for one in (layouts, layouts.flip(2)))
    classes, candidates = rows_by(targets), []
    for row, target in enumerate(targets):
        others = classes[target][known[classes[target]] != known[row]]
        likeness = np.maximum(plain[others] @ plain[row], mirrored[others] @ plain[row])
        candidates.append(others[np.argsort(-likeness)[:_CANDIDATES]])
    return candidates


class _Search:
    def __init__(self, thumbnails: Array) -> None:
        self._details = torch.from_numpy(detail_of(thumbnails, 1, 2.5))[:, None]  # (images, 1, size, size)
        warps = torch.tensor([_warp(*choice) for choice in product((1, -1), _ZOOMS, _DEGREES)])
        self._undone = np.linalg.inv(warps[:, :, :2].numpy())
        self._grids = functional.affine_grid(warps, [len(warps), 1, _SIZE, _SIZE], align_corners=False)
        self._window = (self._grids[0].norm(dim=2) < _WINDOW).float()  # the first warp changes nothing

    def fits_among(self, row: int, others: Array) -> Array:
        """For each of the others that is a copy, the number of its warp and shift; and -1 for the rest."""
        if len(others) < 3:  # too few to say what a typical classmate is
            return np.full(len(others), -1)
        correlations, fits = self._correlations(row, others)
        is_close = 1 - correlations < _MOST_RESIDUAL * (1 - np.median(correlations))
        return np.where(is_close & (correlations > _LEAST_CORRELATION), fits, -1)

    def warp_of(self, fit: int) -> Array:
        warp, down, across = np.unravel_index(fit, (len(self._grids), _SIZE, _SIZE))
        return np.column_stack([self._undone[warp], 2 * np.fft.fftfreq(_SIZE)[[across, down]]])

    def _correlations(self, row: int, others: Array) -> tuple[Array, Array]:
        """With each of the others, at the best warp and shift; and which those are."""
        patches = _sampled(self._details[row].expand(len(self._grids), -1, -1, -1), self._grids) * self._window
        patches = functional.normalize(patches.flatten(1)).view_as(patches)  # (warps, size, size)
        wholes = _sampled(
            self._details[others], self._grids[:1].expand(len(others), -1, -1, -1)
        )  # (others, size, size)
        lengths = _slid(self._window, wholes**2).clamp(min=1e-6).sqrt()
        table = (_slid(patches, wholes[:, None]) / lengths[:, None]).flatten(1).numpy()
        return table.max(axis=1), table.argmax(axis=1)


def _warp(side: int, zoom: float, degrees: float) -> list[list[float]]:
    cosine, sine = zoom * math.cos(math.radians(degrees)), zoom * math.sin(math.radians(degrees))
    return [[side * cosine, -sine, 0], [side * sine, cosine, 0]]


def _sampled(images: Tensor, grids: Tensor) -> Tensor:
    return functional.grid_sample(images, grids, align_corners=False)[:, 0]


def _slid(patches: Tensor, wholes: Tensor) -> Tensor:
    """The sum of their product at every shift."""
    sums: Tensor = torch.fft.irfft2(torch.fft.rfft2(patches).conj() * torch.fft.rfft2(wholes))
    return sums
