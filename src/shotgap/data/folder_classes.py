"""From the folders that images lie in to their classes, parts and groups."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from shotgap._utils.messages import InputError, first_few, note, option, require
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import UNLABELLED
from shotgap.data.folder_names import (
    holds_the_classes,
    is_batch,
    is_doubtful,
    is_filler,
    is_heap,
    part_of_folder,
    says_unlabelled,
)
from shotgap.data.splits import part_named

Steps = tuple[str, ...]  # the folder names from the root down to an image


class UnclearFoldersError(InputError):
    """The folders may or may not be classes."""


@dataclass(frozen=True)
class Meaning:
    label: str = UNLABELLED
    part: str = ""
    group: str = ""


@dataclass(frozen=True)
class FolderClasses:
    meanings: Mapping[Steps, Meaning]
    repeated_names: Collection[str] = ()  # because of which the classes are named by their whole path

    @property
    def classes(self) -> set[str]:
        return {meaning.label for meaning in self.meanings.values()} - {UNLABELLED}

    def of(self, steps: Steps) -> Meaning:
        return self.meanings.get(steps, Meaning())


def folder_classes(folders: Collection[Steps], reading: ReadOptions) -> FolderClasses:
    """With `class_level`, the user has said which folders are classes, and their names are not questioned."""
    is_literal = reading.class_level is not None
    is_no_class = says_unlabelled if is_literal else is_heap
    labelled = {steps for steps in folders if steps and not any(map(is_no_class, steps))}
    parts, paths = _without_parts(labelled, may_be_last=not is_literal)
    groups = _groups(paths, reading.class_level) if reading.group_by == "folder" else {}
    repeated: list[str] = []
    if reading.class_level is not None:
        names = _names_at(reading.class_level, paths)
    else:
        paths = _without_holders(paths, parts)
        leaves = Counter(path[-1] for path in set(paths.values()) if path)
        repeated = sorted(leaf for leaf, times in leaves.items() if times > 1)
        names = {steps: "/".join(path) if repeated else path[-1] for steps, path in paths.items() if path}
    meanings = {
        steps: Meaning(names.get(steps, UNLABELLED), parts.get(steps, ""), groups.get(steps, "")) for steps in labelled
    }
    return FolderClasses(meanings, repeated)


def _wrappers(paths: Collection[Steps]) -> int:
    """How many folders at the top hold nothing but one other folder."""
    level = 0
    while len({path[: level + 1] for path in paths}) == 1 and all(len(path) > level + 1 for path in paths):
        level += 1
    return level


def _without_parts(folders: set[Steps], *, may_be_last: bool) -> tuple[dict[Steps, str], dict[Steps, Steps]]:
    """Each folder's part, and what is left of its path. Parts lie above the classes, or inside each of them."""
    level = _wrappers(folders)
    part_of = {name: part_of_folder(name) or "" for name in {steps[level] for steps in folders}}
    # A class may be called "train". A part is a folder of that name with class folders inside.
    holds_classes = any(len(steps) > level + 1 and part_of[steps[level]] for steps in folders)
    if holds_classes and sum(map(bool, part_of.values())) > 1:
        others = sorted(name for name, part in part_of.items() if not part)
        require(
            not others,
            f"Beside the split folders lie others with images: {first_few(others)}. Move them into a part, or away.",
        )
        parts = {steps: part_of[steps[level]] for steps in folders}
        # An archive unpacked into a folder of its own name gives train/train/.
        direct = {steps[level] for steps in folders if steps[level + 1 : level + 2] != (steps[level],)}
        return parts, {steps: steps[level + 1 :] if steps[level] in direct else steps[level + 2 :] for steps in folders}
    last = {steps: part_of_folder(steps[-1]) or "" for steps in folders}
    if may_be_last and all(last.values()) and len({steps[:-1] for steps in folders}) > 1:
        return last, {steps: steps[:-1] for steps in folders}
    return {}, {steps: steps for steps in folders}


def _without_holders(paths: dict[Steps, Steps], parts: dict[Steps, str]) -> dict[Steps, Steps]:
    """Leave out the folders that only hold or deal out images, as in `cat/images` and `batch1/cat`."""
    if len(paths) < 2:
        return paths  # a lone folder is whatever it is called
    children = defaultdict(set)
    for steps, path in paths.items():
        for level, name in enumerate(path):
            children[parts.get(steps), path[:level]].add(name)
    classes = {}
    for steps, path in paths.items():
        # `photos` beside `drawings` is a class. Alone, it is not, and nor is the `test/unknown` that Keras needs.
        is_alone = bool(path) and len(children[parts.get(steps), path[:-1]]) == 1
        is_wrapped = is_alone and (is_filler(path[-1]) or (path == ("unknown",) and parts.get(steps) == "test"))
        classes[steps] = tuple(name for name in (path[:-1] if is_wrapped else path) if not is_batch(name))
    if parts:
        return classes
    wrappers = next(iter(paths))[: _wrappers(paths)]
    top = tuple(name for name in wrappers if not is_batch(name))
    classes = {steps: () if path == top or _is_plainly_a_part(path) else path for steps, path in classes.items()}
    strays = _strays(set(classes.values()), len(top))
    classes = {steps: () if path in strays else path for steps, path in classes.items()}
    _refuse_if_unclear({path[-1] for path in classes.values() if path}, paths, level=len(wrappers) + 1)
    return classes


def _strays(paths: set[Steps], level: int) -> set[Steps]:
    """Folders of loose images beside the one that holds the classes, as Frigate has `train` beside `dataset`."""
    holders = Counter(path[level] for path in paths if len(path) > level + 1)
    if len(holders) != 1 or holders.total() < 2:
        return set()
    (holder,) = holders
    loose = {path for path in paths if len(path) == level + 1}
    return {path for path in loose if holds_the_classes(holder) or (is_filler(holder) and is_doubtful(path[-1]))}


def _is_plainly_a_part(path: Steps) -> bool:
    """`test_images` is, while `test` and `test_2` could be classes."""
    return bool(path and part_of_folder(path[-1]) and not part_named(path[-1].rstrip("0123456789")))


def _refuse_if_unclear(names: set[str], folders: Collection[Steps], level: int) -> None:
    way_out = f"If they are classes, say so with {option('class_level', level)}."
    parts = {part_of_folder(name) for name in names}
    if all(map(is_doubtful, names)):
        listed = first_few(sorted({steps[level - 1] for steps in folders}))
        raise UnclearFoldersError(
            f"The folders {listed} look like parts, batches or masks, and nothing says which class each image has. "
            f"Add a label table, or sort the images into class folders. {way_out}"
        )
    if {"train", "test"} <= parts:
        note("The folders train and test lie beside others and hold no class folders, so they are read as classes.")
    # Beside a class of trains, a folder named test is one more class. Without it, it may hold photos to try.
    trials = sorted(name for name in names if name.lower() in ("test", "testing", "val", "validation"))
    if trials and "train" not in parts:
        raise UnclearFoldersError(
            f"Beside the class folders lie images in {first_few(trials)}. "
            f"If they have no labels, move them away or name their folder unlabelled. "
            f"If it is a class, say so with {option('class_level', level)}."
        )


def _names_at(class_level: int, paths: dict[Steps, Steps]) -> dict[Steps, str]:
    require(class_level >= 1, f"{option('class_level', class_level)} is out of range. The first level of folders is 1.")
    shallow = sorted({"/".join(path) for path in paths.values() if 0 < len(path) < class_level})
    require(
        not shallow,
        f"{option('class_level', class_level)} is deeper than the images in {first_few(shallow)}. Use a lower one.",
    )
    return {steps: path[class_level - 1] for steps, path in paths.items() if path}


def _groups(paths: dict[Steps, Steps], class_level: int | None) -> dict[Steps, str]:
    """The path without the class, so that one site or patient is one group in every class."""
    groups = {
        steps: "/".join(name for level, name in enumerate(path, 1) if level != class_level)
        for steps, path in paths.items()
    }
    require(
        class_level is not None and any(groups.values()),
        f"{option('group_by', 'folder')} needs a level of folders beside the class's, "
        f"and {option('class_level')} to say which is the class.",
    )
    return groups
