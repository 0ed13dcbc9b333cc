"""Feature files: .npz, .npy, .safetensors, .pt and easyfsl's Parquet table."""

import json
import pickle
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from shotgap._utils.extras import needing_full_install
from shotgap._utils.messages import InputError, cause_of, count, first_few, require
from shotgap._utils.storage.atomic import replacing
from shotgap._utils.storage.documents import FORMAT, check_format
from shotgap.data import parquet
from shotgap.data.arrays import is_torch
from shotgap.data.dataset import Array, Dataset
from shotgap.data.given_names import as_labels, as_names
from shotgap.data.splits import standard_parts

SUFFIXES = (".npz", ".npy", ".safetensors", ".pt", ".pth")
MAX_WIDTH = 65_536

_SAFE_SIZES = (2.0**-30, 2.0**50)  # of a row's largest feature, for float32 to hold the row's squared length
_KEYS = ("features", "labels", "paths", "split", "groups", "digests", "learned", "meta")
_POOLED = "read_outs."  # and then its name


def is_feature_file(path: Path) -> bool:
    if parquet.is_parquet(path):
        return parquet.holds_features(path)
    return path.suffix.lower() in SUFFIXES and path.is_file()


def fingerprints_in(described: Mapping[str, Any]) -> frozenset[str]:
    """All the names by which a feature file's `meta` knows its encoder. Two that share one mean the same encoder."""
    return frozenset(filter(None, [described.get("fingerprint"), *described.get("aliases", ())]))


def read_features(path: Path) -> Dataset:
    readers = {".npz": _read_npz, ".safetensors": _read_safetensors, ".pt": _read_torch, ".pth": _read_torch}
    try:
        content = readers.get(path.suffix.lower(), _read_parquet)(path)
    except InputError:
        raise
    except Exception as error:  # on a damaged file, these libraries raise nearly anything
        raise InputError(f"{path} cannot be read as a feature file ({cause_of(error)}). Save it again.") from error
    return from_arrays(content, str(path))


def from_arrays(content: Mapping[str, Any], origin: str) -> Dataset:
    require("features" in content, f"{origin} has no `features`; it holds {first_few(content) or 'nothing'}.")
    data = Dataset.of(
        checked_matrix(content["features"], origin),
        "features",
        as_labels(content.get("labels")),
        paths=as_names(content.get("paths"), "paths"),
        splits=standard_parts(as_names(content.get("split"), "splits") or [], origin) or None,
        groups=as_names(content.get("groups"), "groups"),
    )
    extras: dict[str, Any] = {name: np.asarray(content[name]) for name in ("digests", "learned") if name in content}
    require(all(len(extra) == len(data) for extra in extras.values()), f"{origin} has arrays of unequal length.")
    require(
        extras.get("digests", data.digests).dtype == np.int64, f"`digests` in {origin} is not shotgap's. Leave it out."
    )
    if "learned" in extras:
        extras["learned"] = extras["learned"].astype(bool)
    meta = _meta_of(content.get("meta"), origin)
    pooled = {
        key.removeprefix(_POOLED): checked_matrix(values, origin)
        for key, values in content.items()
        if str(key).startswith(_POOLED)
    }
    require(all(len(one) == len(data) for one in pooled.values()), f"{origin} has arrays of unequal length.")
    return replace(
        data, pooled=pooled, part_of_class_split=bool(meta.pop("has_class_split", False)), encoder=meta, **extras
    )


def checked_matrix(values: Any, origin: str) -> Array:
    if is_torch(values):
        values = values.detach().cpu().float()
    matrix = np.asarray(values)
    require(
        matrix.ndim == 2 and matrix.size and matrix.dtype.kind in "buif",
        f"The features in {origin} have shape {matrix.shape} and type {matrix.dtype}. Give numbers, as (images, "
        "width).",
    )
    require(
        matrix.shape[1] <= MAX_WIDTH,
        f"{origin} has {matrix.shape[1]:,} features a row; the limit is {MAX_WIDTH:,}. Pool them first.",
    )
    bad = np.flatnonzero(~np.isfinite(matrix).all(axis=1))
    require(
        not len(bad),
        f"{origin} has NaN or infinite features in {count(len(bad), 'row')}: {first_few(bad)}. "
        "Remove or recompute them.",
    )
    return np.require(_within_float32(matrix), np.float32, ["C", "W"])


def _within_float32(matrix: Array) -> Array:
    """Only a row's direction counts, and a power of two changes none of its digits."""
    largest = np.maximum(matrix.max(axis=1).astype(np.float64), -matrix.min(axis=1).astype(np.float64))
    is_extreme = (largest > 0) & ((largest < _SAFE_SIZES[0]) | (largest > _SAFE_SIZES[1]))
    if not is_extreme.any():
        return matrix
    return np.asarray(np.ldexp(matrix.astype(np.float64), np.where(is_extreme, -np.frexp(largest)[1], 0)[:, None]))


def write_features(data: Dataset, path: Path) -> None:
    pooled: dict[str, Any] = {_POOLED + name: matrix for name, matrix in data.pooled.items()}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(
            file,
            features=data.matrix,
            labels=data.labels,
            paths=data.paths,
            split=data.splits,
            groups=data.groups,
            digests=data.digests,
            learned=data.learned,
            meta=json.dumps({"format": FORMAT, "has_class_split": data.has_class_split, **data.encoder}),
            **pooled,
        )


def _meta_of(meta: Any, origin: str) -> dict[str, Any]:
    if meta is None:
        return {}
    try:
        described = meta if isinstance(meta, dict) else json.loads(np.asarray(meta).item())
    except (ValueError, TypeError) as error:
        raise InputError(f"`meta` in {origin} is not JSON. Correct it, or leave it out.") from error
    require(isinstance(described, dict), f"`meta` in {origin} is not a JSON object. Correct it, or leave it out.")
    checked = check_format({"format": FORMAT, **described}, origin)
    return {key: value for key, value in checked.items() if key != "format"}


def read_npy(path: Path) -> Array:
    """Mapped, so that asking for its shape reads no more."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} cannot be read as an array of numbers or text ({cause_of(error)}). "
            "Save it again with numpy.save, and text with .astype(str)."
        ) from error


def _read_npz(path: Path) -> dict[str, Any]:
    require(zipfile.is_zipfile(path), f"{path} is not an .npz file, or is cut off. Save it again with numpy.savez.")
    with np.load(path, allow_pickle=False) as file:
        try:
            return {key: file[key] if key in _KEYS or key.startswith(_POOLED) else None for key in file.files}
        except ValueError as error:
            raise InputError(
                f"{path} holds Python objects, which could run code. Save text with .astype(str)."
            ) from error


def _read_safetensors(path: Path) -> dict[str, Any]:
    with safe_open(path, framework="pt") as file:
        names = file.keys()
        # safetensors holds no text, so text columns come as JSON in its metadata.
        texts = {key: json.loads(value) for key, value in (file.metadata() or {}).items() if key in _KEYS}
        return texts | {name: file.get_tensor(name) for name in names}


def _read_torch(path: Path) -> dict[str, Any]:
    with needing_full_install(f"{path}, as a file of torch,"):
        import torch

    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} holds objects that could run code. Save only tensors, lists and text.") from error
    require(isinstance(content, dict), f"{path} is not a dictionary. Save {{'features': ..., 'labels': ...}}.")
    return dict(content)


def _read_parquet(path: Path) -> dict[str, Any]:
    table = parquet.read_parquet(path)
    content = {"features": np.stack(table["embedding"].to_numpy(zero_copy_only=False))}
    # easyfsl's name for the labels comes last, and so wins.
    for column in ("paths", "split", "groups", "label", "labels", "class_name"):
        if column in table.column_names:
            content[column if column in _KEYS else "labels"] = table[column].to_pylist()
    return content
