"""Refining a classifier with the unlabelled batch that it is about to label.

Neither method assumes that the batch is balanced, or that every class is in it. The constants were chosen on
CIFAR-FS's validation classes. More steps gain little on a clean batch, and let images of no class pull the means away.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from shotgap._utils.messages import first_few, option, require
from shotgap.learners.base import Learner, Linear, Support, unit_length
from shotgap.learners.prototypes import prototypes

Refiner = Callable[[Learner, Support, Tensor, Tensor], Linear]  # (learner, support, batch, which rows are present)

# From cosines, (episodes, way, batch), and the last step's shares, to how much each row counts towards each class.
Assignment = Callable[[Tensor, Tensor], Tensor]


def soft_kmeans(cosines: Tensor, _: Tensor, temperature: float = 0.1) -> Tensor:
    """Ren et al. (2018): every row belongs to some class."""
    return (cosines / temperature).softmax(dim=1)


def oslo(
    cosines: Tensor, shares: Tensor, temperature: float = 0.05, softness: float = 0.3, threshold: float = 0.3
) -> Tensor:
    """OSLO (Boudiaf et al., 2023): a row far from every class is likely of none, and counts for less."""
    assignment = shares / shares.sum(dim=1, keepdim=True).clamp(min=1e-12)
    inlier = (((assignment * cosines).sum(dim=1, keepdim=True) - threshold) / softness).sigmoid()
    return inlier * (inlier * cosines / temperature).softmax(dim=1)


def _attracted(
    assign: Assignment, support: Support, batch: Tensor, present: Tensor, steps: int = 4
) -> tuple[Tensor, Tensor, Tensor]:
    """Move the class means towards the rows that they attract. Returns the means, their centre and the shares."""
    counted = present.to(batch)[:, None]  # (episodes, 1, batch)
    total = support.weights[:, None] @ support.features + counted @ batch
    centre = total / (support.weights.sum(dim=1)[:, None, None] + counted.sum(dim=2, keepdim=True))
    anchors = Support(unit_length(support.features - centre), support.labels, support.weights, support.way).class_sums()
    rows = unit_length(batch - centre)

    means = unit_length(anchors)
    shares = soft_kmeans(means @ rows.mT, counted)
    for _ in range(steps):
        shares = torch.where(present[:, None], assign(means @ rows.mT, shares), 0)
        means = unit_length(anchors + shares @ rows)
    return means, centre, shares


def shares_of(assign: Assignment, support: Support, batch: Tensor, present: Tensor) -> Tensor:
    """How much each row of the batch counts towards each class: (episodes, way, batch)."""
    return _attracted(assign, support, batch, present)[2]


def refine(assign: Assignment, learner: Learner, support: Support, batch: Tensor, present: Tensor) -> Linear:
    means, centre, shares = _attracted(assign, support, batch, present)
    if learner is prototypes:
        return Linear(means, -(means * centre).sum(dim=-1))

    # Any other learner is fitted again, with each row as a shot of its likeliest class, weighted by its share.
    likeliest = shares.max(dim=1)
    features, labels = (
        torch.cat([support.features, batch], dim=1),
        torch.cat([support.labels, likeliest.indices], dim=1),
    )
    return learner(
        Support.balanced(features, labels, support.way, torch.cat([support.weights, likeliest.values], dim=1))
    )


METHODS: dict[str, Assignment] = {"oslo": oslo, "soft-kmeans": soft_kmeans}


def find_refiner(method: str) -> Refiner:
    require(method in METHODS, f"{option('method', method)} is unknown. Use {first_few(METHODS)}.")
    return lambda learner, support, batch, present: refine(METHODS[method], learner, support, batch, present)
