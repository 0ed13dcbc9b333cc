"""Opening a file from `torch.save` without running its code, and finding the weights in it."""

import argparse
import pickle
import re
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from shotgap._utils.messages import InputError, cause_of, first_few, require
from shotgap.data.stand_ins import refuse_stand_in

READABLE = "shotgap reads the checkpoints of Conv-4 and ResNet-12 from FEAT, rfs and MetaOptNet."

_WRAPPERS = ("params", "model", "embedding", "state_dict")
_STARTS = (b"PK", b"\x80")  # of a zip file; and of a pickle, which torch wrote before 1.6
# Logs and arguments hold these. They are of no use here, so they are skipped, and never built.
_SKIPPED = (
    *("numpy.dtype", "numpy.ndarray"),
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *(f"{module}.{name}" for module in ("pathlib", "pathlib._local") for name in ("PosixPath", "WindowsPath")),
)

_admitting_lock = threading.Lock()


@dataclass(frozen=True)
class SavedWeights:
    weights: dict[str, Tensor]
    wrapper: str | None  # the key that they were under
    arguments: dict[str, Any]  # of the training script, where it saved them


class _Skipped:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def read_saved_weights(path: Path) -> SavedWeights:
    content = _unpickled(path)
    require(isinstance(content, Mapping), f"{path} holds a {type(content).__name__}, and no named weights. {READABLE}")
    wrapper = next((key for key in _WRAPPERS if isinstance(content.get(key), Mapping)), None)
    entries = content if wrapper is None else content[wrapper]
    weights = {str(name): value for name, value in entries.items() if isinstance(value, Tensor)}
    require(
        weights,
        f"{path} has no weights at its top, or under {first_few(_WRAPPERS)}. "
        f"It holds {first_few(content) or 'nothing'}. {READABLE}",
    )
    arguments = content.get("opt", content.get("args"))
    if isinstance(arguments, argparse.Namespace):
        arguments = vars(arguments)
    return SavedWeights(weights, wrapper, arguments if isinstance(arguments, dict) else {})


def _unpickled(path: Path) -> Any:
    refuse_stand_in(path)
    with path.open("rb") as file:
        require(
            file.read(2).startswith(_STARTS),
            f"{path} is not a file from torch.save. {READABLE} For a RUN or any other model, give its folder.",
        )
        file.seek(0)
        try:
            with _admitting_arguments(), warnings.catch_warnings(action="ignore"):
                # MetaOptNet ran under Python 2, whose text needs the encoding.
                return torch.load(file, map_location="cpu", weights_only=True, encoding="latin1")
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise InputError(f"{path} {_refusal(error)}") from error


@contextmanager
def _admitting_arguments() -> Iterator[None]:
    """torch keeps one list for the process, and afterwards drops what it was given, even if the host had added it."""
    wanted: list[Any] = [argparse.Namespace, *((_Skipped, name) for name in _SKIPPED)]
    with _admitting_lock:
        admitted = torch.serialization.get_safe_globals()
        with torch.serialization.safe_globals([one for one in wanted if one not in admitted]):
            yield


def _refusal(error: Exception) -> str:
    """torch's own message advises turning the protection off."""
    way_out = "If you trust it, open it where it was made, and save only the network's state_dict() with torch.save."
    if called := re.search(r"GLOBAL (\S+)", str(error)):
        return f"is refused: opening it would run {called[1]}, and shotgap runs no code from a file. {way_out}"
    if "TorchScript" in str(error):
        return f"is refused: it is a TorchScript program, and shotgap runs no code from a file. {way_out}"
    if isinstance(error, pickle.UnpicklingError):
        return f"is refused: it is damaged, or pickled in a way that cannot be opened without running code. {way_out}"
    return f"is damaged, cut off, or not from torch.save ({cause_of(error)}). Download it again."
