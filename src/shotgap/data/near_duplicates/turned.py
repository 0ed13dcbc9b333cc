"""Pairs of images that are one photo, mirrored, turned, resized or lit differently.

An encoder's features cannot tell: a slightly turned copy often lies further from its photo than other photos do. So
the fine detail is compared instead, on rings about the centre. There a turn is a shift along each ring, and one
Fourier transform tries every angle at once.
"""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from shotgap.data.dataset import Array
from shotgap.data.near_duplicates.detail import detail_of
from shotgap.data.near_duplicates.grain import Match

_RINGS, _ANGLES, _HARMONICS = 16, 128, 48
_CANDIDATES = 32  # for each image
_ROWS_AT_A_TIME = 64
_LEAST_CORRELATION = 0.7
_MOST_RESIDUAL = 0.35  # of what is left between an image and the others that merely resemble it
_MOST_COPIES = 24


def turned_matches(thumbnails: Array, targets: Array) -> list[Match]:
    """Among grey squares, each pair within one class."""
    others, correlations, turns = _best_matches(_ring_spectra(thumbnails))  # each (images, candidates)
    is_classmate = targets[others] == targets[:, None]

    # Parts in a fixture all correlate. A copy must do far better than other classes do, and most of its own.
    rank = np.clip(np.bincount(targets)[targets] // 2, 1, min(_MOST_COPIES, others.shape[1] - 1))
    in_own_class = -np.sort(-correlations, axis=1)[np.arange(len(targets)), rank]
    resemblance = np.maximum(in_own_class, np.where(is_classmate, 0, correlations).max(axis=1))
    usual_residual = 1 - np.maximum(resemblance[:, None], resemblance[others])

    is_copy = is_classmate & (correlations > _LEAST_CORRELATION) & (1 - correlations < _MOST_RESIDUAL * usual_residual)
    return [Match(row, others[row, place], _warp(turns[row, place])) for row, place in np.argwhere(is_copy)]


def _warp(turn: int) -> Array:
    is_mirrored, step = divmod(turn, _ANGLES)
    angle, side = step * 2 * np.pi / _ANGLES, -1 if is_mirrored else 1
    return np.array([[np.cos(angle), -side * np.sin(angle), 0], [np.sin(angle), side * np.cos(angle), 0]])


def _ring_spectra(thumbnails: Array) -> Tensor:
    """(images, rings, harmonics), of detail that has unit length."""
    detail, size = detail_of(thumbnails, 0.6, 2), thumbnails.shape[1]
    radii = np.linspace(0.15, 0.85, _RINGS)[:, None]  # a turned copy has lost its corners
    angles = np.arange(_ANGLES) * 2 * np.pi / _ANGLES
    points = (size - 1) / 2 + size / 2 * radii * np.stack([np.sin(angles), np.cos(angles)])[:, None]
    rings = np.stack([ndimage.map_coordinates(image, points, order=1) for image in detail])
    rings = (rings - rings.mean(axis=2, keepdims=True)) * np.sqrt(radii, dtype=np.float32)  # each by its area
    unit = torch.nn.functional.normalize(torch.from_numpy(rings).flatten(1)).reshape(rings.shape)
    spectra: Tensor = torch.fft.rfft(unit)[..., :_HARMONICS]
    return spectra


def _best_matches(spectra: Tensor) -> tuple[Array, Array, Array]:
    """Each image's likeliest copies, and its correlation with each at the best turn, mirrored or not, and that turn."""
    magnitudes = spectra.abs().flatten(1)  # which neither a turn nor a mirror changes
    magnitudes = torch.nn.functional.normalize(magnitudes - magnitudes.mean(dim=0), dim=1)
    others, best = [], []
    for rows in torch.arange(len(spectra)).split(_ROWS_AT_A_TIME):
        likeness = (magnitudes[rows] @ magnitudes.T).scatter(1, rows[:, None], -torch.inf)
        others.append(likeness.topk(min(_CANDIDATES, len(spectra) - 1)).indices)
        turned_and_mirrored = torch.stack([spectra[rows].conj(), spectra[rows]])  # (2, rows, rings, harmonics)
        products = torch.einsum("mirh,icrh->icmh", turned_and_mirrored, spectra[others[-1]])
        best.append(torch.fft.irfft(products, _ANGLES).flatten(2).max(dim=2))
    correlations, turns = (torch.cat(parts).numpy() for parts in zip(*best, strict=True))
    return torch.cat(others).numpy(), correlations, turns
