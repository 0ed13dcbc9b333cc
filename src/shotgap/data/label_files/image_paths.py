"""From the names in a label file to the images on this machine."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from shotgap._utils.messages import InputError, first_few, option, require
from shotgap._utils.options.read import ReadOptions
from shotgap.data import folders
from shotgap.data.folder_names import is_filler, part_of_folder
from shotgap.data.label_files.answers import options_for
from shotgap.data.label_files.entries import Entry, NotALabelFileError

Steps = tuple[str, ...]

_COMPARED_FOLDERS = 4  # above a file
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts it before the name of every upload
_WEB_ADDRESS = re.compile(r"https?://|/data/upload/")
_ABSOLUTE = re.compile(r"[/~]|\w+:/")
_SAMPLE = 100  # rows


def locate(
    entries: Sequence[Entry],
    table: Path,
    reading: ReadOptions,
    root: Path | None = None,
    part: str = "",
    *,
    is_predicted: bool = False,
) -> dict[str, Path]:
    """A file for each path. One that is missing keeps its name, and is reported with the other unreadable images.

    `root` is a wider folder to search than the table's own, and `part` the one that the table's own name gives.
    """
    require(not reading.images or Path(reading.images).is_dir(), f"{option('images', reading.images)} is no folder.")
    reading = options_for(table, reading)
    entries = list({entry.path: entry for entry in entries}.values())
    bases = [Path(reading.images)] if reading.images else [table.parent, table.parent / "images"]
    files = [_as_written(entry.path, bases) for entry in entries]
    if is_predicted and not reading.images and not any(files):
        bases = _working_folder(entries, table) or bases
        files = [_as_written(entry.path, bases) for entry in entries]
    if any(files) and not all(files):  # the table's paths are right, so a namesake elsewhere is another image
        named = {(base / entry.path).parent for base in bases for entry in entries}
        spare = {file for folder in named if folder.is_dir() for file in folder.iterdir()} - set(files)
        files = _by_name(entries, files, _Index(sorted(spare), bases[0]), table, part)
    for folder in dict.fromkeys(bases if reading.images else [*reversed(bases), root or table.parent]):
        if not any(files) and folder.is_dir():
            index = _Index(_files_below(folder), folder, is_chosen=bool(reading.images))
            files = _by_name(entries, files, index, table, part)
    if not any(files):
        raise NotALabelFileError(
            f"None of the images in {table} exists: {first_few((entry.path for entry in entries), 3)}. "
            f"Name their folder with {option('images')}. If they name the rows of a feature file, give that file too."
        )
    return {entry.path: file or bases[0] / entry.path for entry, file in zip(entries, files, strict=True)}


def _working_folder(entries: Sequence[Entry], table: Path) -> list[Path]:
    """Where `predict` ran, if its paths start there: this folder, or one above the table."""
    candidates = {folder.resolve(): folder for folder in (*table.resolve().parents[1:], Path())}.values()
    found = [folder for folder in candidates if any(_as_written(entry.path, [folder]) for entry in entries[:_SAMPLE])]
    require(
        len(found) < 2,
        f"The paths in {table} could start at any of {first_few(found)}. Name the one with {option('images')}.",
    )
    return found


def _as_written(path: str, bases: Sequence[Path]) -> Path | None:
    spellings = dict.fromkeys(unicodedata.normalize(form, path) for form in ("NFC", "NFD"))
    try:
        return next((base / name for base in bases for name in spellings if (base / name).is_file()), None)
    except OSError as error:
        raise InputError(f"{path[:80]!r} is not a usable path ({error.strerror}). Is a quote left open?") from error


def _files_below(folder: Path) -> list[Path]:
    try:
        return list(folders.walk(folder))
    except OSError as error:
        raise InputError(
            f"The images were sought in {folder}, and {error.filename} cannot be read ({error.strerror}). "
            f"Name their folder with {option('images')}."
        ) from error


def _by_name(
    entries: Sequence[Entry], known: Sequence[Path | None], index: "_Index", table: Path, part: str
) -> list[Path | None]:
    wanted = {row: entry for row, entry in enumerate(entries) if known[row] is None}
    matches = {row: index.matches(entry.path) for row, entry in wanted.items()}
    ties = [row for row, namesakes in matches.items() if len(namesakes) > 1]
    if ties:  # train.csv means train_images/1.jpg, and never test_images/1.jpg
        in_part = {row: _in_part(matches[row], entry.split or part) for row, entry in wanted.items()}
        if unclear := [row for row in ties if len(in_part[row]) != 1]:
            raise InputError(
                f"{wanted[unclear[0]].path} in {table} could be any of {first_few(matches[unclear[0]], 4)}. "
                f"Name the folder with {option('images')}, or give whole paths in the table."
            )
        matches = in_part
    for file, times in Counter(file for namesakes in matches.values() for file in namesakes).most_common(1):
        rivals = first_few(wanted[row].path for row, namesakes in matches.items() if file in namesakes)
        require(times == 1, f"{rivals} in {table} would all be {file}. Give whole paths in the table.")
    return [file or next(iter(matches[row]), None) for row, file in enumerate(known)]


def _in_part(files: Sequence[Path], part: str) -> list[Path]:
    def innermost_part(file: Path) -> str | None:
        return next(filter(None, map(part_of_folder, reversed(file.parent.parts))), None)

    return [file for file in files if innermost_part(file) == part]


class _Index:
    """Image files by the ends of their paths, with and without the extension, in any letter case.

    They were sought in `root`, which `is_chosen` if the user has said that the images are there.
    """

    def __init__(self, files: Iterable[Path], root: Path, *, is_chosen: bool = False) -> None:
        self._root, self._is_chosen = root, is_chosen
        self._by_ending: dict[Steps, list[Path]] = defaultdict(list)
        self._folder_names: set[str] = set()
        for file in files:
            if folders.is_clutter(file.name) or not folders.is_image(file):
                continue
            steps = _folded(file.absolute().parent.parts[-_COMPARED_FOLDERS:])
            self._folder_names.update(steps[-1:])
            for name in set(_folded([file.name, file.stem])):
                for start in range(len(steps) + 1):
                    self._by_ending[*steps[start:], name].append(file)

    def matches(self, path: str) -> list[Path]:
        """The files that share the longest ending with the path."""
        if Path(path).is_relative_to(here := self._root.absolute()):  # so it is no other machine's
            path = Path(path).relative_to(here).as_posix()
        *steps, name = _folded(_without_server(path).split("/"))
        steps = [step for step in steps if step.strip(".")][-_COMPARED_FOLDERS:]
        # If cat/ is here and lacks 1.jpg, then dog/1.jpg is not what cat/1.jpg meant.
        fewest_folders = 1 if steps and steps[-1] in self._folder_names else 0
        for spelling in (name, _UPLOAD_PREFIX.sub("", name)):
            for shared in range(len(steps), fewest_folders - 1, -1):
                if files := self._by_ending.get((*steps[len(steps) - shared :], spelling)):
                    return [file for file in files if self._may_have_moved(path, steps, shared, file)]
        return []

    def _may_have_moved(self, path: str, steps: Sequence[str], shared: int, file: Path) -> bool:
        """Whether the file can be meant, though only so many of the path's folders are its own.

        `monday/1.jpg` is not `tuesday/1.jpg`. But `images/` names no folder in particular, and nor does a web address.
        """
        if shared == len(steps) or _WEB_ADDRESS.match(path):
            return True
        below = file.parent.relative_to(self._root).parts if file.is_relative_to(self._root) else file.parent.parts
        named, own = _particular(steps[: len(steps) - shared]), _particular(below[: max(0, len(below) - shared)])
        shares_a_name = bool(_particular(steps[len(steps) - shared :]))
        is_foreign = bool(_ABSOLUTE.match(path))  # another machine keeps them under folders of its own
        if own:
            return named[-len(own) :] == own or (is_foreign and shares_a_name)
        return not named or shares_a_name or is_foreign or self._is_chosen


def _particular(names: Sequence[str]) -> list[str]:
    """The folders that tell one image from another, with `train_images` as `train`."""
    return _folded(part_of_folder(name) or name for name in names if not is_filler(name))


def _without_server(path: str) -> str:
    if not re.match(r"\w+://[^\[\]]*$|/data/", path):
        return path
    address = urlsplit(path)
    return parse_qs(address.query).get("d", [unquote(address.path)])[0]  # Label Studio's local files are `?d=path`


def _folded(names: Iterable[str]) -> list[str]:
    """A server stores `a b.jpg` as `a_b.jpg`, and a web page shows it with a no-break space."""
    return [re.sub("[ \xa0]", "_", unicodedata.normalize("NFC", name).casefold()) for name in names]
