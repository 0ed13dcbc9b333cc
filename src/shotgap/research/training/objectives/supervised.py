"""Phase 1 (eq. 15): cross-entropy over the base classes. Its head becomes h*.

A recipe can add rotation prediction, mixup, weight averaging and self-distillation.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from shotgap._utils.messages import require
from shotgap.research.training.examples import shrink
from shotgap.research.training.losses import Answers, dis_kl
from shotgap.research.training.mixup import TURNS, mixed_up, turned
from shotgap.research.training.objectives import Objective, Setup
from shotgap.research.training.weight_average import RunningAverage

_ORDER, _AUGMENTATION, _BLENDING = 0, 1, 4  # random streams
_TEACHING_TEMPERATURE = 4.0


class Supervised(Objective):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        recipe, processes = self.recipe, self.examples.workers.size
        self.head = self.new_head(self.examples.class_count)
        self.batch_size = min(recipe.batch_size, len(self.examples)) // processes * processes
        require(self.batch_size >= processes, f"A batch is too small to share among {processes} processes.")
        require(
            self.examples.are_pixels or not recipe.rotation, "rotation turns images, so it needs a backbone to train."
        )
        self.steps_per_epoch = len(self.examples) // self.batch_size
        self._epoch, self._order = -1, np.arange(0)
        self.turn_head = self.new_head(TURNS) if recipe.rotation else None
        self.average = RunningAverage(self.body, self.head, recipe.averaging * self.steps) if recipe.averaging else None

    @property
    def steps(self) -> int:
        return self.recipe.epochs * self.steps_per_epoch

    def cost_of_first(self, steps: int) -> float:
        size = self.examples.inputs.image_size
        return steps if size is None else self.recipe.cost_of_first(steps / self.steps_per_epoch, size)

    def batch(self, step: int) -> tuple[Tensor, ...]:
        examples, recipe = self.examples, self.recipe
        epoch, place = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, examples.rng(_ORDER, epoch).permutation(len(examples))
        chosen = self._order[place * self.batch_size : (place + 1) * self.batch_size]
        inputs, targets = examples.own_share(chosen, recipe.shift, recipe.flip, examples.rng(_AUGMENTATION, step))
        if examples.are_pixels and epoch < recipe.small_epochs:
            inputs = shrink(inputs, recipe.small_size)
        return self._blended(inputs, targets, step) if recipe.rotation or recipe.mixup else (inputs, targets)

    def _blended(self, inputs: Tensor, targets: Tensor, step: int) -> tuple[Tensor, ...]:
        recipe, rng = self.recipe, self.examples.rng(_BLENDING, step, self.examples.workers.rank)
        answers = [one_hot(targets, len(self.head)).float()]
        if recipe.rotation:
            inputs, turns = turned(inputs, recipe.rotation, rng)
            answers.append(one_hot(turns, TURNS).float())
        return tuple(mixed_up([inputs, *answers], recipe.mixup, rng) if recipe.mixup else [inputs, *answers])

    def forward(self, inputs: Tensor, targets: Tensor, turns: Tensor | None = None) -> Tensor:
        scaled = self.recipe.head_scale * self.features(inputs)
        logits = scaled @ self.head.T
        loss = cross_entropy(logits, targets)
        if turns is not None and self.turn_head is not None:
            loss = loss + cross_entropy(scaled @ self.turn_head.T, turns)
        if self.average is not None and self.recipe.distillation:
            with torch.no_grad():
                taught = self.recipe.head_scale * self.features(inputs, self.average.body.eval()) @ self.average.head.T
            gap = dis_kl(Answers(self.head, logits), Answers(self.average.head, taught), _TEACHING_TEMPERATURE)
            loss = loss + self.recipe.distillation * gap
        return loss

    def after_step(self, steps_done: int) -> None:
        if self.average is not None:
            self.average.follow(self.body, self.head, steps_done)
            if steps_done == self.steps:
                self.average.replace(self.body, self.head)


OBJECTIVE = Supervised
