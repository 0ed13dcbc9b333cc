"""ResNet-12's 3 x 3 convolution, which trains faster on a CPU by Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016).

cuDNN has it, and torch's CPU kernels do not. `benchmarks/speed_ups.py` measures it: embedding gains nothing.
"""

import math

import torch
from torch import Tensor, nn

# Below these, the transforms cost more than they save.
_LEAST_CHANNELS, _LEAST_PIXELS = 128, 512
_TILE, _POINTS = 4, 6  # outputs along a tile's side, and the products that give them

_INPUT = [  # the paper's B transposed
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]  # 24 G
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]  # A transposed


class Convolution3x3(nn.Conv2d):
    """It keeps the size of the maps, and has no bias."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        # bfloat16 has too few digits for the transforms.
        if self.training and maps.device.type == "cpu" and not torch.is_autocast_enabled("cpu"):
            images, channels, height, width = maps.shape
            # The memory check multiplies what one image keeps, so that must be what the plain operator keeps.
            if images > 1 and channels >= _LEAST_CHANNELS and images * height * width >= _LEAST_PIXELS:
                return winograd(maps, self.weight)
        return super().forward(maps)


def winograd(maps: Tensor, kernels: Tensor) -> Tensor:
    """`conv2d(maps, kernels, padding=1)`, to about five digits in float32."""
    images, inputs, height, width = maps.shape
    down, up = _transforms_along(height, maps)
    across, back = _transforms_along(width, maps)
    rows, columns = len(down) // _POINTS, len(across) // _POINTS

    tiles = _on_both_sides(down, across, maps.permute(2, 3, 0, 1))  # (points * rows, points * columns, ...)
    tiles = tiles.view(_POINTS, rows, _POINTS, -1).transpose(1, 2).reshape(_POINTS**2, -1, inputs)
    spread = kernels.new_tensor(_KERNEL) / 24
    weights = torch.kron(spread, spread) @ kernels.permute(2, 3, 1, 0).reshape(9, -1)
    products = tiles @ weights.view(_POINTS**2, inputs, -1)  # (points ** 2, tiles * images, outputs)

    products = products.view(_POINTS, _POINTS, rows, -1).transpose(1, 2).reshape(_POINTS * rows, _POINTS * columns, -1)
    outputs = _on_both_sides(up, back, products).view(height, width, images, -1)
    return outputs.permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)


def _transforms_along(side: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """One matrix that pads, cuts into tiles and transforms, (points * tiles, side), and one that undoes it."""
    tiles = math.ceil(side / _TILE)
    there, back = like.new_zeros(_POINTS, tiles, _TILE * tiles + 2), like.new_zeros(_TILE * tiles, _POINTS, tiles)
    for tile in range(tiles):
        start = _TILE * tile
        there[:, tile, start : start + _POINTS] = like.new_tensor(_INPUT)
        back[start : start + _TILE, :, tile] = like.new_tensor(_OUTPUT)
    return there[..., 1 : side + 1].flatten(0, 1), back[:side].flatten(1)


def _on_both_sides(first: Tensor, second: Tensor, values: Tensor) -> Tensor:
    """Multiply the first axis by one matrix and the second by the other. Later axes are flattened."""
    halfway = (first @ values.flatten(1)).view(len(first), values.shape[1], -1)
    return torch.bmm(second.expand(len(first), -1, -1), halfway)
