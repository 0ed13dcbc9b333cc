"""What a file of episodes calls an image: the end of its path, which stays the same when the data moves."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence

from shotgap._utils.messages import InputError, count, first_few, require
from shotgap.data.dataset import Dataset
from shotgap.data.table_paths import comparable_paths


def short_names(data: Dataset) -> list[str]:
    """Each row's path, below the deepest folder that holds them all."""
    paths = comparable_paths(data.paths)
    shared = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071 (cut back to a whole folder)
    return [path[shared:] for path in paths]


def names_for_saving(whole: Dataset, scored: Dataset) -> Sequence[str | int]:
    """Of the scored rows. Row numbers stay numbers, so that they index the researcher's own arrays."""
    names = short_names(whole)
    name_of, times = dict(zip(whole.paths.tolist(), names, strict=True)), Counter(names)
    own = [name_of[path] for path in scored.paths.tolist()]
    repeated = dict.fromkeys(name for name in own if times[name] > 1)
    require(
        not repeated,
        f"Episodes are saved by the names of their images, and several rows are called {first_few(repeated, 3)}. "
        "Give each row its own entry in `paths`.",
    )
    are_numbers = all(name.isdecimal() and name == str(int(name)) for name in own)
    return [int(name) for name in own] if are_numbers else own


def find_rows(names: Sequence[str], data: Dataset, origin: str) -> dict[str, int]:
    """The row of each name: the one with that short name, or else the only one whose path ends in it."""
    paths, short = comparable_paths(data.paths), short_names(data)
    by_short_name, by_file_name = defaultdict(list), defaultdict(list)
    for row, name in enumerate(short):
        by_short_name[name].append(row)
        by_file_name[name.rpartition("/")[2]].append(row)

    def matches(name: str) -> list[int]:
        namesakes = by_file_name.get(name.rpartition("/")[2], [])
        return by_short_name.get(name) or [row for row in namesakes if f"/{paths[row]}".endswith(f"/{name}")]

    found = {
        name: matches(plain.removeprefix("./")) for name, plain in zip(names, comparable_paths(names), strict=True)
    }
    missing = [name for name, rows in found.items() if not rows]
    require(
        not missing,
        f"{origin} names {count(len(missing), 'image')} that the data lacks, or has no label for: "
        f"{first_few(missing, 5)}. The data's own names are like {short[0]}. Give the data that the episodes are from.",
    )
    for name, rows in found.items():
        if len(rows) > 1:
            raise InputError(
                f"{origin} names {name}, which could be {first_few((short[row] for row in rows), 3)}. "
                "Give enough of each path to tell them apart."
            )
    return {name: rows[0] for name, rows in found.items()}
