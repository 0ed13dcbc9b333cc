"""JSON with a format version, and tensors in safetensors. Neither can run code when it is opened."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError, safe_open

from shotgap._utils.messages import InputError, require
from shotgap._utils.storage.atomic import replacing, write_text

if TYPE_CHECKING:  # predicting from an ONNX file reads documents, and must not wait for torch
    from torch import Tensor

FORMAT = 1  # of feature files, grids, ONNX metadata and the --json documents
FOLDER_FORMAT = 3  # of RUN and MODEL folders

Json = dict[str, Any]
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


def check_format(document: object, origin: object, newest: int = FORMAT) -> Json:
    version = document.get("format") if isinstance(document, dict) else None
    if not isinstance(document, dict) or not isinstance(version, int):
        raise InputError(f"{origin} has no format version, so shotgap did not write it.")
    require(
        version <= newest,
        f"{origin} has format {version}, and this shotgap reads formats up to {newest}. Upgrade shotgap.",
    )
    return document


def write_document(path: Path, document: Json) -> None:
    write_text(path, json.dumps({"format": FORMAT, **document}, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_document(path: Path, newest: int = FORMAT) -> Json:
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({error}). Copy it again from its source.") from error
    return check_format(document, path, newest)


class Stored(BaseModel):
    """A part of a RUN's or MODEL's JSON. Every value is checked as it is read."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, document: Json, origin: Path) -> Self:
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise InputError(
                f"{origin} is damaged, at `{where}`: {first['msg']}. Copy it again from its source."
            ) from error

    def write(self, path: Path) -> None:
        write_document(path, {"format": FOLDER_FORMAT, **self.model_dump(mode="json", by_alias=True)})


def tensor_file(tensors: Mapping[str, Tensor], header: Json | None = None, version: int = FORMAT) -> bytes:
    """`header` travels in the same file, so that one rename replaces both."""
    from safetensors.torch import save

    # The copy separates tied weights, which safetensors refuses.
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    described = {"format": version, **(header or {}), "crc32": _crc32(plain)}
    return save(plain, metadata={"shotgap": json.dumps(described)})


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: Json | None = None, version: int = FORMAT) -> None:
    with replacing(path) as draft:
        draft.write_bytes(tensor_file(tensors, header, version))


def read_tensors(path: Path, sha256: str | None = None) -> tuple[dict[str, Tensor], Json]:
    """The tensors and their header. The file must have the checksum that its folder recorded, or else its own."""
    try:
        with safe_open(path, framework="pt") as file:
            names, header = file.keys(), json.loads((file.metadata() or {}).get("shotgap", "{}"))
            tensors = {name: file.get_tensor(name).clone() for name in names}
        own = header.pop("crc32", None) if isinstance(header, dict) else None
        is_sound = _sha256(path) == sha256 if sha256 else own is None or own == _crc32(tensors)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{path} cannot be read ({error}). Copy it again from its source.") from error
    require(
        is_sound,
        f"{path} does not match its checksum: it is damaged, or belongs to another folder. "
        "Copy it again from its source.",
    )
    return tensors, check_format(header, path, FOLDER_FORMAT)


def _sha256(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _crc32(tensors: Mapping[str, Tensor]) -> int:
    import torch

    checksum = 0
    for name in sorted(tensors):
        if tensors[name].numel():
            checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}
