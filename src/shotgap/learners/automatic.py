"""`auto`: choose the learner and its regularisation by cross-validation on the labelled shots alone."""

from functools import partial

import torch
from torch import Tensor

from shotgap.learners.base import Learner, Linear, Support
from shotgap.learners.discriminant import discriminant
from shotgap.learners.logistic import logistic
from shotgap.learners.prototypes import prototypes
from shotgap.learners.ridge import ridge

# The first is the one to beat. It is near the best both on narrow features, where PN wins, and on wide ones.
CANDIDATES: dict[str, Learner] = {
    "lda@0.9": partial(discriminant, shrinkage=0.9),
    "lda": discriminant,
    "lda@0.1": partial(discriminant, shrinkage=0.1),
    "rr@0.1": partial(ridge, gamma=0.1),
    "rr": ridge,
    "lr@30": partial(logistic, c=30.0),
    "pn": prototypes,
}

_FOLDS = 5
_SOFTNESS = 0.3  # of the logits' standard deviation
_LARGEST_LR_JOB = 2_000_000  # rows times classes; past it, LR alone would take longer than all the rest


def automatic(support: Support) -> Linear:
    choices = choose(support)
    weight = support.features.new_zeros(len(choices), support.way, support.features.shape[2])
    bias = support.features.new_zeros(len(choices), support.way)
    for index, learner in enumerate(CANDIDATES.values()):
        if (chosen := choices == index).any():
            fitted = learner(
                Support(support.features[chosen], support.labels[chosen], support.weights[chosen], support.way)
            )
            weight[chosen], bias[chosen] = fitted.weight, fitted.bias
    return Linear(weight, bias)


@torch.no_grad()
def choose(support: Support) -> Tensor:
    """Each episode's place in CANDIDATES.

    A few shots make the comparison noisy, so a candidate must lead the first by two standard errors.
    """
    present = support.weights > 0
    folds = _place_in_class(support) % _FOLDS if support.folds is None else support.folds
    right = support.weights.new_zeros(len(CANDIDATES), *support.labels.shape)  # (candidates, episodes, rows)
    scored = torch.zeros_like(present)
    for fold in folds[present].unique():
        held_out = present & (folds == fold)
        rest = _rows_where(support, present & ~held_out)
        order = _first(held_out)
        queries, labels = _take(support.features, order), support.labels.gather(1, order)
        counts = held_out.gather(1, order) & (rest.class_weights() > 0).gather(1, labels)
        scored.scatter_(1, order, counts | scored.gather(1, order))
        for index, (name, learner) in enumerate(CANDIDATES.items()):
            if counts.any() and not (name.startswith("lr") and present.shape[1] * support.way > _LARGEST_LR_JOB):
                right[index].scatter_add_(1, order, _credit(learner(rest).logits(queries), labels, counts))
    lead = (right - right[0]) * support.weights * scored
    centred = (lead - lead.sum(dim=-1, keepdim=True) / scored.sum(dim=-1, keepdim=True).clamp(min=1)) * scored
    best = (lead.sum(dim=-1) - 2 * centred.square().sum(dim=-1).sqrt()).max(dim=0)
    choices = torch.where(best.values > 1e-6, best.indices, 0)
    return torch.where(scored.any(dim=1), choices, list(CANDIDATES).index("pn"))


def _credit(logits: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
    """Accuracy, softened by the margin: with few shots, most candidates get exactly the same ones right."""
    variance = (logits.var(dim=2, correction=0) * counts).sum(dim=1, keepdim=True) / counts.sum(
        dim=1, keepdim=True
    ).clamp(min=1)
    own = labels[..., None]
    margin = logits.gather(2, own)[..., 0] - logits.scatter(2, own, -torch.inf).amax(dim=2)
    return (margin / (_SOFTNESS * variance.sqrt()).clamp(min=1e-9)).sigmoid() * counts


def _place_in_class(support: Support) -> Tensor:
    """Number the rows in order of class, padding last, so that dealing them out spreads each class."""
    keys = torch.where(support.weights > 0, support.labels, support.way)
    return keys.argsort(dim=1, stable=True).argsort(dim=1)


def _first(chosen: Tensor) -> Tensor:
    """Row numbers with the chosen ones in front, cut to the most that any episode chose."""
    return (~chosen).to(torch.uint8).argsort(dim=1, stable=True)[:, : max(1, int(chosen.sum(dim=1).max()))]


def _take(features: Tensor, order: Tensor) -> Tensor:
    return features[torch.arange(len(order), device=order.device)[:, None], order]


def _rows_where(support: Support, chosen: Tensor) -> Support:
    order = _first(chosen)
    return Support.balanced(
        _take(support.features, order), support.labels.gather(1, order), support.way, chosen.gather(1, order)
    )
