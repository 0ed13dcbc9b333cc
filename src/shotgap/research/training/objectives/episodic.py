"""Phase 2 (eq. 16): an episode's cross-entropy, plus beta times the discrepancy from h*."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from shotgap.data.dataset import Array, rows_by
from shotgap.learners.base import Support, unit_length
from shotgap.research.training.losses import Answers
from shotgap.research.training.objectives import Objective, Setup

_EPISODES, _CALIBRATION = 2, 3  # random streams
_CALIBRATION_IMAGES = 600
_FULL_DATA_IMAGES = 100  # of each class, for an h* of the learner's own kind
_CENTRE_STEPS = 20  # that the running mean of the features remembers


class Episodic(Objective):
    undecayed = ("log_scale",)

    def __init__(self, setup: Setup, beta: float) -> None:
        super().__init__(setup)
        self.beta, self.method = beta, setup.method
        self.head = self.new_head(self.examples.class_count).requires_grad_(self.recipe.refit_head)  # h*, from phase 1
        self.log_scale = nn.Parameter(torch.zeros(()))  # of h's logits

        # Episodes shrink to fit the typical class, and a class that is smaller still repeats some images.
        self._by_class = rows_by(self.examples.targets)
        typical = max(2, int(np.median(np.bincount(self.examples.targets))))
        self.way = min(self.recipe.way, len(self._by_class))
        self.shot = min(self.recipe.shot, typical - 1)
        self.query = min(self.recipe.query, typical - self.shot)

        self.centre: Tensor | None
        self.register_buffer("centre", torch.zeros(setup.width) if self.recipe.centre else None)
        self.full_data: Tensor | None  # phase 1's features: (classes, images, width)
        shape = len(self._by_class), min(typical, _FULL_DATA_IMAGES), setup.width
        self.register_buffer("full_data", torch.zeros(shape) if beta and self.recipe.h_star == "learner" else None)

    @property
    def steps(self) -> int:
        return self.recipe.steps

    @torch.no_grad()
    def start(self) -> None:
        if self.centre is not None:
            self.centre.copy_(self.examples.centre_under(self.body))
        if self.full_data is not None:
            chosen = np.stack([np.resize(places, self.full_data.shape[1]) for places in self._by_class])
            self.full_data.copy_(self._as_learner_sees(self.examples.features_under(self.body, chosen)))
        self._calibrate()

    def _calibrate(self) -> None:
        """Start the logit scale at its best: the learners' logits differ in size by orders of magnitude."""
        count = math.ceil(_CALIBRATION_IMAGES / (self.way * (self.shot + self.query)))
        chosen = self._draw_episodes(count, self.examples.rng(_CALIBRATION))
        self.log_scale.zero_()
        few_shot, labels = self._answer(self.examples.features_under(self.body, chosen))
        # No sharper than 10 standard deviations, or separable episodes would drive it without limit.
        log_spread = few_shot.logits.std(dim=-1).mean().clamp(min=1e-6).log()
        log_scales = torch.linspace(-2.3, 2.3, 47).to(log_spread) - log_spread
        losses = torch.stack([cross_entropy(log_scale.exp() * few_shot.logits.mT, labels) for log_scale in log_scales])
        self.log_scale.copy_(log_scales[losses.argmin()])

    def batch(self, step: int) -> tuple[Tensor, ...]:
        rng, processes = self.examples.rng(_EPISODES, step), self.examples.workers.size
        episodes = self._draw_episodes(math.ceil(self.recipe.episodes_per_step / processes) * processes, rng)
        return self.examples.own_share(episodes, self.recipe.tuning_shift, self.recipe.flip, rng)

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """`targets` is (episodes, way, shots + queries), and `inputs` holds those images in that order."""
        recipe = self.recipe
        features = self.features(inputs).view(*targets.shape, -1)
        if self.centre is not None:
            self.centre.lerp_(unit_length(features.detach()).mean(dim=(0, 1, 2)), 1 / _CENTRE_STEPS)
        few_shot, labels = self._answer(features)
        loss = cross_entropy(few_shot.logits.mT, labels)

        head = recipe.head_scale * self.head
        if self.beta and self.method.discrepancy:
            full_data = self._answer_of_h_star(targets[:, :, 0], features[:, :, self.shot :].flatten(1, 2))
            loss = loss + self.beta * self.method.discrepancy(few_shot, full_data)
        if recipe.supervised_weight:
            supervised = cross_entropy(features.flatten(0, 2) @ head.detach().T, targets.flatten())
            loss = loss + recipe.supervised_weight * supervised
        if recipe.refit_head:
            loss = loss + cross_entropy(features.flatten(0, 2).detach() @ head.T, targets.flatten())
        return loss

    def _answer(self, features: Tensor) -> tuple[Answers, Tensor]:
        """Fit h on the shots. Returns its answers on the queries, and their labels."""
        shots, queries = self._as_learner_sees(features).split([self.shot, features.shape[2] - self.shot], dim=2)
        return self._learner_on(shots, queries.flatten(1, 2)), _labels_of(queries)

    @torch.no_grad()
    def _answer_of_h_star(self, classes: Tensor, queries: Tensor) -> Answers:
        """For the episode's classes, in the episode's label order."""
        if self.full_data is not None:
            return self._learner_on(self.full_data[classes], self._as_learner_sees(queries))
        rows = self.recipe.head_scale * self.head[classes]
        return Answers(rows, queries @ rows.mT)

    def _learner_on(self, shots: Tensor, queries: Tensor) -> Answers:
        classifier = self.method.learner(Support.balanced(shots.flatten(1, 2), _labels_of(shots), shots.shape[1]))
        return Answers(classifier.weight, self.log_scale.exp() * classifier.logits(queries))

    def _as_learner_sees(self, features: Tensor) -> Tensor:
        unit = unit_length(features)
        return unit if self.centre is None else unit_length(unit - self.centre)

    def _draw_episodes(self, count: int, rng: np.random.Generator) -> Array:
        """Places among the examples: (episodes, way, shots + queries)."""
        classes = [rng.choice(len(self._by_class), self.way, replace=False) for _ in range(count)]
        images = self.shot + self.query
        return np.array(
            [[np.resize(rng.permutation(self._by_class[one]), images) for one in chosen] for chosen in classes]
        )


def _labels_of(features: Tensor) -> Tensor:
    """(episodes, way, images, width) -> (episodes, way * images)"""
    return torch.arange(features.shape[1], device=features.device)[:, None].expand(features.shape[:3]).flatten(1)
