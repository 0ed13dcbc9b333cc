"""The photos' pooled features, which fill while the user is already labelling."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import InputError
from shotgap.data.dataset import Array, Dataset
from shotgap.data.store import find_unreadable
from shotgap.encoders.embed import embed, has_cached
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.pooling import OUTPUT
from shotgap.learners.base import unit_length

_CACHED_AT_ONCE = 256
_EMBEDDED_AT_ONCE = 16  # about two seconds on two cores


class Features:
    """One thread fills it, and others may read the rows that are ready."""

    def __init__(self, data: Dataset, encoder: Encoder, device: torch.device) -> None:
        self._data, self._encoder, self._device = data, encoder, device
        self.read_outs: dict[str, Tensor] = {}  # each (photos, width), of unit length and in half precision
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
            embedded = embed(chunk, self._encoder, self._device, skip_bad=True)
        except InputError:
            failures = find_unreadable(self._data, rows)
            if len(failures) < len(rows):  # so the photos are not the cause
                raise
            self.unreadable = self.unreadable | failures
            return
        is_read = np.isin(chunk.digests, embedded.digests)
        self.unreadable = self.unreadable | find_unreadable(self._data, rows[~is_read])
        matrices = {OUTPUT: embedded.matrix, **embedded.pooled}
        self.read_outs = self.read_outs or {
            name: torch.empty(len(self._data), matrix.shape[1], dtype=torch.half) for name, matrix in matrices.items()
        }
        for name, matrix in matrices.items():
            self.read_outs[name][rows[is_read]] = unit_length(torch.from_numpy(matrix)).half()
        self.is_ready[rows[is_read]] = True
