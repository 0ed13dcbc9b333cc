"""`auto`: choose the learner and its regularisation by cross-validation on the labelled shots alone."""

from functools import partial

import torch
from torch import Tensor

from shotgap.learners.base import Learner, Linear, Support
from shotgap.learners.discriminant import discriminant
from shotgap.learners.logistic import logistic
from shotgap.learners.out_of_fold import Fold, answer_out_of_fold, answerer_of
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

_ITERATIVE = ("lr@30",)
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
    is_large = support.labels.shape[1] * support.way > _LARGEST_LR_JOB
    places = [place for place, name in enumerate(CANDIDATES) if not (is_large and name in _ITERATIVE)]
    candidates = [answerer_of(list(CANDIDATES.values())[place]) for place in places]
    folds = _place_in_class(support) % _FOLDS if support.folds is None else support.folds
    held_out = answer_out_of_fold(candidates, support, folds, _soft_accuracy)
    credits, is_scored = held_out.answers, held_out.is_scored  # (candidates, episodes, rows), (episodes, rows)

    leads = torch.where(is_scored, (credits - credits[0]) * support.weights, 0)
    deviations = torch.where(is_scored, leads - _mean_where(is_scored, leads), 0)
    surest_lead = (leads.sum(dim=-1) - 2 * deviations.square().sum(dim=-1).sqrt()).max(dim=0)
    choices = torch.where(surest_lead.values > 1e-6, folds.new_tensor(places)[surest_lead.indices], 0)
    return torch.where(is_scored.any(dim=1), choices, list(CANDIDATES).index("pn"))


def _soft_accuracy(logits: Tensor, fold: Fold) -> Tensor:
    """Softened by the margin: with few shots, most candidates get exactly the same ones right."""
    spread = _mean_where(fold.is_scored, logits.var(dim=2, correction=0)).sqrt()
    own = fold.query_labels[..., None]
    margin = logits.gather(2, own)[..., 0] - logits.scatter(2, own, -torch.inf).amax(dim=2)
    return (margin / (_SOFTNESS * spread).clamp(min=1e-9)).sigmoid()


def _mean_where(chosen: Tensor, values: Tensor) -> Tensor:
    """Over the last axis, which is kept."""
    return torch.where(chosen, values, 0).sum(dim=-1, keepdim=True) / chosen.sum(dim=-1, keepdim=True).clamp(min=1)


def _place_in_class(support: Support) -> Tensor:
    """Number the rows in order of class, padding last, so that dealing them out spreads each class."""
    keys = torch.where(support.weights > 0, support.labels, support.way)
    return keys.argsort(dim=1, stable=True).argsort(dim=1)
