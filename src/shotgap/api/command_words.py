"""Python's arguments as the words of a command."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from shotgap._utils.options.shared import SHARED


def flag_words(arguments: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    """Those of the named arguments that differ from their defaults, as on the command line."""
    words = []
    for name in names:
        value, flag = arguments[name], f"--{name.replace('_', '-')}"
        if value is None or isinstance(value, Mapping) or (name in SHARED and value == SHARED[name].default):
            continue
        if isinstance(value, bool):
            words += [flag] if value else []
        else:
            words += [flag, ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)]
    return words


def as_word(path: str | os.PathLike[str]) -> str:
    """A name that starts with a dash would pass for a flag."""
    text = os.fspath(path)
    return f"./{text}" if text.startswith("-") else text
