"""Perceptual hashes, by which a model knows the photos that it learned from without keeping them.

The 64 bits of a pHash shortlist the likely originals of an image, and a bit for each pair of spots decides.
Models store signatures, so a change to how they are computed, here or in `spots.py`, is a change of format.
"""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from shotgap._utils.messages import progress
from shotgap.data.dataset import Array, Dataset
from shotgap.data.images import UnreadableImageError
from shotgap.data.near_duplicates.spots import SIZE, Spots, turns_of
from shotgap.data.resizing import ResizeSettings

_COSINES = np.cos(np.pi * np.arange(1, 9)[:, None] * (np.arange(SIZE) + 0.5) / SIZE)
_HASH_BITS = len(_COSINES) ** 2
_FINE, _COARSE = Spots(48, 0.01, 4), Spots(32, 0.022, 4)
_TINY = 64  # pixels, under which an image does not show the fine spots
SIGNATURE_BYTES = (_HASH_BITS + _FINE.pairs + _COARSE.pairs) // 8

_SHORTLIST = 96  # photos, for each way to flip or turn
# What a copy may have lost at the two ends of a side. Below zero, it is the learned photo that was cropped.
_MARGINS = 0.025 * np.array([*(two for two in product(range(4), repeat=2) if sum(two) < 4), (2, 2), (-1, -1), (-2, -2)])
_MOVES = np.array(list(product((0, -1, 1), repeat=2)))
_STEPS = (0.012, 0.008, 0.005, 0.003, 0.0015)
_FINALISTS = 16

# A mismatch is the share of bits that differ: 0.5 by chance, and about 0.43 for the best of many unrelated photos.
_HOPELESS = 0.38  # before the crop is refined
_CLOSE = 0.08
_MOST_COPIES = 12  # of one photo among those learned
_MOST_OF_LOOK_ALIKE = 0.35


def no_signatures() -> Array:
    return np.zeros((0, SIGNATURE_BYTES), dtype=np.uint8)


def signatures_of(data: Dataset) -> Array:
    """(images, bytes), with zeros for an image that cannot be read. Features have none."""
    if data.images is None:
        return no_signatures()
    signatures = np.zeros((len(data), SIGNATURE_BYTES), dtype=np.uint8)
    uncropped = {spots: spots.filters(np.zeros((1, 2))) for spots in (_FINE, _COARSE)}
    for row, grey, _ in _greys(data, "Hashing the images"):
        # Without noise, a blank background would show as a silhouette. Only the photo itself gives the seed.
        noisy = grey + np.random.default_rng(zlib.crc32(grey.tobytes())).normal(0, 0.05, grey.shape)
        pairs = [spots.likeness(noisy, filters, filters)[0] for spots, filters in uncropped.items()]
        signatures[row] = np.packbits(np.concatenate([_frequencies(grey), *pairs]) > 0)
    return signatures


def is_near_duplicate(data: Dataset, signatures: Array) -> Array:
    """For each image, whether it is one of the signed photos: saved again, resized, flipped or slightly cropped."""
    found, bits = np.zeros(len(data), dtype=bool), np.unpackbits(signatures[signatures.any(axis=1)], axis=1)
    if data.images is None or not len(bits):
        return found
    hashes, fine, coarse = np.split(bits, [_HASH_BITS, _HASH_BITS + _FINE.pairs], axis=1)
    for_most, for_tiny = _Search(hashes, fine, _FINE), _Search(hashes, coarse, _COARSE)
    for row, grey, is_tiny in _greys(data, "Looking for learned photos"):
        found[row] = _stands_out((for_tiny if is_tiny else for_most).mismatches(grey))
    return found


def _stands_out(mismatches: Array) -> bool:
    """Whether the best match is a copy. The more that other photos resemble an image, the closer its copy must be."""
    look_alike = mismatches[min(_MOST_COPIES, len(mismatches) // 2)] if len(mismatches) > 1 else 0.5
    if mismatches[0] < min(_CLOSE, _MOST_OF_LOOK_ALIKE * look_alike):
        return True
    # A smooth photo loses much of its grain in a JPEG. It is known only if none of many others comes near.
    return bool(len(mismatches) > _MOST_COPIES and mismatches[0] < np.interp(mismatches[1], (0.25, 0.45), (0.05, 0.3)))


class _Search:
    def __init__(self, hashes: Array, bits: Array, spots: Spots) -> None:
        self._hashes, self._bits, self._spots = _signs(hashes), bits, spots
        self._filters = spots.filters(_MARGINS)

    def mismatches(self, grey: Array) -> Array:
        """With the likeliest originals, each at its best turn and crop; the least first."""
        photos, signs = self._shortlist(grey)
        table = _mismatch(self._spots.likeness(grey, self._filters, self._filters), signs)  # (crops, shortlist)
        least = table.min(axis=0)
        if least.min() < _HOPELESS:
            finalists = np.argsort(least)[:_FINALISTS]
            crop = _MARGINS[list(divmod(int(table.min(axis=1).argmin()), len(_MARGINS)))]
            least[finalists] = np.minimum(least[finalists], self._refined(grey, crop, signs[finalists]))
        order = np.argsort(least)
        return np.sort(least[order][np.unique(photos[order], return_index=True)[1]])

    def _shortlist(self, grey: Array) -> tuple[Array, Array]:
        """Photos, and the signs that each would have if it were flipped or turned as this image may be."""
        frequencies = np.stack([_frequencies(turn) for turn in turns_of(grey)])
        nearness = (np.sign(frequencies) * np.sqrt(np.abs(frequencies))) @ self._hashes.T  # (turns, photos)
        size = min(_SHORTLIST, len(self._bits))
        photos = np.argpartition(-nearness, size - 1, axis=1)[:, :size]
        turned = [self._bits[rows].take(order, axis=1) for rows, order in zip(photos, self._spots.orders, strict=True)]
        return photos.ravel(), _signs(np.concatenate(turned))

    def _refined(self, grey: Array, crop: Array, signs: Array) -> Array:
        """The mismatches at the best crop near this one, which is (top and bottom, left and right)."""
        filters = [self._spots.filters(margins[None]) for margins in crop]
        for step, axis in product(_STEPS, range(2)):
            margins = crop[axis] + step * _MOVES
            filters[axis] = self._spots.filters(margins)
            table = _mismatch(self._spots.likeness(grey, *filters), signs)
            best = table.min(axis=1).argmin()
            crop[axis], filters[axis] = margins[best], np.split(filters[axis], len(_MOVES), axis=1)[best]
        return np.asarray(table[best])


def _mismatch(likeness: Array, signs: Array) -> Array:
    """Each bit counts by how clearly the image shows it. A blank image matches nothing."""
    return np.asarray((1 - likeness @ signs.T / (np.abs(likeness).sum(axis=1, keepdims=True) + 2)) / 2)


def _frequencies(grey: Array) -> Array:
    return np.asarray(_COSINES @ grey @ _COSINES.T, dtype=np.float32).ravel()


def _signs(bits: Array) -> Array:
    return bits * np.float32(2) - 1


def _greys(data: Dataset, task: str) -> Iterator[tuple[int, Array, bool]]:
    """Each row that can be read, its image as a grey square, and whether that was tiny."""
    assert data.images is not None
    resize_settings, luma = ResizeSettings(SIZE), np.array([0.299, 0.587, 0.114], dtype=np.float32)
    with progress(task, len(data)) as advance:
        for row, source_row in enumerate(data.source_rows.tolist()):
            with suppress(UnreadableImageError):  # embedding reports it
                image = data.images.open(source_row, resize_settings.decode_size, data.value_range)
                yield row, resize_settings.apply(image) @ luma, min(image.size) < _TINY
            advance(1)
