"""The weights in a RUN or MODEL folder, checked for damage as they are read."""

from pathlib import Path

import torch
from torch import Tensor

from shotgap._utils.messages import InputError, warn
from shotgap._utils.storage.documents import Json
from shotgap._utils.storage.folders import current_file
from shotgap._utils.storage.tensor_files import read_tensors

_SECTOR = 128  # values of float32 in the least that a disk can lose


def read_weights(path: Path, sha256: str | None) -> tuple[dict[str, Tensor], Json]:
    """Format 1 has no checksum, so there only the values themselves can show damage."""
    tensors, header = read_tensors(current_file(path, sha256), sha256)
    if sha256 is None:
        require_numbers(tensors, path)
        # No refusal, since a pruned network has such blocks too.
        if zeroed := [name for name, tensor in tensors.items() if name.endswith(".weight") and _has_gap(tensor)]:
            warn(f"{path} may be damaged: {zeroed[0]} holds a block of zeros. Compare it with its source.")
    return tensors, header


def require_numbers(tensors: dict[str, Tensor], origin: Path) -> None:
    """Erased flash memory reads as 0xFF, which is NaN."""
    for name, tensor in tensors.items():
        if tensor.isnan().any():
            raise damaged(origin, f"{name} holds NaN")


def damaged(origin: Path, finding: str) -> InputError:
    return InputError(f"{origin} is damaged: {finding}. Copy it again from its source.")


def _has_gap(tensor: Tensor) -> bool:
    """Whether a sector's worth of values in a row are zero."""
    is_zero = tensor.flatten() == 0
    if is_zero.sum() < _SECTOR:
        return False
    edges = torch.cat([torch.tensor([-1]), (~is_zero).nonzero()[:, 0], torch.tensor([len(is_zero)])])
    return bool(edges.diff().max() > _SECTOR)
