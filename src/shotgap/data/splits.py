"""Class splits: their usual names, the published ones, and seeded ones."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from shotgap._utils.messages import count, first_few, option, require, warn
from shotgap.data.dataset import UNLABELLED, Dataset, text_array
from shotgap.data.text import read_text

PARTS = ("train", "val", "test")
BENCHMARKS = ("cifar-fs", "fc100", "mini-imagenet", "omniglot", "tiered-imagenet")
ROTATED_OMNIGLOT = "omniglot-rotated"  # Omniglot's split, with the classes that `omniglot.py` makes

ClassSplit = Mapping[str, Sequence[str]]

_ALIASES = {
    "train": ("train", "training", "metatrain", "base"),
    "val": ("val", "valid", "validation", "metaval", "metavalid", "metavalidation"),
    "test": ("test", "testing", "metatest", "novel"),
}


def part_named(name: str) -> str | None:
    """The part that a folder name, table cell or flag means, if any."""
    plain = re.sub(r"[-_ ]", "", name.lower())
    return next((part for part, aliases in _ALIASES.items() if plain in aliases), None)


def standard_parts(names: Sequence[str], origin: object) -> list[str]:
    meaning = {name: part_named(name) if name else "" for name in set(names)}
    unknown = sorted(name for name, part in meaning.items() if part is None)
    require(not unknown, f"{origin} has unknown splits: {first_few(unknown)}. Use train, val or test.")
    return [meaning[name] or "" for name in names]


def read_class_lists(folder: Path, encoding: str | None = None) -> ClassSplit:
    files = {part: file for file in sorted(folder.glob("*.txt")) if (part := part_named(file.stem))}
    lines = {part: read_text(file, encoding).replace("\\", "/").splitlines() for part, file in files.items()}
    return {part: text_array(line.strip() for line in lines[part] if line.strip()).tolist() for part in lines}


def published_split(benchmark: str, encoding: str | None = None) -> ClassSplit:
    """The class lists of a benchmark, or of a folder that holds the user's own."""
    folder = Path(__file__).parent / "class_lists" / benchmark if benchmark in BENCHMARKS else Path(benchmark)
    split = read_class_lists(folder, None if benchmark in BENCHMARKS else encoding)
    known = first_few(sorted([*BENCHMARKS, ROTATED_OMNIGLOT]))
    require(split, f"{option('benchmark', benchmark)} is unknown. Use {known}, or a folder of class lists.")
    return split


def class_lists_beside(root: Path, encoding: str | None) -> ClassSplit | None:
    folders = [root / "splits", *sorted(root.glob("splits/*/"))]
    by_folder = {folder: lists for folder in folders if len(lists := read_class_lists(folder, encoding)) > 1}
    require(
        len(by_folder) < 2,
        f"{root} has several class splits: {first_few(by_folder)}. Choose one with {option('benchmark')}.",
    )
    return next(iter(by_folder.values()), None)


def apply_class_split(data: Dataset, split: ClassSplit, origin: str) -> Dataset:
    """A listed name matches a class that it equals or ends, as `Greek/alpha` ends `images/Greek/alpha`."""
    by_ending = defaultdict(list)
    for name in data.classes:
        steps = name.split("/")
        for start in range(len(steps)):
            by_ending["/".join(steps[start:])].append(name)
    leaves = Counter(name.rsplit("/")[-1] for names in split.values() for name in names)
    part_of: dict[str, str] = {}
    missing = []
    for part, names in split.items():
        for name in names:
            matches = by_ending.get(name, [])
            if not matches and leaves[leaf := name.rsplit("/")[-1]] == 1:  # a folder may be named by its leaf alone
                matches = by_ending.get(leaf, [])
            require(len(matches) < 2, f"{name} in {origin} could be any of {first_few(matches)}. Give its whole path.")
            if not matches:
                missing.append(name)
            elif part_of.setdefault(matches[0], part) != part:
                require(False, f"{origin} puts {name} in both {part_of[matches[0]]} and {part}. Keep it in one.")
    require(
        part_of,
        f"No class of {origin} is in the data: it lists {first_few(missing, 3)}; "
        f"the data has {first_few(data.classes, 3)}.",
    )
    if missing:
        warn(f"The data lacks {count(len(missing), 'class')} of {origin}: {first_few(missing)}.")
    if unlisted := [name for name in data.classes if name not in part_of]:
        warn(f"Left out {count(len(unlisted), 'class')} not listed in {origin}: {first_few(unlisted)}.")
    splits = np.array([part_of.get(label, "") for label in data.labels.tolist()])
    return replace(data, splits=splits).select((splits != "") | (data.labels == UNLABELLED))


def seeded_class_split(classes: Sequence[str], seed: int) -> ClassSplit:
    """60% of the classes to train on, 15% to choose with, and 25% to test on."""
    order = np.random.default_rng(seed).permutation(len(classes))
    val, test = round(0.15 * len(classes)), round(0.25 * len(classes))
    shares = np.split(order, [len(classes) - val - test, len(classes) - test])
    return {part: sorted(classes[index] for index in share) for part, share in zip(PARTS, shares, strict=True)}


def warn_of_partial_overlap(data: Dataset) -> None:
    """Parts that share only some classes are as likely a leak in a class split as they are an image split.

    One class to train on is for a detector.
    """
    by_part = [classes for part in PARTS if (classes := set(data.labels[data.splits == part].tolist()) - {UNLABELLED})]
    if len(by_part) > 1 and len(by_part[0]) > 1 and not data.has_class_split and set.union(*by_part[1:]) - by_part[0]:
        shared = sorted(name for name in data.classes if sum(name in classes for classes in by_part) > 1)
        warn(
            f"The parts share some classes ({first_few(shared)}) and not others, so this is read as an image split. "
            "For a class split, keep each class in one part."
        )


def warn_of_strays(data: Dataset) -> None:
    """Rows that a split leaves in no part, and groups that it puts in two."""
    in_a_part = data.splits != ""
    if data.has_class_split and not in_a_part.all():
        warn(
            f"The class split puts {count(int((~in_a_part).sum()), 'image')} in no part, "
            f"so only {option('split', 'all')} uses them."
        )
    grouped = in_a_part & (data.groups != "")
    pairs = set(zip(data.groups[grouped].tolist(), data.splits[grouped].tolist(), strict=True))
    if spanning := sorted(group for group, parts in Counter(group for group, _ in pairs).items() if parts > 1):
        warn(
            f"The split puts {count(len(spanning), 'group')} in more than one part, which inflates the scores: "
            f"{first_few(spanning)}."
        )
