"""Training the student: a linear probe first, and then the whole network, gently (Kumar et al., 2022).

A few hundred photos cannot replace what the network knows. So the rate is low, and batch norm keeps its statistics.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from shotgap._utils.hardware import mixed_precision
from shotgap._utils.messages import note, option, progress, require
from shotgap._utils.storage.tensor_files import optimizer_tensors, restore_optimizer, under_prefix, with_prefix
from shotgap.distillation.checkpoints import Checkpoints
from shotgap.distillation.views import Crop, View, drawn, random_crop
from shotgap.encoders.encoder import Backbone
from shotgap.encoders.stored import Weights
from shotgap.learners.base import Linear, unit_length

BATCH = 32
RATES = (1e-4, 1e-3)  # at their peaks: of the network, and of the head

_WARM_UP = 0.15  # of the steps
_PROBED = 2000  # photos at most
_RIDGE = 0.1
_PROBE_SCALE = 6  # from its estimate of a probability to a logit


@dataclass(frozen=True, eq=False)
class TrainingSet:
    pixels: Tensor  # (photos, side, side, 3), uint8
    targets: Tensor  # (photos, classes), which a photo's crops inherit
    least_area: float  # of such a crop
    views: list[View]
    view_targets: Tensor

    def batch(self, size: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Half of it is the teacher's views, if there are any. The rest is never mirrored, which may change a class."""
        places = rng.integers(len(self.views), size=BATCH // 2).tolist() if self.views else []
        photos = rng.integers(len(self.pixels), size=BATCH - len(places)).tolist()
        views = [*(View(random_crop(one, self.least_area, rng)) for one in photos), *(self.views[at] for at in places)]
        return drawn(views, self.pixels, size), torch.cat([self.targets[photos], self.view_targets[places]])


def loss_of(logits: Tensor, targets: Tensor, is_multi_label: bool) -> Tensor:
    if is_multi_label:
        return binary_cross_entropy_with_logits(logits, targets) * targets.shape[1]
    return cross_entropy(logits, targets)


class Student(nn.Module):
    """Its head takes features of unit length, as every model's does."""

    def __init__(self, backbone: Backbone, probe: Linear) -> None:
        super().__init__()
        self.backbone = backbone
        self.scale = probe.weight.shape[2] ** 0.5  # so that a step moves the logits as it would for plain features
        self.weight, self.bias = nn.Parameter(probe.weight[0] / self.scale), nn.Parameter(probe.bias[0])

    def forward(self, pixels: Tensor) -> Tensor:
        with mixed_precision(pixels.device):
            features = self.backbone(pixels)
        return nn.functional.linear(unit_length(features.float()), self.scale * self.weight, self.bias)

    def head(self) -> Linear:
        return Linear(self.scale * self.weight.detach().cpu()[None], self.bias.detach().cpu()[None])


@torch.enable_grad()
def train(
    backbone: Backbone,
    photos: TrainingSet,
    is_multi_label: bool,
    steps: int,
    seed: int,
    device: torch.device,
    checkpoints: Checkpoints,
) -> Linear:
    """The backbone is trained in place. Returns the head."""
    backbone.place_on(device)
    student = Student(backbone, _linear_probe(backbone, photos, is_multi_label, device)).to(device).requires_grad_()
    groups = [{"params": list(backbone.parameters())}, {"params": [student.weight, student.bias]}]
    optimizer = torch.optim.AdamW(groups, fused=device.type in ("cpu", "cuda"))
    done = 0
    if kept := checkpoints.read("training"):
        student.load_state_dict(under_prefix("student", kept))
        restore_optimizer(optimizer, under_prefix("optimizer", kept))
        note(f"Going on from step {(done := int(kept['done'])):,} of an unfinished run.")

    def state() -> Weights:
        weights = with_prefix("student", student.state_dict()) | with_prefix("optimizer", optimizer_tensors(optimizer))
        return weights | {"done": torch.tensor(done)}

    with progress("Training the student", steps, done) as advance:
        while done < steps:
            for group, rate in zip(optimizer.param_groups, RATES, strict=True):
                group["lr"] = rate * _share_of_peak((done + 0.5) / steps)
            pixels, targets = photos.batch(backbone.size, np.random.default_rng([seed, done]))
            optimizer.zero_grad()
            loss_of(student(pixels.to(device)), targets.to(device), is_multi_label).backward()
            optimizer.step()
            done += 1
            if checkpoints.is_due or done == steps:
                checkpoints.write("training", state())
            advance(1)
    optimizer.zero_grad()
    backbone.forget_probes()
    require(student.weight.isfinite().all(), f"The training diverged. Choose another {option('encoder')}.")
    return student.head()


def _share_of_peak(share_done: float) -> float:
    if share_done < _WARM_UP:
        return share_done / _WARM_UP
    return (1 + math.cos(math.pi * (share_done - _WARM_UP) / (1 - _WARM_UP))) / 2


@torch.no_grad()
def _linear_probe(backbone: Backbone, photos: TrainingSet, is_multi_label: bool, device: torch.device) -> Linear:
    """Ridge regression on the targets. From a random head, the first steps would distort the features."""
    rows = torch.linspace(0, len(photos.pixels) - 1, min(len(photos.pixels), _PROBED)).long()
    wholes = ([View(Crop(row, 0, 0, 1, 1)) for row in part.tolist()] for part in rows.split(BATCH))
    features = unit_length(
        torch.cat([backbone(drawn(own, photos.pixels, backbone.size).to(device)).cpu() for own in wholes])
    )
    centre, usual = features.mean(dim=0), photos.targets[rows].mean(dim=0)
    features -= centre
    dual = torch.linalg.solve(features @ features.T + _RIDGE * torch.eye(len(rows)), photos.targets[rows] - usual)
    weight = _PROBE_SCALE * dual.T @ features
    return Linear(weight[None], (usual.logit(eps=1e-3) * is_multi_label - weight @ centre)[None])
