"""The one embedding loop: rows in, pooled features out, a batch at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from shotgap._utils.hardware import affordable, free_memory
from shotgap.data.dataset import Array, Dataset
from shotgap.data.decode import decode_batches
from shotgap.data.resizing import ResizeSettings
from shotgap.data.sources import MappedArray
from shotgap.encoders.arithmetic import embedding_arithmetic
from shotgap.encoders.augmentation import Augmentation
from shotgap.encoders.pooling import OUTPUT

_FEATURE_ROWS = 4096
_CPU_PIXELS, _GPU_PIXELS = 200_000, 6_000_000  # in a batch
_LEAST_IMAGES = 8  # in a batch, unless they have more pixels than the next
_MOST_CPU_PIXELS = 2_000_000
_BYTES_PER_PIXEL = 2000  # at a network's peak: 64 channels of floats at full size take 256, and a few are alive at once


@dataclass(frozen=True)
class EmbeddedBatch:
    rows: Array  # those that could be read
    features: dict[str, Tensor]  # each (rows, width); empty if no row could be read
    failures: dict[int, str]  # row to cause


class Inputs(Protocol):
    """What a network takes, by row."""

    device: torch.device
    image_size: int | None  # None for features

    def batches(self, rows: Array, size: int) -> Iterator[tuple[Array, Tensor, dict[int, str]]]:
        """The rows that could be read, their inputs on the device, and the causes of the others."""


class DecodedInputs:
    """Images, decoded as they are needed."""

    def __init__(self, data: Dataset, resize_settings: ResizeSettings, device: torch.device) -> None:
        self.data, self.resize_settings, self.device = data, resize_settings, device
        self.image_size: int | None = math.isqrt(math.prod(resize_settings.shape[:2]))

    def batches(self, rows: Array, size: int) -> Iterator[tuple[Array, Tensor, dict[int, str]]]:
        for batch in decode_batches(self.data, rows, self.resize_settings, size):
            yield batch.rows, torch.from_numpy(batch.pixels).to(self.device), batch.failures


class AugmentedInputs(DecodedInputs):
    """An augmented copy of each image, seeded by the dataset's digests."""

    def __init__(
        self, data: Dataset, resize_settings: ResizeSettings, device: torch.device, augmentation: Augmentation
    ) -> None:
        super().__init__(data, resize_settings, device)
        self.augmentation = augmentation

    def batches(self, rows: Array, size: int) -> Iterator[tuple[Array, Tensor, dict[int, str]]]:
        for readable, pixels, failures in super().batches(rows, size):
            changed = self.augmentation.apply(pixels, self.data.digests[readable]) if len(readable) else pixels
            yield readable, changed, failures


class StoredInputs:
    """Pixels that are decoded already, or features."""

    def __init__(self, values: MappedArray | Array, device: torch.device) -> None:
        self.values, self.device = values, device
        self.image_size: int | None = values.shape[1] if len(values.shape) == 4 else None
        self.resident: Tensor | None = None

    def keep_on_device(self) -> None:
        """For inputs that are read many times, if they fit a GPU with room to spare."""
        size = math.prod(self.values.shape) * self.values.dtype.itemsize
        if self.device.type == "cuda" and size < (free_memory(self.device) or 0) / 3:
            self.resident = torch.cat([part for _, part, _ in self.batches(np.arange(len(self.values)), 4096)])

    def __getitem__(self, rows: Array) -> Tensor:
        if self.resident is not None:
            return self.resident[torch.from_numpy(rows).to(self.device)]
        return torch.from_numpy(self.values[rows]).to(self.device)

    def batches(self, rows: Array, size: int) -> Iterator[tuple[Array, Tensor, dict[int, str]]]:
        for start in range(0, len(rows), size):
            yield rows[start : start + size], self[rows[start : start + size]], {}


def batch_size(inputs: Inputs) -> int:
    if inputs.image_size is None:
        return _FEATURE_ROWS
    each = inputs.image_size**2
    if inputs.device.type == "cpu":
        pixels = np.clip(_LEAST_IMAGES * each, _CPU_PIXELS, _MOST_CPU_PIXELS)
    else:
        pixels = affordable(_GPU_PIXELS, _BYTES_PER_PIXEL, inputs.device)
    return int(np.clip(pixels // each, 1, 512))


@torch.no_grad()
def embed_batches(
    extract: Callable[[Tensor], dict[str, Tensor]], inputs: Inputs, rows: Array
) -> Iterator[EmbeddedBatch]:
    for readable, values, failures in inputs.batches(rows, batch_size(inputs)):
        with embedding_arithmetic(inputs.device):
            features = extract(values) if len(readable) else {}
        yield EmbeddedBatch(readable, features, failures)


def outputs_of(network: nn.Module, inputs: StoredInputs, rows: Array) -> Tensor:
    """The features of all the rows at once, on the inputs' device."""
    network.eval()
    batches = embed_batches(lambda values: {OUTPUT: network(values)}, inputs, rows)
    return torch.cat([batch.features[OUTPUT] for batch in batches])
