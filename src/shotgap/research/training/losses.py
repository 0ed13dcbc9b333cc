"""Differentiable stand-ins for the disagreement between h and h*."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

from torch import Tensor

from shotgap._utils.messages import option, require
from shotgap.learners.base import unit_length
from shotgap.learners.registry import import_plugin


@dataclass(frozen=True)
class Answers:
    """A classifier's weights, and what it says of the episode's queries."""

    weight: Tensor  # (episodes, way, width)
    logits: Tensor  # (episodes, queries, way)


class Discrepancy(Protocol):
    """Any function from h's and h*'s answers to a scalar loss. No gradient flows through h*'s."""

    def __call__(self, few_shot: Answers, full_data: Answers, /) -> Tensor: ...


def dis_mse(few_shot: Answers, full_data: Answers) -> Tensor:
    """Eq. 13, on rows of unit length: W and W* have unrelated scales."""
    return (unit_length(few_shot.weight) - unit_length(full_data.weight)).square().sum(dim=-1).mean()


def dis_kl(few_shot: Answers, full_data: Answers, temperature: float = 4.0, reverse: bool = False) -> Tensor:
    """Eq. 14: T^2 KL(p* || p), or KL(p || p*) in reverse."""
    log_p, log_full_data = ((answers.logits / temperature).log_softmax(dim=-1) for answers in (few_shot, full_data))
    first, second = (log_p, log_full_data) if reverse else (log_full_data, log_p)
    return temperature**2 * (first.exp() * (first - second)).sum(dim=-1).mean()


def find_discrepancy(name: str, temperature: float, reverse_kl: bool) -> Discrepancy | None:
    if ":" in name:
        return import_plugin(name, "discrepancy")
    known: dict[str, Discrepancy | None] = {
        "kl": partial(dis_kl, temperature=temperature, reverse=reverse_kl),
        "mse": dis_mse,
        "none": None,
    }
    require(name in known, f"{option('discrepancy', name)} is unknown. Use kl, mse, none or package.module:name.")
    return known[name]
