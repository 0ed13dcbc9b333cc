"""A checkpoint as the user names it: `best.pth`, or `best.pth:trained-on=cifar-fs:pooling=mean`."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from shotgap._utils.messages import first_few, option, require
from shotgap.encoders.checkpoints.network import ENDINGS

_SUFFIXES = (".pth", ".pt", ".pth.tar", ".ckpt")
_KNOWN = ("trained-on", "pooling", "mean", "std")
# A path may have colons too: a drive on Windows, and the folders of rfs.
_SETTINGS = re.compile(r"(?::[\w-]+=[^:/\\]*)+$")


@dataclass(frozen=True)
class CheckpointChoice:
    """None leaves a setting to the file."""

    path: Path
    trained_on: str | None = None
    pooling: str | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None


def checkpoint_named(name: str) -> CheckpointChoice | None:
    """None where the name is that of a folder, or of a model on the hub."""
    match = None if Path(name).exists() else _SETTINGS.search(name)
    path, asked = Path(name[: match.start()] if match else name), option("encoder", name)
    if not path.is_file():
        require(path.is_dir() or not path.name.endswith(_SUFFIXES), f"{asked}: there is no such file. Check the path.")
        return None
    settings = dict(one.split("=", 1) for one in match[0][1:].split(":")) if match else {}
    unknown = sorted(settings.keys() - set(_KNOWN))
    require(not unknown, f"{asked} has unknown settings: {first_few(unknown)}. The settings are {first_few(_KNOWN)}.")
    require(settings.get("pooling") in (None, *ENDINGS), f"{asked} has an unknown pooling. Use {first_few(ENDINGS)}.")
    mean, std = (_by_channel(settings[key], f"{asked}: {key}") if key in settings else None for key in ("mean", "std"))
    require(std is None or min(std) > 0, f"{asked}: std must be above 0.")
    return CheckpointChoice(path, settings.get("trained-on"), settings.get("pooling"), mean, std)


def _by_channel(text: str, what: str) -> tuple[float, ...]:
    try:
        values = tuple(map(float, text.split(",")))
    except ValueError:
        values = (math.nan,)
    require(
        len(values) in (1, 3) and all(0 <= value <= 1 for value in values),
        f"{what} must be one number from 0 to 1, or three with commas. Divide grey levels by 255.",
    )
    return values * 3 if len(values) == 1 else values
