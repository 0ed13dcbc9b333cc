"""Copying photos into a folder for each class. Nothing that is there is ever changed."""

import io
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

from shotgap._utils.messages import option, require
from shotgap._utils.storage.atomic import check_writable, draft_beside, naming_full_disk
from shotgap.data.dataset import Dataset
from shotgap.data.depth import ValueRange
from shotgap.data.label_sets import NO_CLASS, labels_in
from shotgap.data.photo_files import file_of
from shotgap.inference.prediction import PredictedImage

DOUBTFUL, UNFAMILIAR = "_doubtful", "_unfamiliar"

_LONGEST_NAME = 200  # bytes, which leaves room for a number under the usual limit of 255
# What some file system refuses or drops, and a leading dot, which would hide the folder or climb out of it.
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*]|\A\.|[. ]\Z|\A(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|\Z))', re.I)


def check_destination(folder: Path, inputs: Iterable[Path], keyword: str) -> None:
    check_writable(folder, folder=True)
    for source in inputs:
        require(
            not folder.resolve().is_relative_to(source.resolve()),
            f"{option(keyword, folder)} is inside {source}, so its pictures would be read as new photos. "
            "Choose a folder outside it.",
        )


class Sorter:
    def __init__(self, folder: Path, classes: Sequence[str], value_range: ValueRange | None) -> None:
        self._root, self._folders, self._value_range = folder, class_folders([*classes, NO_CLASS]), value_range
        self.tally: Counter[str] = Counter(dict.fromkeys(("sure", "doubtful", "unfamiliar", "already_there"), 0))

    def add(self, data: Dataset, cases: Iterable[PredictedImage]) -> None:
        require(data.images is not None, f"{option('sort_into')} copies images, and these are features. Give images.")
        for case in cases:
            if case.guess is None:  # it cannot be read
                continue
            labels = [case.guess] if case.guess in self._folders else labels_in(case.guess)
            kind, folders = "sure", [self._folders[label] for label in labels]
            if case.prediction.unfamiliar:
                kind, folders = "unfamiliar", [PurePath(UNFAMILIAR)]
            elif case.is_doubtful:
                kind, folders = "doubtful", [DOUBTFUL / folder for folder in folders]
            with naming_full_disk(self._root):
                content, name = self._content_and_name(data, case)
                are_new = [place_file(content, name, self._root / folder, self._root)[1] for folder in folders]
            self.tally[kind if any(are_new) else "already_there"] += 1

    def _content_and_name(self, data: Dataset, case: PredictedImage) -> tuple[bytes, str]:
        """An image that is no file of its own becomes a PNG, named after its row."""
        if (file := file_of(data, case.row)) is not None:
            return file.read_bytes(), file.name
        assert data.images is not None
        buffer = io.BytesIO()
        data.images.open(int(data.source_rows[case.row]), None, self._value_range).save(buffer, "PNG")
        return buffer.getvalue(), f"{safe_name(PurePath(case.prediction.path).name)}.png"


def class_folders(classes: Sequence[str]) -> dict[str, PurePath]:
    """A class such as `fruit/apple` stays nested. No two share a folder, even where letter case does not count."""
    taken, folders = {DOUBTFUL, UNFAMILIAR}, {}
    for name in classes:
        parts = [safe_name(part) for part in name.split("/")]
        if parts[0].casefold() in (DOUBTFUL, UNFAMILIAR):
            parts[0] = f"_{parts[0]}"
        free = next(one for one in _numbered("/".join(parts)) if one.casefold() not in taken)
        taken.add(free.casefold())
        folders[name] = PurePath(free)
    return folders


def safe_name(name: str) -> str:
    return _UNSAFE.sub("_", _shortened(name)) or "_"


def _shortened(name: str) -> str:
    return name.encode(errors="ignore")[:_LONGEST_NAME].decode(errors="ignore")


def _numbered(stem: str, suffix: str = "") -> Iterable[str]:
    return itertools.chain([stem + suffix], (f"{_shortened(stem)} ({number}){suffix}" for number in itertools.count(2)))


def place_file(content: bytes, name: str, folder: Path, root: Path) -> tuple[Path, bool]:
    """Under the first free name, and whether it is new. The same file is not added again by a second run."""
    folder.mkdir(parents=True, exist_ok=True)
    # Each draft looks through its folder for abandoned ones, and a class may hold thousands of photos.
    drafts = root if root.stat().st_dev == folder.stat().st_dev else folder
    for target in map(folder.joinpath, _numbered(PurePath(name).stem, PurePath(name).suffix)):
        if not os.path.lexists(target) and _create(target, content, drafts):
            break
        if target.is_file() and target.stat().st_size == len(content) and target.read_bytes() == content:
            return target, False
    return target, True


def _create(target: Path, content: bytes, drafts: Path) -> bool:
    """The name appears only when the file is whole. False if another run took it first."""
    with draft_beside(drafts / "photo") as draft, naming_full_disk(drafts):
        draft.write_bytes(content)
        try:
            target.hardlink_to(draft)  # which, unlike a rename, replaces nothing
        except OSError:
            if os.path.lexists(target):
                return False
            draft.rename(target)  # FAT and some network drives have no links
    return True
