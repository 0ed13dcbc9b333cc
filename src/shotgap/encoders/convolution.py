"""ResNet-12's 3 x 3 convolution, by whichever route is quickest on this processor."""

import torch
from torch import Tensor, nn

from shotgap.encoders.winograd import winograd

# Below these, Winograd's transforms cost more than they save.
_LEAST_CHANNELS, _LEAST_PIXELS = 128, 512
_AMX_ROWS = 16


class Convolution3x3(nn.Conv2d):
    """It keeps the size of the maps, and has no bias."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        # An exported graph should hold the plain operator. So should the memory check, which multiplies what one
        # image keeps.
        if maps.device.type != "cpu" or torch.compiler.is_exporting() or len(maps) == 1:
            return super().forward(maps)
        images, channels, height, width = maps.shape
        if torch.is_autocast_enabled("cpu"):  # bfloat16 has too few digits for Winograd's transforms
            if width < _AMX_ROWS and torch.cpu.get_capabilities().get("amx_bf16"):
                return abreast(maps, self.weight)
        elif channels >= _LEAST_CHANNELS and images * height * width >= _LEAST_PIXELS:
            return winograd(maps, self.weight)
        return super().forward(maps)


def abreast(maps: Tensor, kernels: Tensor) -> Tensor:
    """`conv2d(maps, kernels, padding=1)`, on strips of images with a column of zeros between neighbours.

    oneDNN fills the rows of Intel's AMX registers from one row of a map, so a narrow map leaves most of them empty.
    """
    images, _, _, width = maps.shape
    in_a_strip = max(count for count in range(1, _AMX_ROWS + 1) if images % count == 0)
    grouped = maps.permute(0, 2, 3, 1).unflatten(0, (-1, in_a_strip)).transpose(1, 2)  # (strips, y, image, x, channels)
    strips = nn.functional.pad(grouped, (0, 0, 0, 1)).flatten(2, 3).permute(0, 3, 1, 2)
    outputs = nn.functional.conv2d(strips, kernels, padding=1).permute(0, 2, 3, 1)
    apart: Tensor = outputs.unflatten(2, (in_a_strip, width + 1))[:, :, :, :width]
    return apart.transpose(1, 2).flatten(0, 1).permute(0, 3, 1, 2)
