"""ResNet-12 as in Lee et al. (2019): 640 features."""

import torch
from torch import Tensor, nn

from shotgap.encoders.backbones import BuiltIn
from shotgap.encoders.winograd import Convolution3x3

_SLOPE = 0.1
_DROP_RATE = 0.1


class DropBlock(nn.Module):
    """Ghiasi et al. (2018). torchvision's version takes no even block size, and 32-pixel images need 2."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return maps
        batch, channels, height, width = maps.shape
        size = min(self.size, height, width)
        rows, columns = height - size + 1, width - size + 1
        chance = _DROP_RATE * height * width / (size**2 * rows * columns)
        corners = (torch.rand(batch, channels, rows, columns, device=maps.device) < chance).to(maps.dtype)
        kept = 1 - nn.functional.max_pool2d(nn.functional.pad(corners, [size - 1] * 4), size, stride=1)
        return maps * kept / kept.mean().clamp(min=1e-6)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, drop_size: int | None) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _normalised(Convolution3x3(inputs, outputs)),
            nn.LeakyReLU(_SLOPE),
            _normalised(Convolution3x3(outputs, outputs)),
            nn.LeakyReLU(_SLOPE),
            _normalised(Convolution3x3(outputs, outputs)),
        )
        self.shortcut = _normalised(nn.Conv2d(inputs, outputs, 1, bias=False))
        self.finish = nn.Sequential(nn.MaxPool2d(2), nn.LeakyReLU(_SLOPE))
        if drop_size:
            self.finish.append(DropBlock(drop_size))

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.finish(self.body(images) + self.shortcut(images))
        return features


def _normalised(convolution: nn.Conv2d) -> nn.Module:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels))


def residual_blocks(image_size: int) -> list[nn.Module]:
    drop_size = 5 if image_size >= 80 else 2
    return [
        ResidualBlock(3, 64, None),
        ResidualBlock(64, 160, None),
        ResidualBlock(160, 320, drop_size),
        ResidualBlock(320, 640, drop_size),
    ]


def resnet12(image_size: int) -> nn.Module:
    return nn.Sequential(*residual_blocks(image_size), nn.AdaptiveAvgPool2d(1), nn.Flatten())


# It halves the image four times.
BACKBONE = BuiltIn(resnet12, usual_size=84, least_size=16)
