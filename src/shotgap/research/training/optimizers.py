"""The optimiser of a stage."""

from typing import Any

import torch

from shotgap.research.training.stages import Stage


def optimizer_for(stage: Stage, name: str) -> torch.optim.Optimizer:
    """The loop sets the rate at every step."""
    trained = {key: one for key, one in stage.objective.named_parameters() if one.requires_grad}
    undecayed = [trained.pop(key) for key in stage.objective.undecayed]
    groups = [
        {"params": list(trained.values()), "weight_decay": stage.weight_decay},
        {"params": undecayed, "weight_decay": 0.0},
    ]
    # Muon takes steps of one size however small the gradient, which is wrong for the fine adjustment of phase 2.
    return optimizer_named("sgd" if name == "muon" and stage.phase == 2 else name, groups)


def optimizer_named(name: str, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
    if name == "adam":
        return torch.optim.AdamW(groups)
    if name == "muon":
        from shotgap.research.training.muon import Muon  # timm is slow to import

        return Muon(groups, momentum=0.9, nesterov=True)
    return torch.optim.SGD(groups, momentum=0.9, nesterov=True)
