"""DINOv2 in plain torch. It is the default encoder, and importing transformers takes longer than all the rest of a
first answer. The weights have the names and the order of that library's checkpoints.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from shotgap._utils.storage.documents import Json
from shotgap.encoders.transformers_layouts import as_in_checkpoints

# Any other variant is left to transformers.
_PLAIN = {
    "model_type": "dinov2",
    "hidden_act": "gelu",
    "use_swiglu_ffn": False,
    "qkv_bias": True,
    "num_channels": 3,
    "hidden_dropout_prob": 0,
    "attention_probs_dropout_prob": 0,
    "drop_path_rate": 0,
}


def is_plain_dinov2(config: Json) -> bool:
    return (
        all(config.get(key) == value for key, value in _PLAIN.items())
        and all(isinstance(config.get(key), int) for key in ("image_size", "patch_size"))
        and config.get("use_mask_token", True)
        and "head_dim" not in config
    )


class Dinov2(nn.Module):
    """Normalised images to the class token."""

    family = "dinov2"

    def __init__(self, config: Json, checkpoint: Mapping[str, Tensor]) -> None:
        super().__init__()
        with torch.device("meta"):  # no weights are drawn only to be replaced
            self.model: Any = nn.ModuleDict(
                {
                    "embeddings": Embeddings(config),
                    "encoder": _under(
                        "layer", nn.ModuleList(Block(config) for _ in range(config["num_hidden_layers"]))
                    ),
                    "layernorm": _norm(config),
                }
            )
        weights = {"embeddings.mask_token": torch.zeros(1, config["hidden_size"])} | self.from_checkpoint(checkpoint)
        self.model.load_state_dict({name: weights[name].float() for name in self.model.state_dict()}, assign=True)

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.model.embeddings(images)
        *earlier, last = self.model.encoder.layer
        for block in earlier:
            tokens = block(tokens)
        return self._feature(last(tokens, wanted=1))  # nothing reads the last layer's patches

    def with_hidden_states(self, images: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        states = self.hidden_states(images)
        return self._feature(states[-1]), states

    def hidden_states(self, images: Tensor, depth: int | None = None) -> Sequence[Tensor]:
        states = [self.model.embeddings(images)]
        for block in list(self.model.encoder.layer)[:depth]:
            states.append(block(states[-1]))
        return states[1:]

    def _feature(self, tokens: Tensor) -> Tensor:
        feature: Tensor = self.model.layernorm(tokens[:, 0])
        return feature

    def to_checkpoint(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return dict(weights)

    def from_checkpoint(self, checkpoint: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return as_in_checkpoints(self.family, checkpoint)


class Embeddings(nn.Module):
    def __init__(self, config: Json) -> None:
        super().__init__()
        width, patch = config["hidden_size"], config["patch_size"]
        self.cls_token = nn.Parameter(torch.empty(1, 1, width))
        self.mask_token = nn.Parameter(torch.empty(1, width))  # unused, but part of the fingerprint
        self.position_embeddings = nn.Parameter(torch.empty(1, 1 + (config["image_size"] // patch) ** 2, width))
        self.patch_embeddings = _under("projection", nn.Conv2d(3, width, patch, stride=patch))

    def forward(self, images: Tensor) -> Tensor:
        maps = self.patch_embeddings.projection(images)  # (images, width, side, side)
        patches = (maps + self._positions(maps.shape[2:])).flatten(2).mT
        token = self.cls_token + self.position_embeddings[:, :1]
        return torch.cat([token.expand(patches.shape[0], -1, -1), patches], dim=1)

    def _positions(self, shape: Sequence[int]) -> Tensor:
        side = math.isqrt(self.position_embeddings.shape[1] - 1)
        grid = self.position_embeddings[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2)
        return grid if tuple(shape) == (side, side) else functional.interpolate(grid, tuple(shape), mode="bicubic")


class Block(nn.Module):
    def __init__(self, config: Json) -> None:
        super().__init__()
        width, inner = config["hidden_size"], int(config["hidden_size"] * config["mlp_ratio"])
        self.norm1 = _norm(config)
        self.attention = Attention(width, config["num_attention_heads"])
        self.layer_scale1 = nn.ParameterDict({"lambda1": torch.empty(width)})
        self.norm2 = _norm(config)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, inner), "fc2": nn.Linear(inner, width)})
        self.layer_scale2 = nn.ParameterDict({"lambda1": torch.empty(width)})

    def forward(self, tokens: Tensor, wanted: int | None = None) -> Tensor:
        """The first `wanted` tokens, or all of them."""
        tokens = tokens[:, :wanted] + self.layer_scale1["lambda1"] * self.attention(self.norm1(tokens), wanted)
        change: Tensor = self.mlp["fc2"](functional.gelu(self.mlp["fc1"](self.norm2(tokens))))
        return tokens + self.layer_scale2["lambda1"] * change  # type: ignore[no-any-return]


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention = nn.ModuleDict({name: nn.Linear(width, width) for name in ("query", "key", "value")})
        self.output = _under("dense", nn.Linear(width, width))

    def forward(self, tokens: Tensor, wanted: int | None) -> Tensor:
        query, key, value = (
            self.attention[name](rows).unflatten(2, (self.heads, -1)).transpose(1, 2)  # (images, heads, tokens, part)
            for name, rows in (("query", tokens[:, :wanted]), ("key", tokens), ("value", tokens))
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        mixed: Tensor = self.output.dense(attended.transpose(1, 2).flatten(2))
        return mixed


def _norm(config: Json) -> nn.Module:
    return nn.LayerNorm(config["hidden_size"], config["layer_norm_eps"])


def _under(name: str, module: nn.Module) -> Any:
    return nn.ModuleDict({name: module})
