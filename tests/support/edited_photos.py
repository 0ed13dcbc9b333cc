"""Photos, and the copies that people make of them."""

import numpy as np
from PIL import Image, ImageChops, ImageEnhance, ImageOps
from scipy import ndimage

EDITS = (
    ImageOps.mirror,
    lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    lambda image: image.rotate(8, Image.Resampling.BICUBIC),
    lambda image: image.resize((50, 40)).transpose(Image.Transpose.ROTATE_90),
)
CROPS = (
    lambda image: image.crop((0, 0, 70, 56)),
    lambda image: ImageOps.mirror(image.crop((10, 6, 78, 60))),
    lambda image: image.rotate(-9, Image.Resampling.BICUBIC).crop((4, 5, 74, 61)),
    lambda image: ImageChops.offset(image, 4, -3),
)


def photo(seed, template=0.0):
    """Smooth noise, over a share of a pattern that all photos have."""
    own, shared = (ndimage.gaussian_filter(np.random.default_rng(n).normal(size=(64, 80)), 2) for n in (seed + 1, 0))
    return Image.fromarray((110 + 250 * (template * shared + (1 - template) * own)).clip(0, 255).astype(np.uint8))


def write_photos(root, edits, classes=3, size=6, **options):
    """Under names that say nothing. Returns the photo that each file shows."""
    names, photo_of = iter(np.random.default_rng(0).permutation(1000)), {}
    for number in range(classes * size):
        folder, image = root / f"kind{number // size}", photo(number, **options)
        folder.mkdir(parents=True, exist_ok=True)
        for version in (image, *(edit(image) for edit in edits)):
            version.save(path := folder / f"{next(names)}.jpg", quality=90)
            photo_of[str(path)] = number
    return photo_of
