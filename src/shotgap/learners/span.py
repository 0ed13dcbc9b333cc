"""The linear algebra that the penalised learners share, done in whichever space is smaller."""

import torch
from torch import Tensor


class Span:
    """Coordinates for weight matrices W that are combinations of the rows of X.

    With more rows than features, the coordinates are W itself (the primal). With fewer, they are the
    coefficients A of W = AX (the dual), and nothing as wide as the features is touched until the end.
    """

    def __init__(self, features: Tensor, scales: Tensor) -> None:
        """X is `features`, (episodes, rows, width), with each row multiplied by its entry in `scales`."""
        self.features, self.scales = features, scales[:, None]
        self.is_dual = features.shape[1] < features.shape[2]
        if self.is_dual:
            self.moment = (features @ features.mT) * self.scales * self.scales.mT  # X X^T
        else:
            scaled = features * self.scales.mT
            self.moment = scaled.mT @ scaled  # X^T X

    def combine(self, coefficients: Tensor) -> Tensor:
        """The coordinates of `coefficients @ X`."""
        return coefficients if self.is_dual else (coefficients * self.scales) @ self.features

    def outputs(self, coordinates: Tensor) -> Tensor:
        """W X^T"""
        return coordinates @ self.moment if self.is_dual else (coordinates @ self.features.mT) * self.scales

    def weight(self, coordinates: Tensor) -> Tensor:
        """W"""
        return (coordinates * self.scales) @ self.features if self.is_dual else coordinates

    def inner(self, first: Tensor, second: Tensor) -> Tensor:
        """The inner product of two weight matrices: (episodes, 1, 1)."""
        return (first * (second @ self.moment if self.is_dual else second)).sum(dim=(1, 2), keepdim=True)

    def shifted(self, shift: Tensor | float) -> Tensor:
        return self.moment + shift * torch.eye(self.moment.shape[1], dtype=self.moment.dtype, device=self.moment.device)

    def divide(self, coordinates: Tensor, shift: Tensor | float) -> Tensor:
        """The coordinates of W (X^T X + shift I)^-1."""
        return solve_positive(self.shifted(shift), coordinates.mT).mT

    def inverse(self, shift: float) -> Tensor:
        """What `divide` multiplies by, for a solver that divides many times."""
        shifted = self.shifted(shift)
        return solve_positive(shifted, torch.eye(shifted.shape[1]).to(shifted).expand_as(shifted))


def solve_positive(matrix: Tensor, right: Tensor) -> Tensor:
    # Without the error check, a NaN in training reaches the loss, where it is caught and explained.
    lower = torch.linalg.cholesky_ex(matrix).L
    halfway = torch.linalg.solve_triangular(lower, right, upper=False)
    solution: Tensor = torch.linalg.solve_triangular(lower.mT, halfway, upper=True)
    return solution
