"""A backbone that looks at a photo patch by patch, in tiles, so that small evidence is not averaged away."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import torch
from torch import Tensor

from shotgap.encoders.encoder import Backbone, Encoder
from shotgap.encoders.fingerprints import fingerprint
from shotgap.encoders.patch_gaussian import POOLED_NAMES, PatchGaussian
from shotgap.encoders.pooling import HEAT, layers_up_to
from shotgap.encoders.tiles import Tiling
from shotgap.encoders.trials import trial_image

# Of the network's depth. The first layer sees colour and texture, and the second sees shapes.
_DEPTHS = (0.5, 0.75)
_TILES_AT_ONCE = 8  # on a CPU


class PatchBackbone(Backbone):
    """It shares the network of the backbone that it is made from."""

    def __init__(self, whole: Backbone, layers: tuple[int, ...], tiling: Tiling, gaussian: PatchGaussian) -> None:
        preprocessing = replace(whole.preprocessing, mirror=False)
        if len(tiling) > 1:
            preprocessing = preprocessing.resizing_with(resize="squash", crop_from=None)
        preprocessing = preprocessing.resizing_with(canvas=tiling.canvas if len(tiling) > 1 else None)
        network = partial(getattr, whole, "network")
        super().__init__(network, whole.architecture, preprocessing, POOLED_NAMES, whole.probes)
        self.layers, self.tiling, self.gaussian = layers, tiling, gaussian

    @classmethod
    def of(cls, whole: Backbone) -> Self:
        """With one tile and no photo learned, from a backbone that shows its layers."""
        layers, side, width = whole.probes.answer(["patches", _DEPTHS, whole.size], lambda: _layout(whole))
        nothing = PatchGaussian(torch.zeros(width + 1, width + 1, dtype=torch.float64))
        return cls(whole, tuple(layers), Tiling(whole.size, side), nothing)

    def in_tiles(self, tiling: Tiling) -> Self:
        return type(self)(self, self.layers, tiling, self.gaussian)

    def with_gaussian(self, gaussian: PatchGaussian) -> Self:
        return type(self)(self, self.layers, self.tiling, gaussian)

    def patches(self, pixels: Tensor) -> Tensor:
        """The sum of its layers: (images, down, across, width)."""
        tiles = self.tiling.cut(pixels)
        is_at_once = torch.compiler.is_compiling() or pixels.device.type != "cpu"
        parts = [self._summed_layers(part) for part in ([tiles] if is_at_once else tiles.split(_TILES_AT_ONCE))]
        return self.tiling.joined(torch.cat(parts))

    def extract(self, pixels: Tensor, pooled_names: tuple[str, ...] | None = None) -> dict[str, Tensor]:
        features: dict[str, Tensor] = self.gaussian(self.patches(pixels))
        heat = self.tiling.over_canvas(features.pop(HEAT))
        return features | {HEAT: heat} if HEAT in (pooled_names or ()) else features

    def patch_fingerprint(self) -> str:
        return fingerprint([super().fingerprint(), "patches", self.layers, *["turned"] * self.tiling.is_turned_too], ())

    def fingerprint(self) -> str:
        return fingerprint(self.patch_fingerprint(), [self.gaussian.moments])

    def aliases(self) -> set[str]:
        return set()

    def _summed_layers(self, tiles: Tensor) -> Tensor:
        layers = layers_up_to(self.network, self.normalised(tiles), max(self.layers))
        return torch.stack([layers[number - 1].normalised().patches.float() for number in self.layers]).sum(dim=0)


def patch_backbone_of(encoder: Encoder) -> PatchBackbone | None:
    return encoder.backbone if isinstance(encoder.backbone, PatchBackbone) else None


def names_of(encoders: Sequence[Encoder]) -> list[str]:
    """Of the networks. A patch backbone after the first encoder has that one's."""
    return [one.name for place, one in enumerate(encoders) if not (place and patch_backbone_of(one))]


@torch.no_grad()
def _layout(whole: Backbone) -> tuple[list[int], int, int]:
    """The layers to add up, the patches along a tile, and their width. A ConvNet's layers differ, so it gives one."""
    layers = layers_up_to(whole.eval().network, whole.normalised(trial_image(whole)))
    numbers = sorted({math.ceil(len(layers) * share) for share in _DEPTHS})
    _, places, width = shape = layers[numbers[-1] - 1].patches.shape
    return [number for number in numbers if layers[number - 1].patches.shape == shape], math.isqrt(places), width
