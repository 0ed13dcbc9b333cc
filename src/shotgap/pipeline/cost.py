"""How long a fit will take."""

import time

import torch

from shotgap._utils.messages import count, note
from shotgap.data.dataset import Dataset
from shotgap.encoders.arithmetic import embedding_arithmetic
from shotgap.encoders.augmentation import plan_augmentation
from shotgap.encoders.embed import has_cached
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.trials import trial_image
from shotgap.pipeline.search_space import SearchSpace

_SECONDS_ON_TWO_CORES = (1 / 18, 1 / 6)  # for an image, with AVX-512: DINOv2-small, and SigLIP


def announce_cost(space: SearchSpace, data: Dataset, device: torch.device) -> None:
    """Where the work takes over a minute on this machine, say so before it starts."""
    if all(has_cached(data, encoder) for encoder in space.encoders):
        return
    first, *others = space.encoders
    seconds = (len(data) + len(space.augmentation_for(data))) * _seconds_per_image(first, device)
    seconds += len(data) * sum(_seconds_per_image(one, device) for one in others if not has_cached(data, one))
    if seconds > 60:
        note(
            f"This takes about {count(round(seconds / 60), 'minute')} here, less what is in the cache. "
            "If it is interrupted, the same command goes on from what was finished."
        )


def thorough_minutes(data: Dataset) -> float:
    """With the default encoders on two cores, where nothing is cached."""
    first, second = _SECONDS_ON_TWO_CORES
    return ((len(data) + len(plan_augmentation(data))) * first + len(data) * second) / 60


@torch.no_grad()
def _seconds_per_image(encoder: Encoder, device: torch.device) -> float:
    assert encoder.backbone is not None
    encoder.place_on(device)
    pixels = trial_image(encoder.backbone).expand(2, -1, -1, -1)
    with embedding_arithmetic(device):
        started = time.perf_counter()
        encoder(pixels).cpu()
    return (time.perf_counter() - started) / len(pixels)
