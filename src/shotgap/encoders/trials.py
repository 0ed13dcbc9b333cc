"""Trying a backbone on one image, before the user's own go through it."""

import math

import torch
from torch import Tensor

from shotgap._utils.hardware import seeded
from shotgap._utils.messages import InputError, cause_of, option, require
from shotgap.encoders.encoder import Backbone


class WrongSizeError(InputError):
    """The network does not take images of that size."""


def trial_image(backbone: Backbone) -> Tensor:
    shape = backbone.preprocessing.resize_settings.shape
    return (torch.arange(math.prod(shape), device=backbone.mean.device) % 251).view(1, *shape)


@torch.no_grad()
def require_repeatable(backbone: Backbone, name: str) -> None:
    with seeded(0):
        first, second = (backbone.eval()(trial_image(backbone)) for _ in range(2))
    require(first.isfinite().all(), f"{name} gives features that are NaN or infinite. Choose another model.")
    require(
        (first - second).abs().max() <= 1e-4 * first.abs().max(),
        f"{name} gives other features each time that it sees the same image. Choose another model.",
    )


def require_size(backbone: Backbone, name: str, own_size: int | None = None) -> None:
    """`own_size` is one that the network is known to take."""
    size = backbone.size
    if size == own_size:
        return
    if cause := backbone.probes.answer(["fails at", size], lambda: _failure(backbone)):
        way_out = (
            f"Leave it out, for the encoder's own {own_size} pixels." if own_size else "Give a size that it takes."
        )
        raise WrongSizeError(f"{name} cannot take {option('image_size', size)} ({cause}). {way_out}")


@torch.no_grad()
def _failure(backbone: Backbone) -> str:
    backbone.build()
    try:
        backbone.eval()(trial_image(backbone))
    except InputError:
        raise
    except (RuntimeError, ValueError, AssertionError, IndexError) as error:  # each library has its own
        # This one says nothing of the network, so it must not be kept as an answer.
        require("allocate" not in str(error), f"The memory is too small for this {option('image_size')}. Lower it.")
        return cause_of(error)
    return ""
