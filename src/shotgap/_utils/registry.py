"""Registries that are folders: a new entry is a new file, and nothing else changes."""

import importlib
import pkgutil
from typing import Any


def entry_names(package: str) -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(importlib.import_module(package).__path__))


def entry(package: str, name: str, attribute: str) -> Any:
    """What the file of that name defines. A name may come from a stored file, so only listed ones are imported."""
    if name not in entry_names(package):
        raise KeyError(name)
    return getattr(importlib.import_module(f"{package}.{name}"), attribute, None)
