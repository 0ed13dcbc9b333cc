"""A layer's patches, on request. They are hundreds of times the size of a pooled feature, so none is cached."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from shotgap._utils.messages import require
from shotgap.data.dataset import Array, Dataset
from shotgap.data.decode import report_unreadable
from shotgap.encoders.batches import DecodedInputs, embed_batches
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.pooling import with_layers


@dataclass(frozen=True, eq=False)
class PatchSource:
    data: Dataset
    encoders: Sequence[Encoder]
    device: torch.device

    def select(self, rows: Array) -> Self:
        return replace(self, data=self.data.select(rows))

    def patches(self, encoder: int, layer: int, rows: Array) -> Tensor:
        """Normalised, as a pooling gets them: (rows, height, width, channels), on the CPU."""
        backbone = self.encoders[encoder].backbone
        assert backbone is not None
        backbone.place_on(self.device)

        def extract(pixels: Tensor) -> dict[str, Tensor]:
            layers = with_layers(backbone.network, backbone.normalised(pixels))[1]
            require(1 <= layer <= len(layers), f"The encoder shows {len(layers)} layers, and no layer {layer}.")
            return {"patches": layers[layer - 1].normalised().patches.cpu()}

        inputs, parts = DecodedInputs(self.data, backbone.preprocessing.resize_settings, self.device), []
        for batch in embed_batches(extract, inputs, rows):
            report_unreadable(self.data, batch.failures, skip_bad=False)
            parts.append(batch.features["patches"])
        side = math.isqrt(parts[0].shape[1])
        return torch.cat(parts).view(len(rows), side, side, -1)
