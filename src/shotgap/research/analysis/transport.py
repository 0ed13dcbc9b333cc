"""Lambda: an invertible affine map T with h*(T(x)) = h'*(x). docs/research/theory.md numbers the steps."""

from dataclasses import dataclass

import torch
from scipy.linalg import helmert
from torch import Tensor

from shotgap.learners.base import Linear

_FLOOR = 1e-6  # of the largest singular value
_VANISHING = 1e-12


@dataclass(frozen=True)
class Transport:
    """T(x) = Ax + t, with A = I + Z (G - I) Z^T, so that nothing of size d x d is ever formed."""

    basis: Tensor  # Z: (pairs, width, rank)
    core: Tensor  # G: (pairs, rank, rank)
    shift: Tensor  # t: (pairs, 1, width)

    def __call__(self, points: Tensor) -> Tensor:
        inside = points @ self.basis
        return points + (inside @ self.core.mT - inside) @ self.basis.mT + self.shift

    def inverse(self) -> "Transport":
        linear = Transport(self.basis, torch.linalg.inv(self.core), torch.zeros_like(self.shift))
        return Transport(linear.basis, linear.core, -linear(self.shift))


def find_transport(novel: Linear, base: Linear, novel_mean: Tensor, base_mean: Tensor) -> Transport:
    """All in float64. The means are (pairs, 1, width)."""
    contrasts = torch.from_numpy(helmert(novel.weight.shape[1]))  # C: only differences between logits matter
    p_n, s_n, u_n = _floored_svd(contrasts @ novel.weight)  # step 1
    p_b, s_b, u_b = _floored_svd(contrasts @ base.weight)

    left, values, right = _floored_svd((p_n.mT @ p_b) * s_b[:, None] / s_n[..., None])  # step 2
    scale = (values[:, :1] * values[:, -1:]).rsqrt()
    m = (left * (scale * values)[:, None]) @ right.mT

    z = torch.linalg.qr(torch.cat([u_b, u_n], dim=2)).Q  # step 3
    inner_n, inner_b = z.mT @ u_n, z.mT @ u_b
    c_n, c_b = (torch.linalg.qr(inner, mode="complete").Q[..., inner.shape[2] :] for inner in (inner_n, inner_b))

    polar = torch.linalg.svd(c_n.mT @ c_b)  # step 4
    g = inner_n @ m @ inner_b.mT + c_n @ polar.U @ polar.Vh @ c_b.mT

    gap = novel_mean - Transport(z, g, torch.zeros_like(base_mean))(base_mean)  # step 5
    biases = ((scale * base.bias - novel.bias) @ contrasts.T)[:, None]
    return Transport(z, g, gap - gap @ u_n @ u_n.mT + (biases @ p_n / s_n[:, None]) @ u_n.mT)


def _floored_svd(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    left, values, right = torch.linalg.svd(matrix, full_matrices=False)
    largest = values[:, :1]
    return left, torch.where(largest > _VANISHING, values.maximum(_FLOOR * largest), 1), right.mT
