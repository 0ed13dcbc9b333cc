"""A running average of a classifier's weights. It can replace them at the end, and teach them on the way."""

import copy

import torch
from torch import Tensor, nn


class RunningAverage(nn.Module):
    def __init__(self, body: nn.Module, head: Tensor, steps_remembered: float) -> None:
        super().__init__()
        self.body = copy.deepcopy(body).requires_grad_(False)
        self.head = nn.Parameter(head.detach().clone(), requires_grad=False)
        self.steps_remembered = max(steps_remembered, 1.0)

    @torch.no_grad()
    def follow(self, body: nn.Module, head: Tensor, step: int) -> None:
        """A plain mean at first, so that the starting weights count for nothing."""
        share = 1 / min(step, self.steps_remembered)
        for average, current in self._beside(body, head):
            average.lerp_(current, share)

    @torch.no_grad()
    def replace(self, body: nn.Module, head: Tensor) -> None:
        for average, current in self._beside(body, head):
            current.copy_(average)

    def _beside(self, body: nn.Module, head: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each average with its current value. Counters have no average."""
        pairs = [(self.head, head), *zip(self.body.state_dict().values(), body.state_dict().values(), strict=True)]
        return [(average, current) for average, current in pairs if average.is_floating_point()]
