"""The checksum in an ONNX file: of its graph, its weights wherever they lie, and shotgap's own metadata.

Other tools may add entries of metadata, so it is not simply one of the whole file.
"""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from shotgap._utils.messages import InputError
from shotgap._utils.storage.documents import Stored
from shotgap.inference import protobuf

CHECKSUM = "checksum"  # its key in the metadata

_CHUNK_BYTES = 2**22


class _Checksum(Stored):
    crc32: int
    entries: list[str]  # those of the metadata that it covers
    weights_file: str | None  # the name of the second file, if there is one


def append_checksum(path: Path, metadata: Mapping[str, str], weights_file: str | None) -> None:
    covered = _Checksum(crc32=0, entries=list(metadata), weights_file=weights_file)
    text = covered.model_copy(update={"crc32": _crc32(covered, path.read_bytes(), metadata, path)}).model_dump_json()
    entry = protobuf.field(protobuf.KEY, CHECKSUM.encode()) + protobuf.field(protobuf.VALUE, text.encode())
    with path.open("ab") as file:
        file.write(protobuf.field(protobuf.METADATA, entry))


def verify_checksum(content: bytes, metadata: Mapping[str, str], path: Path) -> None:
    """A file from an earlier release has none."""
    if CHECKSUM not in metadata:
        return
    subject = str(path)
    try:
        stored = _Checksum.model_validate_json(metadata[CHECKSUM])
        subject += f" or {stored.weights_file}" if stored.weights_file else ""
        if stored.crc32 == _crc32(stored, content, metadata, path):
            return
    except (ValidationError, OSError):
        pass
    raise InputError(
        f"{subject} is damaged: it does not match its checksum. Copy or export it again. "
        f"If you changed it on purpose, remove `{CHECKSUM}` from its metadata."
    )


def _crc32(covered: _Checksum, content: bytes, metadata: Mapping[str, str], path: Path) -> int:
    crc = zlib.crc32(json.dumps([metadata.get(key) for key in covered.entries]).encode())
    for graph in protobuf.fields_numbered(protobuf.GRAPH, content):
        crc = zlib.crc32(graph, crc)
    if covered.weights_file:
        with (path.parent / Path(covered.weights_file).name).open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                crc = zlib.crc32(chunk, crc)
    return crc
