"""Opening other people's pickles without running their code."""

import pickle
from pathlib import Path
from typing import Any

from shotgap.messages import InputError, cause_of, require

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


def read_pickle(path: Path) -> Any:
    """The content, with a dictionary's keys as text whichever Python wrote them."""
    require(path.is_file(), f"{path} is missing. Put it beside the benchmark's other files.")
    with path.open("rb") as file:
        require(
            not file.read(256).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"),
            f"{path} is a saved HTML page, not a pickle: the download failed. Download it again.",
        )
        file.seek(0)
        try:
            content = _DataOnlyUnpickler(file, encoding="latin1").load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise InputError(f"{path} is refused: {cause_of(error)}. Download it again.") from error
    if isinstance(content, dict):
        return {key.decode("latin1") if isinstance(key, bytes) else key: value for key, value in content.items()}
    return content
