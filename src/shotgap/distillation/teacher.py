"""The teacher's answers for views of the photos."""

import torch
from torch import Tensor

from shotgap._utils.messages import progress
from shotgap.distillation.checkpoints import Checkpoints
from shotgap.distillation.views import View, drawn
from shotgap.encoders.arithmetic import embedding_arithmetic
from shotgap.encoders.feature_set import FeatureKey, FeatureSet
from shotgap.model.classifier import Classifier

_AT_ONCE_ON_A_CPU, _AT_ONCE = 8, 64


@torch.no_grad()
def answers_for_views(
    teacher: Classifier, views: list[View], pixels: Tensor, device: torch.device, checkpoints: Checkpoints
) -> Tensor:
    """(views, classes): its probabilities."""
    answers = checkpoints.read("views").get("answers", torch.zeros(0, len(teacher.classes)))
    at_once = _AT_ONCE_ON_A_CPU if device.type == "cpu" else _AT_ONCE
    for encoder in teacher.encoders:
        encoder.place_on(device)
    with progress("Asking the model about crops", len(views), len(answers)) as advance:
        while batch := views[len(answers) : len(answers) + at_once]:
            answers = torch.cat([answers, _answers(teacher, batch, pixels, device)])
            if checkpoints.is_due or len(answers) == len(views):
                checkpoints.write("views", {"answers": answers})
            advance(len(batch))
    return answers


def _answers(teacher: Classifier, views: list[View], pixels: Tensor, device: torch.device) -> Tensor:
    vectors: dict[FeatureKey, Tensor] = {}
    for place, encoder in enumerate(teacher.encoders):
        assert encoder.backbone is not None
        with embedding_arithmetic(device):
            by_name = encoder.extract(drawn(views, pixels, encoder.backbone.size).to(device))
        vectors |= {FeatureKey(place, name): rows.cpu() for name, rows in by_name.items()}
    return teacher.probabilities(teacher.logits(FeatureSet.of(vectors)))
