"""How long the rest of a grid will take, from timing a few steps on this machine."""

import time
from collections.abc import Sequence

import torch

from shotgap.encoders.choose import choose_encoder
from shotgap.hardware import mixed_precision, seeded
from shotgap.options.images import ImageOptions
from shotgap.paper.cells import Cell
from shotgap.paper.grid import Grid, is_finished
from shotgap.storage.documents import Json

_INFERENCE = 1 / 3  # of the cost of training on an image
_MEASURING_SECONDS = {"pn": 1e-3, "rr": 1.5e-3, "lr": 4e-3}  # per episode, on two cores and 64 features


@seeded(0)  # a step of training draws dropout masks
def remaining_work(grid: Grid, cells: Sequence[Cell]) -> list[Json]:
    backbone = choose_encoder(grid.encoder, grid.data, ImageOptions()).backbone
    assert backbone is not None
    backbone.place_on(grid.device)
    size = backbone.preprocessing.framing.size
    pixels = torch.zeros(32, size, size, 3, dtype=torch.uint8, device=grid.device)
    timings = []
    for _ in range(3):
        started = time.perf_counter()
        with mixed_precision(grid.device, grid.recipe("phase1").cpu_bfloat16):
            loss = backbone.train()(pixels).sum()
        loss.backward()
        loss.item()  # waits for a GPU
        timings.append((time.perf_counter() - started) / len(pixels))
    per_image = min(timings)

    work = []
    val_images = int((grid.data.splits == "val").sum())
    if not is_finished(grid.base_run):
        recipe = grid.recipe("phase1")
        trained = recipe.cost_of_first(recipe.epochs, size) * int((grid.data.splits == "train").sum())
        work.append({"name": "phase 1", "seconds": per_image * trained})
    for cell in cells:
        if not grid.file_of(cell).exists():
            recipe = grid.recipe(cell.variant)
            trained = recipe.steps * recipe.episodes_per_step * recipe.way * (recipe.shot + recipe.query)
            if is_finished(grid.run_of(cell)):
                trained = 0
            embedded = len(grid.test) + recipe.validations * min(val_images, 20 * recipe.validation_images)
            seconds = per_image * (trained + _INFERENCE * embedded)
            work.append({"name": cell.name, "seconds": seconds + _MEASURING_SECONDS[cell.learner] * grid.episodes})
    return work
