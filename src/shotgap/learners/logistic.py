"""LR: multinomial logistic regression, minimising sum_i w_i CE_i + |W|^2 / 2C."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from shotgap.learners.base import Linear, Support
from shotgap.learners.span import Span

_MAX_STEPS = 500
_MAX_HALVINGS = 20
_GPU_STEPS_PER_LOOK = 8  # reading a value from a GPU waits for all its queued work, and then leaves it idle


def logistic(support: Support, c: float = 1.0) -> Linear:
    # Of the gradient's size at the start. The weaker the penalty, the further a small gradient is from the minimiser.
    tolerance = 1e-10 if support.features.dtype == torch.float64 else max(3e-4 / max(1.0, c), 3e-6)
    with torch.no_grad():
        weight = _minimise(support, c, tolerance)
    if torch.is_grad_enabled() and support.features.requires_grad:
        weight = weight + _sensitivity(weight, support, c, tolerance)
    return Linear.without_bias(weight)


class _Loss:
    """The loss in the span's coordinates. Logits, probabilities and targets are (episodes, way, rows)."""

    def __init__(self, support: Support, c: float) -> None:
        self.c, self.weights, self.targets = c, support.weights[:, None], support.one_hot()
        self._roots = self.weights.sqrt()
        self._inverse_roots = torch.where(self._roots > 0, 1 / self._roots.clamp(min=1e-12), 0)
        self.span = Span(support.features, self._roots[:, 0])

    def gradient(self, position: Tensor, probabilities: Tensor) -> Tensor:
        return self.span.combine((probabilities - self.targets) * self._roots).add(position, alpha=1 / self.c)

    def logit_change(self, direction: Tensor, paired_direction: Tensor) -> Tensor:
        """How far a whole step in the direction moves the logits."""
        outputs = paired_direction if self.span.is_dual else self.span.outputs(direction)
        return outputs * self._inverse_roots


@dataclass(frozen=True)
class _Line:
    """The loss along one direction. The last two have one number for each episode."""

    logits: Tensor  # at the start
    probabilities: Tensor  # at the start
    logit_change: Tensor
    slope: Tensor
    penalty_curvature: Tensor

    def step(self, weights: Tensor, is_moving: Tensor, share: Tensor | float) -> tuple[Tensor, Tensor, Tensor | float]:
        """That share of Newton's step, shortened where it overshoots; the probabilities after it; and the next share.

        On a GPU there is one try. An episode that overshoots stands still, and takes a smaller share the next time.
        """
        change, slope = self.logit_change, self.slope
        centred = _centred(change, self.probabilities)
        weighted_change = weights * centred
        curvature = _total(self.probabilities * weighted_change * centred) + self.penalty_curvature
        length = torch.where(is_moving & (curvature > 0), -share * slope / curvature, 0)
        for _ in range(_MAX_HALVINGS):
            probabilities = torch.addcmul(self.logits, length, change).softmax(dim=1)
            new_slope = slope + _total(probabilities * weighted_change) + length * self.penalty_curvature
            overshot = (new_slope * slope < 0) & (new_slope.abs() > 0.5 * slope.abs())
            if not _waits_to_look(slope) and not overshot.any():
                break
            to_the_secant_root = (slope / (slope - new_slope)).clamp(max=0.5)
            if _waits_to_look(slope):
                next_share = torch.where(overshot, share * to_the_secant_root, 1)
                return length * ~overshot, torch.where(overshot, self.probabilities, probabilities), next_share
            length = torch.where(overshot, length * to_the_secant_root, length)
        return length, probabilities, 1.0


def _waits_to_look(values: Tensor) -> bool:
    return values.device.type != "cpu"


def _all_finished(is_moving: Tensor, step: int) -> bool:
    """Finished episodes stand still, so a few steps too many change nothing."""
    if _waits_to_look(is_moving) and (step + 1) % _GPU_STEPS_PER_LOOK:
        return False
    return not is_moving.any()


def _minimise(support: Support, c: float, tolerance: float) -> Tensor:
    """Conjugate gradients, preconditioned by the Hessian at W = 0.

    Each direction travels with its `Span.paired` form, which turns an inner product into a sum of products.
    """
    loss = _Loss(support, c)
    preconditioner = loss.span.preconditioner(support.way / c)
    logits = torch.zeros_like(loss.targets)
    probabilities = torch.full_like(logits, 1 / support.way)
    position = direction = paired_direction = last_gradient = loss.span.origin(support.way)
    gradient = loss.gradient(position, probabilities)
    last_size = small_enough = torch.ones_like(loss.weights[..., :1])
    share: Tensor | float = 1.0

    for step in range(_MAX_STEPS):
        descent = -gradient if preconditioner is None else -gradient @ preconditioner
        paired_descent = loss.span.paired(descent)
        size = -_total(paired_descent * gradient)  # the gradient's squared length, under the preconditioner
        if step == 0:
            small_enough = size * tolerance**2
        is_moving = size > small_enough  # a finished episode stands still, so it never depends on its batch-mates
        if _all_finished(is_moving, step):
            break

        polak_ribiere = (size + _total(paired_descent * last_gradient)) / last_size
        momentum = torch.where(is_moving, polak_ribiere.clamp(min=0), 0)
        direction = descent.addcmul(momentum, direction)
        paired_direction = paired_descent.addcmul(momentum, paired_direction)

        line = _Line(
            logits,
            probabilities,
            loss.logit_change(direction, paired_direction),
            slope=_total(paired_direction * gradient),
            penalty_curvature=_total(paired_direction * direction) / c,
        )
        length, probabilities, share = line.step(loss.weights, is_moving, share)
        position, logits = position.addcmul(length, direction), logits.addcmul(length, line.logit_change)
        last_size, last_gradient = size, gradient
        gradient = loss.gradient(position, probabilities)
    return loss.span.weight(position)


def _centred(logit_change: Tensor, probabilities: Tensor) -> Tensor:
    """The softmax ignores what moves all of a row's logits alike."""
    return logit_change - (probabilities * logit_change).sum(dim=1, keepdim=True)


def _sensitivity(weight: Tensor, support: Support, c: float, tolerance: float) -> Tensor:
    """Zero, with the minimiser's derivative: -H^-1 times the gradient's, by the implicit function theorem."""
    features, weights = support.features, support.weights[:, None]
    probabilities = (weight @ features.mT).softmax(dim=1)
    gradient = (weights * (probabilities - support.one_hot())) @ features

    def hessian_times(vector: Tensor) -> Tensor:
        change = _centred(vector @ features.mT, probabilities)
        return (weights * probabilities * change) @ features + vector / c

    zero: Tensor = _OnlyBackward.apply(gradient, lambda upstream: -_solve(hessian_times, upstream, tolerance))
    return zero


class _OnlyBackward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor, backward: Callable[[Tensor], Tensor]) -> Tensor:
        context.pull_back = backward
        return torch.zeros_like(tensor)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return context.pull_back(upstream), None


def _solve(times: Callable[[Tensor], Tensor], right: Tensor, tolerance: float) -> Tensor:
    """Linear conjugate gradients."""
    solution, residual, direction = torch.zeros_like(right), right, right
    size = _total(right**2)
    goal = size * tolerance**2
    for step in range(_MAX_STEPS):
        unfinished = size > goal
        if _all_finished(unfinished, step):
            break
        product = times(direction)
        length = torch.where(unfinished, size / _total(direction * product), 0)
        solution, residual = solution + length * direction, residual - length * product
        last_size, size = size, _total(residual**2)
        direction = residual + torch.where(unfinished, size / last_size, 0) * direction
    return solution


def _total(tensor: Tensor) -> Tensor:
    return tensor.sum(dim=(1, 2), keepdim=True)
