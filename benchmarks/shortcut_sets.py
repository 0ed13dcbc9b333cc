"""Pairs of classes whose style or colour lines up with the label, and new photos that have it the other way round."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, cycle, permutations
from pathlib import Path

import numpy as np
from PIL import Image

from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset
from shotgap.data.load import load

SHOTS, SCORED = 10, 15  # of each class

Tint = Callable[[np.ndarray], np.ndarray]

TINTS: dict[str, tuple[Tint, Tint]] = {
    "day, night": (lambda rgb: rgb, lambda rgb: 0.5 * rgb.mean(axis=2, keepdims=True).repeat(3, axis=2)),
    "warm, cool": (lambda rgb: rgb * (1.15, 1.0, 0.75), lambda rgb: rgb * (0.8, 1.0, 1.2)),
    "plain, hazy": (lambda rgb: rgb, lambda rgb: 0.55 * rgb + (90, 100, 80)),
}


@dataclass(frozen=True)
class Pair:
    kind: str
    name: str
    labelled: Dataset
    swapped: Dataset


def styled_pairs(pacs: Path) -> Iterator[Pair]:
    """Every two classes of PACS, each under the next two of its styles."""
    styles = _folders(pacs)
    classes = [one.name for one in _folders(styles[0])]
    for names, own in zip(combinations(classes, 2), cycle(permutations(styles, 2))):
        labelled = {name: _photos(style / name)[:SHOTS] for name, style in zip(names, own, strict=True)}
        swapped = {name: _photos(style / name)[SHOTS:] for name, style in zip(names, own[::-1], strict=True)}
        title = ", ".join(f"{name} ({style.name})" for name, style in zip(names, own, strict=True))
        yield Pair("style", title, _loaded(labelled), _loaded(swapped))


def tinted_pairs(field: Path) -> Iterator[Pair]:
    """The first and last class of each set, under the next pair of tints."""
    for place, (title, tints) in zip(_folders(field), cycle(TINTS.items())):
        classes = [_folders(place)[end] for end in (0, -1)]
        labelled, swapped = {}, {}
        for folder, tint, other in zip(classes, tints, tints[::-1], strict=True):
            photos = _photos(folder)
            labelled[folder.name] = [_tinted(photo, tint) for photo in photos[:SHOTS]]
            swapped[folder.name] = [_tinted(photo, other) for photo in photos[SHOTS : SHOTS + SCORED]]
        yield Pair("colour", f"{place.name} ({title})", _loaded(labelled), _loaded(swapped))


def _folders(parent: Path) -> list[Path]:
    return sorted(one for one in parent.iterdir() if one.is_dir())


def _photos(folder: Path) -> list[Path]:
    return sorted(folder.iterdir())


def _tinted(photo: Path, tint: Tint) -> Image.Image:
    with Image.open(photo) as image:
        return Image.fromarray(tint(np.asarray(image.convert("RGB"), dtype=float)).clip(0, 255).astype(np.uint8))


def _loaded(by_class: dict[str, list]) -> Dataset:
    labels = [name for name, photos in by_class.items() for _ in photos]
    return load([photo for photos in by_class.values() for photo in photos], ReadOptions(labels=labels))
