"""Tensors in safetensors files, with a header and a checksum. Opening one can run no code."""

import hashlib
import json
import zlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from shotgap._utils.messages import InputError, require
from shotgap._utils.storage.atomic import replacing
from shotgap._utils.storage.documents import FOLDER_FORMAT, FORMAT, Json, check_format


def tensor_file(tensors: Mapping[str, Tensor], header: Json | None = None, version: int = FORMAT) -> bytes:
    """`header` travels in the same file, so that one rename replaces both."""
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
    checksum = 0
    for name in sorted(tensors):
        if tensors[name].numel():
            checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}


def optimizer_tensors(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    """Muon also keeps flags, which it works out again when they are missing."""
    state = optimizer.state_dict()["state"]
    slots = {f"{index}.{name}": value for index, own in state.items() for name, value in own.items()}
    return {name: value for name, value in slots.items() if isinstance(value, Tensor)}


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    indices = {int(key.split(".")[0]) for key in tensors}
    state = {index: under_prefix(str(index), tensors) for index in indices}
    optimizer.load_state_dict({"state": state, "param_groups": optimizer.state_dict()["param_groups"]})
    # A file has no memory layouts, and a fused step takes each slot to have its parameter's.
    for parameter, slots in optimizer.state.items():
        for name, slot in slots.items():
            if isinstance(slot, Tensor) and slot.shape == parameter.shape:
                slots[name] = torch.empty_like(parameter, dtype=slot.dtype).copy_(slot)
