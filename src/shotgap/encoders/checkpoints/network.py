"""The network of a checkpoint: the blocks of a built-in backbone, with the ending that its repository gives them."""

from collections.abc import Callable

from torch import nn

from shotgap._utils.storage.documents import Json
from shotgap.encoders.backbones.convnet64 import convolution_blocks
from shotgap.encoders.backbones.resnet12 import residual_blocks

LEAST_SIZE = 16  # both halve the image four times

# From the last maps to the features. `flat` keeps every place, so its width grows with the image.
ENDINGS: dict[str, Callable[[], nn.Module]] = {
    "mean": lambda: nn.AdaptiveAvgPool2d(1),
    "max": lambda: nn.AdaptiveMaxPool2d(1),
    "flat": nn.Identity,
}


def build_checkpoint_network(architecture: Json, image_size: int) -> nn.Module:
    match architecture["network"]:
        case "resnet12":
            blocks = residual_blocks(image_size)
        case "conv4":
            blocks = convolution_blocks(architecture["widths"], architecture["halves_last"])
        case unknown:
            raise KeyError(unknown)
    return nn.Sequential(*blocks, ENDINGS[architecture["pooling"]](), nn.Flatten())
