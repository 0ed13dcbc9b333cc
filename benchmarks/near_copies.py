"""How often `evaluate --model` knows an edited copy of a learned photo, and how often it takes a new photo for one."""

import argparse
import csv
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import publish
from PIL import Image, ImageOps

from shotgap.data.dataset import Dataset
from shotgap.data.near_duplicates.signatures import is_near_duplicate, signatures_of
from shotgap.data.sources import EncodedImages
from shotgap.report.blocks import Table

LEARNED, NEW, COPIED = 100, 100, 20


def cropped(image: Image.Image, margins: np.ndarray) -> Image.Image:
    return image.crop((*(margins[:2] * image.size), *((1 - margins[2:]) * image.size)))


EDITS: dict[str, Callable[[Image.Image, np.random.Generator], Image.Image]] = {
    "saved again": lambda image, _: image,
    "half the size": lambda image, _: image.resize((image.width // 2, image.height // 2)),
    "flipped": lambda image, _: ImageOps.mirror(image),
    "4% off each edge": lambda image, _: cropped(image, np.full(4, 0.04)),
    "0 to 5% off each": lambda image, rng: cropped(image, rng.uniform(0, 0.05, 4)),
}


def as_jpeg(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=75)
    return file.getvalue()


def dataset_of(files: list[Path] | list[bytes]) -> Dataset:
    return Dataset.of(EncodedImages(files), "image files")


def halves(source: Path, rng: np.random.Generator) -> list[list[Path]]:
    """A magnetic tile recurs under several exposures, so each tile stays on one side."""
    files = sorted(source.glob("*/*"))
    things = [str(file) for file in files]
    if source.name == "magnetic-tile":
        with (source.parent / "_meta" / f"{source.name}.csv").open() as table:
            tile_of = {source / row["file"]: row["group"] for row in csv.DictReader(table)}
        things = [tile_of[file] for file in files]
    is_learned = np.isin(things, rng.permutation(np.unique(things))[::2])
    return [[files[row] for row in rng.permutation(np.flatnonzero(side))] for side in (is_learned, ~is_learned)]


def measure(source: Path) -> list[str]:
    rng = np.random.default_rng(1)
    learned, new = halves(source, rng)
    signatures = signatures_of(dataset_of(learned[:LEARNED]))
    originals = [Image.open(file).convert("RGB") for file in learned[:COPIED]]
    trials = [*([as_jpeg(edit(image, rng)) for image in originals] for edit in EDITS.values()), new[:NEW]]
    return [
        source.name,
        *(f"{is_near_duplicate(dataset_of(files), signatures).sum()} of {len(files)}" for files in trials),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="of data sets, each with one folder for each class")
    sets = [path for folder in parser.parse_args().folders for path in sorted(folder.glob("[!_]*/"))]
    title = f"Images left out as near-duplicates of up to {LEARNED} learned photos; each copy is a JPEG of quality 75"
    publish("copies-learned", Table(title, ["set", *EDITS, "new photos"], [measure(source) for source in sets]))
