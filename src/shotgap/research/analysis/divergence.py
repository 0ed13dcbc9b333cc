"""delta, half the H-delta-H divergence: the largest |dis_P(g, g') - dis_Q(g, g')| that a search finds."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from shotgap.learners.base import Linear, Support
from shotgap.learners.discriminant import discriminant

Pair = tuple[Linear, Linear]

_ASCENT_STEPS = 30
_ASCENT_RATE = 0.1


@dataclass(frozen=True)
class Sample:
    """A finite distribution of labelled points, for each pair of tasks."""

    points: Tensor  # (pairs, count, width)
    labels: Tensor  # (pairs, count)
    mass: Tensor  # (pairs, count), summing to 1

    def share(self, event: Tensor) -> Tensor:
        return torch.where(event, self.mass, 0).sum(dim=-1)

    def error(self, classifier: Linear) -> Tensor:
        return self.share(classifier.predict(self.points) != self.labels)

    def disagreement(self, first: Linear, second: Linear) -> Tensor:
        """Share of the points that two classifiers label differently (eq. 2)."""
        return self.share(first.predict(self.points) != second.predict(self.points))


def pooled(p: Sample, q: Sample, labels: Tensor, way: int) -> Support:
    return Support(torch.cat([p.points, q.points], dim=1), labels, torch.cat([p.mass, q.mass], dim=1), way)


def gaps(pairs: Sequence[Pair], p: Sample, q: Sample) -> Tensor:
    """(candidates, pairs), signed."""
    return torch.stack([p.disagreement(*pair) - q.disagreement(*pair) for pair in pairs])


def search(p: Sample, q: Sample, way: int) -> list[Pair]:
    """Pairs that disagree on P and agree on Q. The first is a domain classifier against a constant."""
    domains = torch.cat([torch.ones_like(p.labels), torch.zeros_like(q.labels)], dim=1)
    support = pooled(p, q, domains, 2)
    domain = discriminant(support, shrinkage=0.01)
    constant = Linear(torch.zeros_like(domain.weight), torch.tensor([1.0, 0.0]).to(domain.bias).expand_as(domain.bias))
    return [(domain, constant), _ascend(support, torch.cat([p.mass, -q.mass], dim=1), way)]


def held_out_delta(p_fit: Sample, q_fit: Sample, p: Sample, q: Sample, way: int) -> Tensor:
    """Choose the pair and its sign on other points, then score it. Unbiased for that pair, so it can be negative."""
    candidates = search(p_fit, q_fit, way)
    fitted = gaps(candidates, p_fit, q_fit)
    best = fitted.abs().argmax(dim=0, keepdim=True)
    return (gaps(candidates, p, q) * fitted.sign()).gather(0, best)[0]


@torch.enable_grad()
def _ascend(support: Support, signed_mass: Tensor, way: int) -> Pair:
    """Gradient ascent on the soft disagreement of two heads. They are rescored with hard labels."""
    centre = support.features.mean(dim=1, keepdim=True)
    spread = (support.features - centre).square().mean(dim=(1, 2), keepdim=True).sqrt().clamp(min=1e-9)
    points = ((support.features - centre) / spread).float()
    pairs, _, width = points.shape
    start = torch.randn(2, 1, way, width, generator=torch.Generator().manual_seed(0)) / width**0.5
    weight = start.repeat(1, pairs, 1, 1).requires_grad_()
    bias = torch.zeros(2, pairs, way, 1, requires_grad=True)
    optimizer = torch.optim.Adam([weight, bias], _ASCENT_RATE, maximize=True)
    for _ in range(_ASCENT_STEPS):
        first, second = (weight @ points.mT + bias).softmax(dim=2)
        optimizer.zero_grad()
        ((1 - (first * second).sum(dim=1)) * signed_mass).sum().backward()
        optimizer.step()
    plain = weight.detach().to(spread) / spread
    offsets = (bias.detach() - plain @ centre.mT)[..., 0]
    return Linear(plain[0], offsets[0]), Linear(plain[1], offsets[1])
