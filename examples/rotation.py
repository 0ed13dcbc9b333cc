"""Rotation prediction (Gidaris et al., 2019) beside the cross-entropy, as one file.

Copied to `src/shotgap/training/objectives/rotation.py`, it is phase 1 of any recipe with `objective = "rotation"`.
"""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from shotgap.research.training.objectives import Setup
from shotgap.research.training.objectives.supervised import Supervised


class Rotation(Supervised):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.turn_head = self.new_head(4)

    def batch(self, step: int) -> tuple[Tensor, ...]:
        pixels, targets = super().batch(step)
        turns = (torch.arange(len(pixels), device=pixels.device) + step) % 4
        turned = torch.stack([image.rot90(int(turn)) for image, turn in zip(pixels, turns, strict=True)])
        return turned, targets, turns

    def forward(self, pixels: Tensor, targets: Tensor, turns: Tensor) -> Tensor:
        features = self.recipe.head_scale * self.features(pixels)
        return cross_entropy(features @ self.head.T, targets) + cross_entropy(features @ self.turn_head.T, turns)


OBJECTIVE = Rotation
