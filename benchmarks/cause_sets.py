"""Real data sets, each cut into photos to label, new photos, and photos that only score."""

import csv
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
from field_sets import DISTINCT_FILES

POOL, SCORED = 30, 20  # of each class; a smaller class gives the pool three photos in five

Photos = dict[str, list[Path]]  # by class


@dataclass(frozen=True)
class PhotoSet:
    name: str
    domain: str  # sets of one domain are left out together
    pool: Photos  # labels are drawn from its first half, and its second half are the new photos
    scored: Photos
    groups: dict[Path, str]

    @property
    def size(self) -> int:
        return min(map(len, self.pool.values()))

    def in_turn(self, draw: int) -> Photos:
        """The pool, in the order in which it is labelled."""
        rng, half = np.random.default_rng([draw, 4]), self.size // 2
        return {name: [own[place] for place in rng.permutation(half)] + own[half:] for name, own in self.pool.items()}


def photo_sets(data: Path) -> dict[str, PhotoSet]:
    """`data` holds field/, inspection/, pacs/, cifar100/ and omniglot/."""
    sets = [_cut(place.name, place.name, _photos(folders(place), place.name)) for place in folders(data / "field")]
    for name in ("coffee-leaf", "deeppcb", "mvtec-bottle"):
        sets.append(_cut(name, name, _photos(folders(data / "inspection" / name))))
    sets.append(_tiles(data / "inspection"))
    sets += [_cut(f"pacs {style.name}", "pacs", _photos(folders(style))) for style in folders(data / "pacs")]
    alike = ("boy", "girl", "maple_tree", "oak_tree", "palm_tree", "pine_tree")
    sets.append(_cut("trees and people", "objects", _photos([data / "cifar100" / "data" / name for name in alike])))
    letters = folders(data / "omniglot" / "images_background" / "Korean")[:10]
    sets.append(_cut("letters", "letters", _photos(letters)))
    return {one.name: one for one in sets}


def folders(parent: Path) -> list[Path]:
    return sorted(one for one in parent.iterdir() if one.is_dir())


def _photos(classes: list[Path], name: str = "") -> Photos:
    return {place.name: sorted(place.iterdir())[: DISTINCT_FILES.get(name)] for place in classes}


def _cut(name: str, domain: str, photos: Photos) -> PhotoSet:
    least = min(map(len, photos.values()))
    size = POOL if least >= POOL + SCORED // 2 else least * 3 // 5
    pool = {label: own[:size] for label, own in photos.items()}
    return PhotoSet(name, domain, pool, {label: own[size:][:SCORED] for label, own in photos.items()}, {})


def _tiles(inspection: Path) -> PhotoSet:
    """A tile recurs under several exposures, so it is on one side alone. Five tiles are too few for `fray`."""
    with (inspection / "_meta" / "magnetic-tile.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["class"] != "fray"]
    groups = {inspection / "magnetic-tile" / row["file"]: f"{row['class']} {row['group']}" for row in rows}
    pool, scored = {}, {}
    for label in sorted({row["class"] for row in rows}):
        names = sorted({group for path, group in groups.items() if path.parent.name == label})
        tiles = [[path for path, group in groups.items() if group == name] for name in names]
        for side, own, most in (
            (scored, tiles[::4], SCORED),
            (pool, [one for one in tiles if one not in tiles[::4]], 20),
        ):
            side[label] = [path for path in chain(*zip_longest(*own)) if path][:most]
    return PhotoSet("magnetic-tile", "magnetic-tile", pool, scored, groups)
