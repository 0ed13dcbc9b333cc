"""The inspection sets, each cut by group into photos to label and photos that only score."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import distance_transform_edt

SETS = ("mvtec-bottle", "magnetic-tile", "coffee-leaf", "deeppcb")
GOOD, LABELS, DRAWS = "good", 10, 3
NEAR = 0.04  # of the long side


@dataclass(frozen=True)
class Photo:
    file: Path
    label: str
    group: str
    mask: Path | None

    def has_defect_near(self, down: float, across: float) -> bool:
        """The point is given in shares of the height and the width."""
        is_sound = np.asarray(Image.open(self.mask).convert("L")) <= 127
        row, column = int(down * is_sound.shape[0]), int(across * is_sound.shape[1])
        return bool(distance_transform_edt(is_sound)[row, column] <= NEAR * max(is_sound.shape))


@dataclass(frozen=True)
class Draw:
    name: str
    number: int
    labelled: list[Photo]
    scored: list[Photo]  # of other groups

    def __str__(self) -> str:
        return f"{self.name} {self.number}"

    def good(self, count: int) -> list[Photo]:
        return [photo for photo in self.labelled if photo.label == GOOD][:count]


def draws_in(inspection: Path) -> list[Draw]:
    return [_draw(name, number, _photos(inspection, name)) for name in SETS for number in range(DRAWS)]


def as_table(photos: list[Photo], file: Path) -> Path:
    with file.open("w", newline="") as opened:
        rows = [(photo.file, photo.label, photo.group) for photo in photos]
        csv.writer(opened).writerows([("path", "label", "group"), *rows])
    return file


def _photos(inspection: Path, name: str) -> list[Photo]:
    with (inspection / "_meta" / f"{name}.csv").open() as opened:
        rows = list(csv.DictReader(opened))
    photos = []
    for row in rows:
        mask = (inspection / "_masks" / name / row["file"]).with_suffix(".png")
        is_marked = mask.exists() and Image.open(mask).convert("L").getextrema()[1] > 127
        file = (inspection / name / row["file"]).resolve()
        photos.append(Photo(file, row["class"], row["group"] or row["file"], mask if is_marked else None))
    return photos


def _draw(name: str, number: int, photos: list[Photo]) -> Draw:
    """Each class gives whole groups until it has enough photos, from as many groups or half of those it has."""
    rng = np.random.default_rng([number, 30])
    shuffled = [photos[place] for place in rng.permutation(len(photos))]
    groups = rng.permutation(sorted({photo.group for photo in photos})).tolist()
    by_class = [[one for one in shuffled if one.label == label] for label in sorted({one.label for one in photos})]
    taken: set[str] = set()
    for own in by_class:
        own_groups = [group for group in groups if group in {photo.group for photo in own}]
        for group in own_groups:
            has_photos = sum(photo.group in taken for photo in own) >= LABELS
            if has_photos and len(taken.intersection(own_groups)) >= min(LABELS, len(own_groups) / 2):
                break
            taken.add(group)
    labelled = []
    for own in by_class:
        pool = [photo for photo in own if photo.group in taken]
        turns = [sum(other.group == photo.group for other in pool[:place]) for place, photo in enumerate(pool)]
        labelled += [pool[place] for place in np.argsort(turns, kind="stable")[:LABELS]]
    return Draw(name, number, labelled, [photo for photo in photos if photo.group not in taken])
