"""The losses of the two phases: eq. 15 and eq. 16."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from shotgap.hardware import mixed_precision
from shotgap.learners.base import Learner, Support, unit_length
from shotgap.training.losses import Answers, Discrepancy
from shotgap.training.recipe import Recipe


class Network(nn.Module):
    """All that training changes. `body` is a backbone on pixels, or an adapter on features."""

    def __init__(self, body: nn.Module, width: int, classes: int, head_scale: float) -> None:
        super().__init__()
        self.body, self.head_scale = body, head_scale
        self.head = nn.Parameter(torch.empty(classes, width).uniform_(-1, 1) / width**0.5 / head_scale)
        self.log_scale = nn.Parameter(torch.zeros(()))  # of h's logits

    def forward(self, inputs: Tensor) -> Tensor:
        with mixed_precision(inputs.device):
            features: Tensor = self.body(inputs)
        return features.float()


class Supervised(nn.Module):
    """Phase 1 (eq. 15). Its head becomes h*."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        network.head.requires_grad_(True)
        network.log_scale.requires_grad_(False)

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        network = self.network
        return cross_entropy(network.head_scale * network(inputs) @ network.head.T, targets)


@dataclass(frozen=True)
class Method:
    learner: Learner
    discrepancy: Discrepancy | None


class Episodic(nn.Module):
    """Phase 2 (eq. 16): the episode's cross-entropy, plus beta times the discrepancy from h*."""

    def __init__(self, network: Network, method: Method, recipe: Recipe, beta: float, shot: int) -> None:
        super().__init__()
        self.network, self.method, self.recipe, self.beta, self.shot = network, method, recipe, beta, shot
        network.head.requires_grad_(recipe.refit_head)
        network.log_scale.requires_grad_(True)

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """`targets` is (episodes, way, shots + queries), and `inputs` holds those images in that order."""
        network, recipe = self.network, self.recipe
        features = network(inputs).view(*targets.shape, -1)
        few_shot, labels = self.answer(features)
        loss = cross_entropy(few_shot.logits.mT, labels)

        head = network.head_scale * network.head
        if self.beta and self.method.discrepancy:
            rows = head[targets[:, :, 0]].detach()  # h*: the episode's classes, in the episode's label order
            queries = features[:, :, self.shot :].flatten(1, 2).detach()
            loss = loss + self.beta * self.method.discrepancy(few_shot, Answers(rows, queries @ rows.mT))
        if recipe.supervised_weight:
            loss = loss + recipe.supervised_weight * cross_entropy(
                features.flatten(0, 2) @ head.detach().T, targets.flatten()
            )
        if recipe.refit_head:
            loss = loss + cross_entropy(features.flatten(0, 2).detach() @ head.T, targets.flatten())
        return loss

    def answer(self, features: Tensor) -> tuple[Answers, Tensor]:
        """Fit h on the shots. Returns its answers on the queries, and their labels."""
        episodes, way, images, _ = features.shape
        unit = unit_length(features)
        labels = torch.arange(way, device=features.device)[:, None].expand(episodes, way, images)
        support = Support.balanced(unit[:, :, : self.shot].flatten(1, 2), labels[..., : self.shot].flatten(1), way)
        classifier = self.method.learner(support)
        logits = self.network.log_scale.exp() * classifier.logits(unit[:, :, self.shot :].flatten(1, 2))
        return Answers(classifier.weight, logits), labels[..., self.shot :].flatten(1)

    @torch.no_grad()
    def calibrate(self, features: Tensor) -> None:
        """Start the logit scale at its best: the learners' logits differ in size by orders of magnitude."""
        self.network.log_scale.zero_()
        few_shot, labels = self.answer(features)
        # No sharper than 10 standard deviations, or separable episodes would drive it without limit.
        log_scales = (
            torch.linspace(-2.3, 2.3, 47).to(features) - few_shot.logits.std(dim=-1).mean().clamp(min=1e-6).log()
        )
        losses = torch.stack([cross_entropy(log_scale.exp() * few_shot.logits.mT, labels) for log_scale in log_scales])
        self.network.log_scale.copy_(log_scales[losses.argmin()])
