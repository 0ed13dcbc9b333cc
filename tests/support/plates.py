"""Blotchy plates with one tiny speck or none, and a small untrained DINOv2 that sees a speck if it is near."""

import numpy as np
import torch
import transformers
from PIL import Image

SPECKS = {"good": None, "rust": (255, 60, 0), "ink": (0, 0, 255), "mould": (0, 255, 0)}


def save_encoder(folder):
    """It takes 32 pixels, as 8 by 8 patches."""
    torch.manual_seed(0)
    shape = {"hidden_size": 24, "num_hidden_layers": 4, "num_attention_heads": 2, "mlp_ratio": 1}
    transformers.Dinov2Model(transformers.Dinov2Config(image_size=32, patch_size=4, **shape)).save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return str(folder)


def place_of(kind, number, size=(128, 128)):
    """The speck's left and top."""
    return np.random.default_rng([number, len(kind), 1]).integers(6, np.array(size) - 10)


def plate(kind, number, size=(128, 128), speck=4, place=None):
    rng = np.random.default_rng([number, list(SPECKS).index(kind)])
    blotches = Image.fromarray(rng.integers(190, 240, (size[1] // 8, size[0] // 8, 3), dtype=np.uint8))
    pixels = np.array(blotches.resize(size, Image.Resampling.BICUBIC))
    if SPECKS[kind]:
        left, top = place_of(kind, number, size) if place is None else place
        pixels[top : top + speck, left : left + speck] = SPECKS[kind]
    return Image.fromarray(pixels)


def plates(kinds, numbers, **options):
    """Images and their labels."""
    pairs = [(kind, number) for kind in kinds for number in numbers]
    return [plate(kind, number, **options) for kind, number in pairs], [kind for kind, _ in pairs]


def write_plates(root, kinds, numbers, **options):
    for kind in kinds:
        (root / kind).mkdir(parents=True, exist_ok=True)
        for number in numbers:
            plate(kind, number, **options).save(root / kind / f"{number:02}.png")
    return root
