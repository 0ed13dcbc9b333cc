"""The batch of each step. It depends only on the seed and the step, so a resumed run repeats an unbroken one."""

import math

import numpy as np
import torch
from torch import Tensor

from shotgap.data.collection import Array, rows_by
from shotgap.data.sources import MappedArray
from shotgap.hardware import Workers
from shotgap.messages import require
from shotgap.training.recipe import Recipe


class Inputs:
    """Pixels or features by row: on a GPU where they fit, and otherwise read as they are needed."""

    def __init__(self, rows: MappedArray | Array, device: torch.device) -> None:
        self.rows, self.device, self.resident = rows, device, None
        self.are_pixels = len(rows.shape) == 4
        size = math.prod(rows.shape) * rows.dtype.itemsize
        if device.type == "cuda" and size < torch.cuda.mem_get_info(device)[0] / 3:
            self.resident = torch.cat(
                [self[np.arange(start, min(start + 4096, len(rows)))] for start in range(0, len(rows), 4096)]
            )

    def __getitem__(self, rows: Array) -> Tensor:
        if self.resident is not None:
            return self.resident[torch.from_numpy(rows).to(self.device)]
        return torch.from_numpy(self.rows[rows]).to(self.device)


class Batches:
    """Every process draws the same joint batch, and keeps its own share of it."""

    def __init__(
        self, inputs: Inputs, rows: Array, targets: Array, recipe: Recipe, seed: int, workers: Workers
    ) -> None:
        """`rows` of `inputs` are trained on, and `targets` are their classes."""
        self.inputs, self.rows, self.targets = inputs, rows, targets
        self.recipe, self.seed, self.workers = recipe, seed, workers
        self.batch_size = min(recipe.batch_size, len(rows)) // workers.size * workers.size
        require(self.batch_size >= workers.size, f"A batch is too small to share among {workers.size} processes.")
        self.steps_per_epoch = len(rows) // self.batch_size
        self._epoch, self._order = -1, rows

        # Episodes shrink to fit the typical class, and a class that is smaller still repeats some images.
        self._by_class = rows_by(targets)
        typical = max(2, int(np.median(np.bincount(targets))))
        self.way = min(recipe.way, len(self._by_class))
        self.shot = min(recipe.shot, typical - 1)
        self.query = min(recipe.query, typical - self.shot)

    def supervised(self, step: int) -> tuple[Tensor, Tensor]:
        epoch, place = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.rows))
        chosen = self._order[place * self.batch_size : (place + 1) * self.batch_size]
        inputs, targets = self._share(chosen, self.recipe.shift, np.random.default_rng([self.seed, 1, step]))
        if self.inputs.are_pixels and epoch < round(self.recipe.small_share * self.recipe.epochs):
            inputs = shrink(inputs, self.recipe.small_size)
        return inputs, targets

    def episodic(self, step: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([self.seed, 2, step])
        episodes = math.ceil(self.recipe.episodes_per_step / self.workers.size) * self.workers.size
        return self._share(self.draw_episodes(episodes, rng), self.recipe.tuning_shift, rng)

    def draw_episodes(self, count: int, rng: np.random.Generator) -> Array:
        """Places in `rows`: (episodes, way, shots + queries)."""
        classes = [rng.choice(len(self._by_class), self.way, replace=False) for _ in range(count)]
        images = self.shot + self.query
        return np.array(
            [[np.resize(rng.permutation(self._by_class[one]), images) for one in chosen] for chosen in classes]
        )

    def _share(self, chosen: Array, shift: float, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        mine = slice(self.workers.rank, None, self.workers.size)
        inputs = self.inputs[self.rows[chosen[mine].ravel()]]
        if self.inputs.are_pixels:
            reach = min(round(shift * inputs.shape[1]), inputs.shape[1] - 1)
            offsets = rng.integers(-reach, reach + 1, (*chosen.shape, 2))
            flips = rng.random(chosen.shape) < 0.5 * self.recipe.flip
            inputs = shift_and_flip(inputs, offsets[mine].reshape(-1, 2), flips[mine].ravel())
        return inputs, torch.from_numpy(self.targets[chosen[mine]]).to(inputs.device)


def shift_and_flip(pixels: Tensor, offsets: Array, flips: Array) -> Tensor:
    """A random crop of the reflected image and a mirror, for the whole batch in one gather."""
    count, size = pixels.shape[:2]
    last, places = size - 1, np.arange(size)
    columns = np.where(flips[:, None], last - places, places)
    rows, columns = (last - np.abs(last - np.abs(line)) for line in (places + offsets[:, :1], columns + offsets[:, 1:]))
    sources = (np.arange(count)[:, None, None] * size + rows[:, :, None]) * size + columns[:, None, :]
    return pixels.view(-1, 3)[torch.from_numpy(sources).to(pixels.device)]


def shrink(pixels: Tensor, size: int) -> Tensor:
    images = pixels.permute(0, 3, 1, 2).float()
    small: Tensor = torch.nn.functional.interpolate(images, size, mode="bilinear", antialias=True)
    return small.permute(0, 2, 3, 1).contiguous()
