"""LR: multinomial logistic regression, minimising sum_i w_i CE_i + |W|^2 / 2C."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from shotgap.learners.base import Linear, Support
from shotgap.learners.span import Span

_MAX_STEPS = 500
_MAX_HALVINGS = 20


def logistic(support: Support, c: float = 1.0) -> Linear:
    # Of the gradient's size at the start. The weaker the penalty, the further a small gradient is from the minimiser.
    tolerance = 1e-10 if support.features.dtype == torch.float64 else max(3e-4 / max(1.0, c), 3e-6)
    with torch.no_grad():
        weight = _minimise(support, c, tolerance)
    if torch.is_grad_enabled() and support.features.requires_grad:
        weight = weight + _sensitivity(weight, support, c, tolerance)
    return Linear.without_bias(weight)


def _minimise(support: Support, c: float, tolerance: float) -> Tensor:
    """Conjugate gradients, preconditioned by the Hessian at W = 0, with a Newton step along each line."""
    weights, targets = support.weights[:, None], support.one_hot()  # (episodes, 1, rows), (episodes, way, rows)
    root = weights.sqrt()
    span = Span(support.features, root[:, 0])
    unscale = (root > 0) / root.clamp(min=1e-12)
    preconditioner = span.preconditioner(support.way / c)

    logits = torch.zeros_like(targets)
    probabilities = torch.full_like(targets, 1 / support.way)
    gradient = span.combine((probabilities - targets) * root)
    position = direction = paired_direction = previous = torch.zeros_like(gradient)
    size = goal = torch.ones_like(weights[..., :1])
    for step in range(_MAX_STEPS):
        descent = -gradient @ preconditioner
        paired_descent = span.paired(descent)
        last_size, size = size, -_total(paired_descent * gradient)
        goal = size * tolerance**2 if step == 0 else goal
        unfinished = size > goal  # a finished episode stands still, so it never depends on its batch-mates
        if not unfinished.any():
            break
        polak_ribiere = (size + _total(paired_descent * previous)) / last_size
        momentum = torch.where(unfinished, polak_ribiere.clamp(min=0), 0)
        direction = descent.addcmul(momentum, direction)
        paired_direction = paired_descent.addcmul(momentum, paired_direction)
        change = (paired_direction if span.is_dual else span.outputs(direction)) * unscale

        slope, stiffness = _total(paired_direction * gradient), _total(paired_direction * direction) / c
        spread = change - (probabilities * change).sum(dim=1, keepdim=True)
        curvature = _total(weights * probabilities * spread**2) + stiffness
        length = torch.where(unfinished & (curvature > 0), -slope / curvature, 0)
        for _ in range(_MAX_HALVINGS):
            moved = torch.addcmul(logits, length, change).softmax(dim=1)
            new_slope = slope + _total(weights * (moved - probabilities) * change) + length * stiffness
            overshot = (new_slope * slope < 0) & (new_slope.abs() > 0.5 * slope.abs())
            if not overshot.any():
                break
            length = torch.where(overshot, length * (slope / (slope - new_slope)).clamp(max=0.5), length)

        position, logits, probabilities = position + length * direction, logits + length * change, moved
        previous, gradient = gradient, position / c + span.combine((probabilities - targets) * root)
    return span.weight(position)


def _sensitivity(weight: Tensor, support: Support, c: float, tolerance: float) -> Tensor:
    """Zero, with the minimiser's derivative: -H^-1 times the gradient's, by the implicit function theorem."""
    features, weights = support.features, support.weights[:, None]
    probabilities = (weight @ features.mT).softmax(dim=1)
    gradient = (weights * (probabilities - support.one_hot())) @ features

    def hessian_times(vector: Tensor) -> Tensor:
        change = vector @ features.mT
        spread = change - (probabilities * change).sum(dim=1, keepdim=True)
        return (weights * probabilities * spread) @ features + vector / c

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
    for _ in range(_MAX_STEPS):
        if not (unfinished := size > goal).any():
            break
        product = times(direction)
        length = torch.where(unfinished, size / _total(direction * product), 0)
        solution, residual = solution + length * direction, residual - length * product
        last_size, size = size, _total(residual**2)
        direction = residual + torch.where(unfinished, size / last_size, 0) * direction
    return solution


def _total(tensor: Tensor) -> Tensor:
    return tensor.sum(dim=(1, 2), keepdim=True)
