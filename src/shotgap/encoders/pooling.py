"""Pooling: the ways to turn one layer of a network into a vector for each image.

`output` is the feature that the network documents. The others pool one layer, and are named like `mean@6`.
"""

import inspect
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from shotgap._utils.messages import InputError

OUTPUT = "output"
SCORE = "anomaly score"  # a feature that only a `PatchBackbone` has
HEAT = "heat map"  # no feature: what a backbone gives on request, to make a heat map from


@dataclass(frozen=True)
class Layer:
    patches: Tensor  # (images, places, width), row by row over a square
    token: Tensor | None = None  # (images, width), where the network has a class token

    @classmethod
    def of(cls, hidden: Tensor) -> "Layer":
        """From maps (images, width, side, side), or from tokens (images, count, width) that end with the patches."""
        if hidden.ndim == 4:
            return cls(hidden.flatten(2).mT)
        places = math.isqrt(hidden.shape[1]) ** 2
        return cls(hidden[:, -places:], hidden[:, 0] if hidden.shape[1] > places else None)

    @property
    def is_square(self) -> bool:
        return self.patches.ndim == 3 and math.isqrt(self.patches.shape[1]) ** 2 == self.patches.shape[1] > 0

    def normalised(self) -> "Layer":
        """A few places carry activations many times the others', and would drown them in any average."""
        width = self.patches.shape[2:]
        token = None if self.token is None else torch.nn.functional.layer_norm(self.token, width)
        return Layer(torch.nn.functional.layer_norm(self.patches, width), token)


def _around_centre(layer: Layer, reach: float) -> Tensor:
    """The mean under a bell whose standard deviation is `reach`, where the frame runs from -1 to 1."""
    line = torch.linspace(-1, 1, math.isqrt(layer.patches.shape[1]), device=layer.patches.device)
    squared_distances = (line[:, None] ** 2 + line**2).flatten()
    bell = (-squared_distances / (2 * reach**2)).softmax(dim=0)
    return (layer.patches.mT @ bell[:, None]).flatten(1)  # the one form of this product that OpenCV 4 loads


def _spread(layer: Layer) -> Tensor:
    """The standard deviation over the places. torch's own takes several times as long on a CPU."""
    return (layer.patches - layer.patches.mean(dim=1, keepdim=True)).square().mean(dim=1).sqrt()


class Pooling(NamedTuple):
    # From a normalised layer, whose values have both signs, to (images, width); or None if it lacks what is needed.
    of: Callable[[Layer], Tensor | None]
    group: str  # the feature group that `fit` tries it in, besides that of all the features


# Every entry joins every default fit and its detector. Stored models name theirs, so never change what a name computes.
POOLINGS = {
    "token": Pooling(lambda layer: layer.token, "whole frame"),
    "mean": Pooling(lambda layer: layer.patches.mean(dim=1), "whole frame"),
    "spread": Pooling(_spread, "whole frame"),
    "centre": Pooling(lambda layer: _around_centre(layer, 0.4), "middle of the frame"),
    "core": Pooling(lambda layer: _around_centre(layer, 0.2), "middle of the frame"),
}


def versioned(name: str) -> str:
    """For a cache: the name, and a digest of what its pooling makes of one fixed layer. So an edit is never missed."""
    if name == OUTPUT:
        return name
    layer = Layer.of(torch.arange(17 * 8, dtype=torch.float32, device="cpu").square().sin().view(1, 17, 8))
    with torch.autocast("cpu", enabled=False):
        vector = POOLINGS[name.partition("@")[0]].of(layer)
    return f"{name} {zlib.crc32(str(vector is not None and vector.mul(1000).round().tolist()).encode())}"


def checked_name(name: str) -> str:
    """For one that comes from a stored file."""
    pooling, _, layer = name.partition("@")
    if pooling not in POOLINGS or not layer.isdecimal():
        raise ValueError(f"{name}: this shotgap has no pooling of that name")
    return name


def pool(layers: Sequence[Layer], names: Sequence[str]) -> dict[str, Tensor]:
    """The features of those names. The first layer is 1."""
    normalised = cache(lambda number: layers[number - 1].normalised())
    pooled = {}
    for name in names:
        pooling, _, layer = name.partition("@")
        vector = POOLINGS[pooling].of(normalised(int(layer))) if 1 <= int(layer) <= len(layers) else None
        if vector is None:
            raise InputError(f"The encoder has {len(layers)} layers to read, and no feature {name}.")
        pooled[name] = vector.float()
    return pooled


def with_layers(network: Any, images: Tensor) -> tuple[Tensor, list[Layer]]:
    """The network's output and its layers, from one pass. A network that does not show its layers has none."""
    if hasattr(network, "with_hidden_states"):  # from transformers
        output, hidden_states = network.with_hidden_states(images)
        return output, [Layer.of(hidden) for hidden in hidden_states]
    if not hasattr(network, "forward_intermediates"):  # as timm's have
        return network(images), []
    if "return_prefix_tokens" not in inspect.signature(network.forward_intermediates).parameters:
        last, maps = network.forward_intermediates(images)
        return network.forward_head(last), [Layer.of(one) for one in maps]
    last, stages = network.forward_intermediates(images, return_prefix_tokens=True)
    layers = [
        Layer(Layer.of(stage[0]).patches, stage[1][:, 0]) if isinstance(stage, tuple) else Layer.of(stage)
        for stage in stages
    ]
    return network.forward_head(last), layers


def layers_up_to(network: Any, images: Tensor, depth: int | None = None) -> list[Layer]:
    """A network that can stop there does."""
    if hasattr(network, "hidden_states"):
        return [Layer.of(hidden) for hidden in network.hidden_states(images, depth)]
    return with_layers(network, images)[1][:depth]


def default_pooled_names(layers: Sequence[Layer]) -> tuple[str, ...]:
    """Every pooling of the last two layers, and of those a quarter, a half and three quarters of the way up."""
    depth = len(layers)
    numbers = {math.ceil(depth * share) for share in (0.25, 0.5, 0.75)} | {depth - 1, depth}
    return tuple(
        f"{pooling}@{number}"
        for number in sorted(numbers)
        for pooling in POOLINGS
        if number >= 1 and POOLINGS[pooling].of(layers[number - 1]) is not None
    )


def varied_few(names: Sequence[str], count: int) -> tuple[str, ...]:
    """So many of them, in their order, spread over the layers and the poolings. Fewer are always among these."""
    poolings, layers = (list(dict.fromkeys(name.split("@")[part] for name in names)) for part in (0, 1))

    def turn(name: str) -> tuple[int, int]:
        """Each turn takes another pooling of every layer, the deepest first."""
        pooling, layer = name.split("@")
        return (poolings.index(pooling) - layers.index(layer)) % len(poolings), -int(layer)

    kept = sorted(names, key=turn)[:count]
    return tuple(name for name in names if name in kept)
