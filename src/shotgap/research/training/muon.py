"""Muon (Jordan et al., 2024), from timm: torch's own takes no convolutions."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import timm.optim
import torch
from torch.overrides import TorchFunctionMode

from shotgap._utils.hardware import has_bfloat16


class Muon(timm.optim.Muon):  # type: ignore[misc]
    """timm always orthogonalises in bfloat16. Where that is emulated, it costs more than the rest of a step."""

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        with nullcontext() if has_bfloat16(self.param_groups[0]["params"][0].device) else _Float32Instead():
            return super().step(closure)


class _Float32Instead(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        options = {name: torch.float32 if one is torch.bfloat16 else one for name, one in (kwargs or {}).items()}
        return function(*args, **options)
