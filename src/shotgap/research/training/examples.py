"""The labelled inputs that training draws its batches from, and their augmentation."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from shotgap._utils.hardware import Workers
from shotgap.data.dataset import Array
from shotgap.encoders.augmentation import Augmentation
from shotgap.encoders.batches import StoredInputs, outputs_of
from shotgap.learners.base import unit_length

_CENTRE_IMAGES = 1000


@dataclass(frozen=True)
class Examples:
    """Objectives choose examples by their place in `rows`."""

    inputs: StoredInputs
    rows: Array  # of `inputs`
    targets: Array  # the class of each
    seed: int
    workers: Workers
    is_augmented: bool = False  # also zoomed, tilted and lit differently each time

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def class_count(self) -> int:
        return int(self.targets.max()) + 1

    @property
    def are_pixels(self) -> bool:
        return self.inputs.image_size is not None

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    def own_share(self, chosen: Array, shift: float, flip: bool, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Inputs and targets. Every process draws the same joint batch, and keeps its share of the first axis."""
        mine = slice(self.workers.rank, None, self.workers.size)
        inputs = self.inputs[self.rows[chosen[mine].ravel()]]
        if self.are_pixels:
            reach = min(round(shift * inputs.shape[1]), inputs.shape[1] - 1)
            offsets = rng.integers(-reach, reach + 1, (*chosen.shape, 2))
            flips = rng.random(chosen.shape) < (0.5 if flip else 0)
            inputs = shift_and_flip(inputs, offsets[mine].reshape(-1, 2), flips[mine].ravel())
            if self.is_augmented:
                inputs = Augmentation(0).apply(inputs, rng.integers(2**63, size=chosen.shape)[mine].ravel())
        return inputs, torch.from_numpy(self.targets[chosen[mine]]).to(inputs.device)

    def features_under(self, body: nn.Module, chosen: Array) -> Tensor:
        """Without augmentation or gradients: (*chosen.shape, width)."""
        distinct, places = np.unique(chosen.ravel(), return_inverse=True)
        return outputs_of(body, self.inputs, self.rows[distinct])[places].view(*chosen.shape, -1)

    def centre_under(self, body: nn.Module) -> Tensor:
        """The mean of the unit-length features, from a fixed sample."""
        chosen = np.random.default_rng(0).permutation(len(self))[:_CENTRE_IMAGES]
        return unit_length(self.features_under(body, chosen)).mean(dim=0)


def shift_and_flip(pixels: Tensor, offsets: Array, flips: Array) -> Tensor:
    """A random crop of the reflected image and a mirror, for the whole batch in one gather."""
    count, size = pixels.shape[:2]
    last, places = size - 1, np.arange(size)
    columns = np.where(flips[:, None], last - places, places)
    rows, columns = (last - np.abs(last - np.abs(line)) for line in (places + offsets[:, :1], columns + offsets[:, 1:]))
    # Only these lines are sent to the device: an index for every pixel is larger than the batch itself.
    lines = torch.from_numpy(np.stack([(np.arange(count)[:, None] * size + rows) * size, columns])).to(pixels.device)
    return pixels.view(-1, 3)[lines[0, :, :, None] + lines[1, :, None, :]]


def shrink(pixels: Tensor, size: int) -> Tensor:
    images = pixels.permute(0, 3, 1, 2).float()
    small: Tensor = torch.nn.functional.interpolate(images, size, mode="bilinear", antialias=True)
    return small.permute(0, 2, 3, 1).contiguous()
