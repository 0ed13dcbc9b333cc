"""One scene, to be saved in many forms and known again."""

import io

import numpy as np
import pillow_heif
from PIL import Image
from samples import picture

SCENE = Image.fromarray(picture(1, 0, size=64, noise=0)[:48])


def saved(image, kind, **options):
    buffer = io.BytesIO()
    if kind == "HEIF":
        pillow_heif.from_pillow(image).save(buffer, quality=95)
    else:
        image.save(buffer, kind, **options)
    return buffer.getvalue()


def distance(image, expected):
    assert image.mode == "RGB"
    return np.abs(np.asarray(image, dtype=float) - np.asarray(expected)).mean()
