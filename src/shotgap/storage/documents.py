"""JSON with a format version, and tensors in safetensors. Neither can run code when it is opened."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from shotgap.messages import InputError, require
from shotgap.storage.atomic import replacing, write_text

FORMAT = 1

Json = dict[str, Any]


def check_format(document: object, origin: object) -> Json:
    version = document.get("format") if isinstance(document, dict) else None
    if not isinstance(document, dict) or not isinstance(version, int):
        raise InputError(f"{origin} has no format version, so shotgap did not write it.")
    require(
        version <= FORMAT,
        f"{origin} has format {version}, and this shotgap reads formats up to {FORMAT}. Upgrade shotgap.",
    )
    return document


def write_document(path: Path, document: Json) -> None:
    write_text(path, json.dumps({"format": FORMAT, **document}, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_document(path: Path) -> Json:
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({error}). Copy it again from its source.") from error
    return check_format(document, path)


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: Json | None = None) -> None:
    """`header` travels in the same file, so that one rename replaces both."""
    # The copy separates tied weights, which safetensors refuses.
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    with replacing(path) as draft:
        draft.write_bytes(save(plain, metadata={"shotgap": json.dumps({"format": FORMAT, **(header or {})})}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], Json]:
    try:
        with safe_open(path, framework="pt") as file:
            names, header = file.keys(), json.loads((file.metadata() or {}).get("shotgap", "{}"))
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} cannot be read ({error}). Copy it again from its source.") from error
    return tensors, check_format(header, path)


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}
