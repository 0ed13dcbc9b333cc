"""What training minimises. Each objective is one file here, and owns its heads and its batches.

A file that defines `OBJECTIVE` can stand in for phase 1: a recipe's `objective` names it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from shotgap._utils import registry
from shotgap._utils.hardware import mixed_precision
from shotgap._utils.messages import first_few, require
from shotgap.learners.base import Learner
from shotgap.research.training.examples import Examples
from shotgap.research.training.losses import Discrepancy
from shotgap.research.training.memory import check_step_fits
from shotgap.research.training.recipe import Recipe


@dataclass(frozen=True)
class Method:
    learner: Learner
    discrepancy: Discrepancy | None


@dataclass(frozen=True)
class Setup:
    """What the objectives of one run share."""

    body: nn.Module  # what is trained and kept: a backbone on pixels, or an adapter on features
    width: int  # of its features
    examples: Examples
    recipe: Recipe
    method: Method

    @classmethod
    def of(cls, body: nn.Module, examples: Examples, recipe: Recipe, method: Method) -> Self:
        check_step_fits(body, examples, recipe)
        return cls(body, examples.features_under(body, np.arange(1)).shape[1], examples, recipe, method)


class Objective(nn.Module):
    """`forward` turns what `batch` gives into a loss. Weights pass from one stage to the next by name."""

    undecayed: tuple[str, ...] = ()  # the parameters that weight decay leaves alone

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup, self.body, self.examples, self.recipe = setup, setup.body, setup.examples, setup.recipe

    @property
    def steps(self) -> int:
        raise NotImplementedError

    def cost_of_first(self, steps: int) -> float:
        """In any unit. It foretells the time left."""
        return steps

    def start(self) -> None:
        """Called before the first step, with the starting weights in place."""

    def batch(self, step: int) -> tuple[Tensor, ...]:
        """It must depend only on the seed and the step, so that a resumed run repeats an unbroken one."""
        raise NotImplementedError

    def after_step(self, steps_done: int) -> None:
        """Called once the optimiser has moved the weights."""

    def features(self, inputs: Tensor, body: nn.Module | None = None) -> Tensor:
        with mixed_precision(inputs.device, self.recipe.cpu_bfloat16):
            features: Tensor = (self.body if body is None else body)(inputs)
        return features.float()

    def new_head(self, classes: int) -> nn.Parameter:
        """Random weights for `recipe.head_scale * features @ head.T`."""
        width = self.setup.width
        return nn.Parameter(torch.empty(classes, width).uniform_(-1, 1) / width**0.5 / self.recipe.head_scale)


def phase_1_objectives() -> dict[str, type[Objective]]:
    defined = {name: registry.entry(__name__, name, "OBJECTIVE") for name in registry.entry_names(__name__)}
    return {name: objective for name, objective in defined.items() if objective is not None}


def find_objective(name: str) -> type[Objective]:
    known = phase_1_objectives()
    require(name in known, f"objective = {name!r} is unknown. Use {first_few(known)}.")
    return known[name]
