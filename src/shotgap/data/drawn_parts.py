"""The demo's photos: small steel parts on a bench, drawn on the spot so that nothing is downloaded."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter, shift

Plane = NDArray[np.float64]

SIZE = 224


def _rod(x: Plane, y: Plane, start: float, end: float, radius: Plane | float) -> Plane:
    return np.asarray(((start < x) & (x < end)) * np.sqrt(np.maximum(np.maximum(radius, 0) ** 2 - y**2, 0)))


def _bolt(x: Plane, y: Plane) -> Plane:
    thread = 0.015 * np.sin(90 * x) * (x > -0.1)
    head: Plane = _rod(x, y, -0.72, -0.5, 0.28).clip(max=0.2)
    return head + _rod(x, y, -0.5, 0.7, 0.14 + thread)


def _screw(x: Plane, y: Plane) -> Plane:
    shank = np.minimum(0.085 + 0.03 * np.sin(55 * x + 9 * y), 0.45 * (0.72 - x))
    return _rod(x, y, -0.7, 0.72, np.maximum(shank, -0.42 - x))


def _nail(x: Plane, y: Plane) -> Plane:
    return _rod(x, y, -0.72, 0.78, np.minimum(0.05, 0.3 * (0.78 - x))) + _rod(x, y, -0.77, -0.72, 0.15)


def _nut(x: Plane, y: Plane) -> Plane:
    to_flats = np.max([np.abs(x * np.cos(turn) + y * np.sin(turn)) for turn in np.arange(3) * np.pi / 3], axis=0)
    return np.asarray(np.minimum(0.48 - to_flats, np.hypot(x, y) - 0.25).clip(0, 0.08))


def _washer(x: Plane, y: Plane) -> Plane:
    return np.asarray(np.minimum(0.56 - np.hypot(x, y), np.hypot(x, y) - 0.24).clip(0, 0.02))


def _spring(x: Plane, y: Plane) -> Plane:
    return _rod(y, (x + 0.25 * y) % 0.16 - 0.08, -0.3, 0.3, 0.035) * (np.abs(x + 0.25 * y) < 0.64)


# Each gives the part's height over the bench, where x and y run from -1 to 1.
PARTS: dict[str, Callable[[Plane, Plane], Plane]] = {
    "bolt": _bolt,
    "nail": _nail,
    "nut": _nut,
    "screw": _screw,
    "washer": _washer,
    "spring": _spring,
}


def draw_part(name: str, rng: np.random.Generator) -> Image.Image:
    """At a random place, angle and size, in a random light."""
    down, across = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j] - rng.normal(0, 0.05, (2, 1, 1))
    place = (across + 1j * down) * np.exp(1j * rng.normal(0, 0.25)) / rng.uniform(0.8, 1.1)
    height = PARTS[name](place.real, place.imag)
    cover = gaussian_filter((height > 0).astype(float), 0.7)

    slope_down, slope_across = np.gradient(gaussian_filter(height, 0.8), 2 / SIZE)
    light = rng.uniform(0, 2 * np.pi)
    facing = np.tanh(slope_down * np.sin(light) + slope_across * np.cos(light))
    steel = (rng.uniform(160, 205) - 75 * facing)[..., None] * rng.uniform(0.95, 1.03, 3)

    grain = gaussian_filter(rng.normal(0, 70, (SIZE, SIZE)), rng.permutation([0.8, 14]))
    shadow = gaussian_filter(shift(cover, (-5 * np.sin(light), -5 * np.cos(light)), order=0), 3)
    bench = ((rng.uniform(65, 105) + grain) * (1 - 0.6 * shadow))[..., None] * rng.normal([1.2, 0.95, 0.7], 0.06)

    photo = cover[..., None] * steel + (1 - cover[..., None]) * bench + rng.normal(0, 4, (SIZE, SIZE, 3))
    return Image.fromarray(photo.clip(0, 255).astype(np.uint8))
