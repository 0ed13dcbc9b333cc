"""The backbones that need no download. Each file here defines a `BACKBONE`, and its name is the encoder's."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from shotgap._utils import registry
from shotgap._utils.messages import option, require
from shotgap._utils.options.images import MAX_SIZE


@dataclass(frozen=True)
class BuiltIn:
    build: Callable[[int], nn.Module]  # from the image size
    usual_size: int  # larger images are scaled down to this, unless the user gives a size
    least_size: int = 1
    most_size: int = MAX_SIZE
    needs_training: bool = True  # it starts from random weights


def built_in_names() -> list[str]:
    return registry.entry_names(__name__)


def built_in(name: str) -> BuiltIn:
    backbone: BuiltIn = registry.entry(__name__, name, "BACKBONE")
    return backbone


def trainable_names() -> list[str]:
    return [name for name in built_in_names() if built_in(name).needs_training]


def built_in_network(name: str, image_size: int) -> nn.Module:
    backbone = built_in(name)
    require(
        backbone.least_size <= image_size <= backbone.most_size,
        f"{option('image_size', image_size)} is out of range for {name}. "
        f"Use {backbone.least_size} to {backbone.most_size}.",
    )
    return backbone.build(image_size)
