"""Opening other people's pickles without running their code."""

import pickle
from pathlib import Path
from typing import Any

from shotgap._utils.messages import InputError, cause_of, require
from shotgap.data.features import is_feature_file
from shotgap.data.stand_ins import refuse_stand_in

_ADMITTED = {
    "builtins": {"list", "dict", "set", "frozenset", "tuple", "bytearray"},
    "collections": {"OrderedDict", "defaultdict"},
    "_codecs": {"encode"},  # how protocol 2 spells bytes
    "numpy": {"ndarray", "dtype"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
}


class _DataOnlyUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core").replace("__builtin__", "builtins")
        if name not in _ADMITTED.get(module, ()):
            raise pickle.UnpicklingError(
                f"it tries to run {module}.{name}, and only containers and arrays are admitted"
            )
        return super().find_class(module, name)


def is_pickle(path: Path) -> bool:
    if path.suffix.lower() in (".pkl", ".pickle"):
        return True
    with path.open("rb") as file:
        starts_like_one = file.read(2) in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
    return starts_like_one and not is_feature_file(path)


def read_pickle(path: Path) -> Any:
    """The content, with a dictionary's keys as text whichever Python wrote them."""
    require(path.is_file(), f"{path} is missing. Put it beside the benchmark's other files.")
    refuse_stand_in(path)
    with path.open("rb") as file:
        try:
            content = _DataOnlyUnpickler(file, encoding="latin1").load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise InputError(f"{path} is refused: {cause_of(error)}. Download it again.") from error
    if isinstance(content, dict):
        return {key.decode("latin1") if isinstance(key, bytes) else key: value for key, value in content.items()}
    return content
