"""Batches that ask more of a network than the class: quarter turns to recognise, and blends of two images."""

import numpy as np
import torch
from torch import Tensor

TURNS = 4


def turned(pixels: Tensor, share: float, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """That share of the images gets one to three quarter turns (Gidaris et al., 2019). Also gives each one's number."""
    turns = np.where(rng.random(len(pixels)) < share, rng.integers(1, TURNS, len(pixels)), 0)
    pixels = pixels.clone()
    for count in range(1, TURNS):
        chosen = torch.from_numpy(np.flatnonzero(turns == count)).to(pixels.device)
        pixels[chosen] = pixels[chosen].rot90(count, dims=(1, 2))
    return pixels, torch.from_numpy(turns).to(pixels.device)


def mixed_up(batch: list[Tensor], alpha: float, rng: np.random.Generator) -> list[Tensor]:
    """Each row blended with the one before it, in inputs and one-hot targets alike (Zhang et al., 2018)."""
    share = float(rng.beta(alpha, alpha))
    return [part.float().lerp(part.float().roll(1, dims=0), share) for part in batch]
