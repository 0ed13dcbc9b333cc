"""How long the rest of a grid will take, from timing a few steps on this machine."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from shotgap._utils.hardware import mixed_precision, seeded
from shotgap._utils.options.images import ImageOptions
from shotgap._utils.storage.documents import Json
from shotgap.encoders.choose import choose_encoder
from shotgap.research.paper.cells import Cell
from shotgap.research.paper.grid import Grid, is_finished
from shotgap.research.training.optimizers import optimizer_named
from shotgap.research.training.recipe import Recipe
from shotgap.research.training.run_writer import progress_in

_INFERENCE = 1 / 3  # of the cost of training on an image
_MEASURING_SECONDS = {"pn": 1e-3, "rr": 1.5e-3, "lr": 4e-3}  # per episode, on two cores and 64 features


@seeded(0)  # a step of training draws dropout masks
def remaining_work(grid: Grid, cells: Sequence[Cell]) -> list[Json]:
    backbone = choose_encoder(grid.encoder, grid.data, ImageOptions()).backbone
    assert backbone is not None
    backbone.place_on(grid.device)
    size = backbone.preprocessing.resize_settings.size
    pixels = torch.zeros(32, size, size, 3, dtype=torch.uint8, device=grid.device)
    phase1 = grid.recipe("phase1")

    def learn() -> None:
        with mixed_precision(grid.device, phase1.cpu_bfloat16):
            loss = backbone.train()(pixels).sum()
        loss.backward()

    per_image = _seconds_for(learn, grid.device) / len(pixels)

    work = []
    val_images = int((grid.data.splits == "val").sum())
    if not is_finished(grid.base_run):
        optimizer = optimizer_named(phase1.optimizer, [{"params": backbone.parameters()}])
        per_step = _seconds_for(optimizer.step, grid.device)  # Muon's takes as long as dozens of images
        work.append({"name": "phase 1", "seconds": _rest_of_phase_1(grid, phase1, size, per_image, per_step)})
    for cell in cells:
        if not grid.file_of(cell).exists():
            recipe = grid.recipe(cell.variant)
            images_per_step = recipe.episodes_per_step * recipe.way * (recipe.shot + recipe.query)
            trained = _steps_left_in_phase_2(grid.run_of(cell), recipe) * images_per_step
            embedded = len(grid.test) + recipe.validations * min(val_images, 20 * recipe.validation_images)
            seconds = per_image * (trained + _INFERENCE * embedded)
            work.append({"name": cell.name, "seconds": seconds + _MEASURING_SECONDS[cell.learner] * grid.episodes})
    return work


def _rest_of_phase_1(grid: Grid, recipe: Recipe, size: int, per_image: float, per_step: float) -> float:
    images = int((grid.data.splits == "train").sum())
    steps_per_epoch = max(images // recipe.batch_size, 1)
    epochs_done = 0.0
    if progress := progress_in(grid.base_run):
        epochs_done = progress.step / steps_per_epoch if progress.stage == 0 else recipe.epochs
    epochs_at_full_size = recipe.cost_of_first(recipe.epochs, size) - recipe.cost_of_first(epochs_done, size)
    with_teacher = per_image * (1 + _INFERENCE) if recipe.distillation else per_image
    return with_teacher * images * epochs_at_full_size + per_step * steps_per_epoch * (recipe.epochs - epochs_done)


def _steps_left_in_phase_2(run: Path, recipe: Recipe) -> int:
    if is_finished(run):
        return 0
    if (progress := progress_in(run)) is None:
        return recipe.steps
    return recipe.steps - progress.step if progress.stage == 1 else 0  # a cell has one stage after phase 1


def _seconds_for(task: Callable[[], object], device: torch.device) -> float:
    timings = []
    for _ in range(3):
        started = time.perf_counter()
        task()
        torch.get_device_module(device).synchronize()
        timings.append(time.perf_counter() - started)
    return min(timings)
