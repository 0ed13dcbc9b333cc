"""The linear algebra that the penalised learners share, done in whichever space is smaller."""

from functools import cached_property

import torch
from torch import Tensor

_SAMPLED_ROWS = 96
_SAMPLED_DAMPING = 8  # only the few largest directions of so small a sample are real
_GRAM_BLOCK, _SMALL_GRAM_BLOCK = 128, 16


class Span:
    """Coordinates for weight matrices W that are combinations of the rows of X.

    With more rows than features, the coordinates are W itself (the primal). With fewer, they are the
    coefficients A of W = AX (the dual), and nothing as wide as the features is touched until the end.
    """

    def __init__(self, features: Tensor, scales: Tensor) -> None:
        """X is `features`, (episodes, rows, width), with each row multiplied by its entry in `scales`."""
        self.features, self.scales = features, scales[:, None]
        self.is_dual = features.shape[1] < features.shape[2]

    @cached_property
    def moment(self) -> Tensor:
        """X X^T in the dual, and X^T X in the primal."""
        if self.is_dual:
            return _gram(self.features.mT) * self.scales * self.scales.mT
        is_unscaled = bool((self.scales == 1).all())  # as with equal classes
        return _gram(self.features if is_unscaled else self.features * self.scales.mT)

    def origin(self, way: int) -> Tensor:
        """The coordinates of W = 0."""
        episodes, rows, width = self.features.shape
        return self.features.new_zeros(episodes, way, rows if self.is_dual else width)

    def combine(self, coefficients: Tensor) -> Tensor:
        """The coordinates of `coefficients @ X`."""
        return coefficients if self.is_dual else (coefficients * self.scales) @ self.features

    def outputs(self, coordinates: Tensor) -> Tensor:
        """W X^T, in the primal. In the dual that is `paired`."""
        return (coordinates @ self.features.mT) * self.scales

    def weight(self, coordinates: Tensor) -> Tensor:
        """W"""
        return (coordinates * self.scales) @ self.features if self.is_dual else coordinates

    def paired(self, coordinates: Tensor) -> Tensor:
        """Multiply other coordinates by this, entry by entry, for the inner product of the two weight matrices."""
        return coordinates @ self.moment if self.is_dual else coordinates

    def shifted(self, shift: Tensor | float) -> Tensor:
        return self.moment + shift * torch.eye(self.moment.shape[1], dtype=self.moment.dtype, device=self.moment.device)

    def divide(self, coordinates: Tensor, shift: Tensor | float) -> Tensor:
        """The coordinates of W (X^T X + shift I)^-1."""
        return solve_positive(self.shifted(shift), coordinates.mT).mT

    def preconditioner(self, shift: float) -> Tensor | None:
        """Roughly what `divide` multiplies by, up to a factor. A wide primal is estimated from a sample of its rows."""
        if self.is_dual and self.moment.shape[1] <= 8 * shift:  # so few unit-length rows need none
            return None
        if self.is_dual or self.features.shape[2] <= 2 * _SAMPLED_ROWS:
            inverse: Tensor = torch.linalg.inv_ex(self.shifted(shift)).inverse
            return inverse
        shift *= _SAMPLED_DAMPING
        stride = -(-self.features.shape[1] // _SAMPLED_ROWS)
        sample = self.features[:, ::stride] * self.scales.mT[:, ::stride] * stride**0.5
        shrunk = Span(sample, torch.ones_like(sample[..., 0])).divide(sample.mT, shift) @ sample
        return torch.eye(shrunk.shape[1]).to(shrunk).sub(shrunk)  # Woodbury


def _gram(rows: Tensor) -> Tensor:
    """X^T X. It is symmetric, so it needs only the blocks on and below the diagonal."""
    block = _SMALL_GRAM_BLOCK if rows.shape[2] <= 2 * _SMALL_GRAM_BLOCK else _GRAM_BLOCK
    if rows.shape[2] <= block:
        return rows.mT @ rows
    left = rows.mT @ rows[..., :block]
    return torch.cat([left, torch.cat([left[:, block:].mT, _gram(rows[..., block:])], dim=1)], dim=2)


def solve_positive(matrix: Tensor, right: Tensor) -> Tensor:
    # Without the error check, a NaN in training reaches the loss, where it is caught and explained.
    lower = torch.linalg.cholesky_ex(matrix).L
    return _substituted(lower, right) if matrix.device.type == "mps" else torch.cholesky_solve(right, lower)


def _substituted(lower: Tensor, right: Tensor) -> Tensor:
    """`cholesky_solve`, which MPS lacks before torch 2.12. Until then its triangular solve also mishandles strides."""
    halfway = torch.linalg.solve_triangular(lower.contiguous(), right.contiguous(), upper=False)
    solution: Tensor = torch.linalg.solve_triangular(lower.mT.contiguous(), halfway.contiguous(), upper=True)
    return solution
