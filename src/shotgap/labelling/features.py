"""The photos' features, which fill while the user is already labelling."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import InputError
from shotgap.data.dataset import Array, Dataset
from shotgap.data.decode import find_unreadable
from shotgap.encoders.embed import has_cached
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.extract import extract_features
from shotgap.encoders.feature_set import FeatureKey

_CACHED_AT_ONCE = 256
_EMBEDDED_AT_ONCE = 16  # about two seconds on two cores


class PoolFeatures:
    """One thread fills it, and others may read the rows that are ready."""

    def __init__(self, data: Dataset, encoder: Encoder, device: torch.device) -> None:
        self._data, self._encoder, self._device = data, encoder, device
        self.pooled: dict[FeatureKey, Tensor] = {}  # as a `FeatureSet` has them, in half precision
        self.is_ready = np.zeros(len(data), dtype=bool)
        self.unreadable: dict[int, str] = {}  # photo to cause

    def chunks(self, order: Array) -> Iterator[Array]:
        for start in range(0, len(order), _CACHED_AT_ONCE):
            rows = order[start : start + _CACHED_AT_ONCE]
            size = _CACHED_AT_ONCE if has_cached(self._data.select(rows), self._encoder) else _EMBEDDED_AT_ONCE
            yield from np.split(rows, range(size, len(rows), size))

    def fill(self, rows: Array) -> None:
        chunk = self._data.select(rows)
        try:
            embedded, features = extract_features(chunk, [self._encoder], self._device, skip_bad=True)
        except InputError:
            failures = find_unreadable(self._data, rows)
            if len(failures) < len(rows):  # so the photos are not the cause
                raise
            self.unreadable = self.unreadable | failures
            return
        is_read = np.isin(chunk.digests, embedded.digests)
        self.unreadable = self.unreadable | find_unreadable(self._data, rows[~is_read])
        self.pooled = self.pooled or {
            key: torch.empty(len(self._data), own.shape[1], dtype=torch.half) for key, own in features.pooled.items()
        }
        for key, own in features.pooled.items():
            self.pooled[key][rows[is_read]] = own.half()
        self.is_ready[rows[is_read]] = True
