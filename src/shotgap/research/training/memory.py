"""Refusing a run that cannot fit in memory, before it asks for any. The system would kill it without a word."""

import psutil
import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from shotgap._utils.messages import option, require
from shotgap.research.training.examples import Examples
from shotgap.research.training.recipe import Recipe

# Of width x width floats, as measured: its own two, the gradient, Adam's moments, and the copies in a checkpoint.
_ADAPTER_MATRICES = 25


def machine_bytes() -> int:
    return int(psutil.virtual_memory().total)


def check_adapter_fits(width: int) -> None:
    needed = _ADAPTER_MATRICES * 4 * width**2
    widest = int((machine_bytes() / _ADAPTER_MATRICES / 4) ** 0.5)
    require(
        needed <= machine_bytes(),
        f"An adapter on features of width {width:,} {_against_machine(needed)}. "
        f"Give features of width {widest:,} at most: from a smaller encoder or image size, or reduced by PCA.",
    )


def check_step_fits(body: nn.Module, examples: Examples, recipe: Recipe) -> None:
    """A CUDA card has memory of its own, and says so itself when that runs out."""
    size = examples.inputs.image_size
    if size is None or examples.inputs.device.type == "cuda":
        return
    images = _images_in_a_step(examples, recipe)
    needed = images * _bytes_kept_for_backward(body, examples.inputs[examples.rows[:1]])
    require(
        needed <= machine_bytes(),
        f"A training step on {images:,} images of {size:,} pixels a side {_against_machine(needed)}. "
        f"Lower {option('image_size')}, or batch_size, way and query through {option('config')}.",
    )


def _images_in_a_step(examples: Examples, recipe: Recipe) -> int:
    """In this process, in whichever phase has more. Batches and episodes shrink to fit few images."""
    batch = min(recipe.batch_size, len(examples)) // examples.workers.size
    way, typical = min(recipe.way, examples.class_count), len(examples) // examples.class_count
    episodes = max(1, recipe.episodes_per_step // examples.workers.size)
    episode = way * min(recipe.shot + recipe.query, typical)
    return max(batch if recipe.epochs else 0, episodes * episode if recipe.steps else 0)


def _bytes_kept_for_backward(body: nn.Module, image: Tensor) -> int:
    """Counted in a forward pass that keeps none of them."""
    seen, sizes = WeakIdKeyDictionary(), []

    def count_and_drop(tensor: Tensor) -> None:
        is_weight = isinstance(tensor, nn.Parameter) or isinstance(tensor._base, nn.Parameter)
        if not is_weight and tensor not in seen:
            seen[tensor] = True
            sizes.append(tensor.numel() * tensor.element_size())

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(count_and_drop, lambda _: torch.empty(0)):
        body.eval()(image)
    return sum(sizes)


def _against_machine(needed: int) -> str:
    return f"needs about {needed / 1e9:,.0f} GB of memory, and this machine has {machine_bytes() / 1e9:,.0f} GB"
