"""Opening an ONNX file in onnxruntime."""

import ctypes
import importlib.util
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from shotgap._utils.extras import missing_library
from shotgap._utils.messages import InputError, cause_of, command, require
from shotgap.data.stand_ins import refuse_stand_in
from shotgap.inference import protobuf
from shotgap.inference.checksum import verify_checksum
from shotgap.inference.description import FURTHER_OUTPUTS

_ONLY_FATAL = 4  # onnxruntime would print each error as well as raise it
_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"


def require_libraries(*names: str) -> None:
    if missing := [name for name in names if importlib.util.find_spec(name) is None]:
        raise missing_library("An ONNX file", ", ".join(missing))


def weights_beside(path: Path) -> Path:
    """Where a model that is too large for one file keeps its weights."""
    return path.with_name(f"{path.name}.data")


def thread_limit() -> int:
    """The one that torch obeys too. Zero leaves it to onnxruntime."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else 0


class Session:
    """onnxruntime's session can be neither pickled nor used after a fork, so each process opens the file for itself."""

    def __init__(self, path: Path) -> None:
        self._path, self.threads = path.absolute(), thread_limit()
        self._runtime = _open(path, self.threads)
        self._process: int | None = os.getpid()
        self.metadata: dict[str, str] = self._runtime.get_modelmeta().custom_metadata_map

    @property
    def runtime(self) -> Any:
        if self._process != os.getpid():
            runtime = _open(self._path, self.threads)
            require(
                runtime.get_modelmeta().custom_metadata_map == self.metadata,
                f"{self._path} has been replaced since it was loaded, and this process cannot open the old one. "
                "Load it again.",
            )
            self._abandon_inherited()
            self._runtime, self._process = runtime, os.getpid()
        return self._runtime

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runtime": None, "_process": None}

    def __del__(self) -> None:
        self._abandon_inherited()

    def _abandon_inherited(self) -> None:
        """Freeing the parent's session would wait for ever for its threads, which a forked child lacks."""
        if getattr(self, "_process", None) not in (None, os.getpid()):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._runtime))


def _open(path: Path, threads: int) -> Any:
    require(path.is_file(), f"{path} does not exist. Check the path, or make it with {command('export')}.")
    refuse_stand_in(path)
    content = path.read_bytes()
    runtime = _with_every_output(content, path, threads)
    try:
        verify_checksum(content, runtime.get_modelmeta().custom_metadata_map, path)
    except UnicodeDecodeError as error:
        raise InputError(f"The metadata of {path} is damaged ({error}). Copy or export it again.") from error
    return runtime


def _onnxruntime() -> Any:
    """Without its telemetry, which reports to Microsoft, and whose thread keeps a forked child from ever exiting.

    It reads the switch once, as it is imported. A user's own choice stays.
    """
    require_libraries("onnxruntime")
    if "onnxruntime" in sys.modules or _NO_TELEMETRY in os.environ:
        return importlib.import_module("onnxruntime")
    os.environ[_NO_TELEMETRY] = "1"
    try:
        return importlib.import_module("onnxruntime")
    finally:
        os.environ.pop(_NO_TELEMETRY, None)


def _with_every_output(content: bytes, path: Path, threads: int) -> Any:
    onnxruntime = _onnxruntime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _ONLY_FATAL, threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it starves other work on a busy machine
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(path.absolute().parent)
    )
    settings = {"sess_options": options, "providers": ["CPUExecutionProvider"], "enable_fallback": False}
    # onnxruntime's errors have no base class of their own.
    made = [name for name in FURTHER_OUTPUTS if protobuf.field(protobuf.NODE_OUTPUT, name.encode()) in content]
    with suppress(Exception):  # the second attempt says why
        return onnxruntime.InferenceSession(content + _declaring(made), **settings)
    try:
        return onnxruntime.InferenceSession(path, **settings)
    except Exception as error:
        if "external" in str(error).lower() or ".onnx.data" in str(error):
            raise InputError(
                f"{path} keeps its weights in a second file, which is missing or cut off ({cause_of(error)}). "
                "Copy both files under the names that they were exported with, or export it again."
            ) from error
        raise InputError(f"{path} cannot be run ({cause_of(error)}). Copy or export it again.") from error


def _declaring(outputs: Sequence[str]) -> bytes:
    """Bytes that make values of the graph into outputs, once they are appended to the file.

    The file declares only `probabilities`, because programs unpack it as the only result. Adding to it this way
    spares importing `onnx` and copying the weights twice more.
    """
    field = protobuf.field
    return b"".join(
        field(protobuf.GRAPH, field(protobuf.OUTPUT, field(protobuf.NAME, one.encode()))) for one in outputs
    )
