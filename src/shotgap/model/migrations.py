"""MODEL folders of earlier formats, brought up to date as they are read."""

from pathlib import Path

import torch

from shotgap._utils.messages import require
from shotgap._utils.storage.documents import Json
from shotgap._utils.storage.tensor_files import with_prefix
from shotgap._utils.storage.weights import damaged, read_weights
from shotgap.data.near_duplicates.signatures import no_signatures
from shotgap.data.sources import digest
from shotgap.encoders.stored import WEIGHTS_FILE, Weights
from shotgap.model.tensors import StoredNotes


def from_format_1(document: Json, folder: Path) -> tuple[Json, Weights]:
    """It had one encoder, whose tensors lay beside the model's, and a stamp in both files in place of a checksum."""
    tensors, header = read_weights(folder / WEIGHTS_FILE, None)
    require(
        header.get("stamp") == document.get("stamp"),
        f"The two files in {folder} come from different models. Copy or fit it again.",
    )
    _check_values(tensors, folder)
    document = document | {"sha256": None, "encoders": [document.get("encoder")]}
    return document, tensors | with_prefix("encoders.0", tensors)


def with_later_tensors(tensors: Weights) -> Weights:
    """Whatever an earlier format lacks. A model of format 1 that was saved again as format 2 lacks as much."""
    if "memory.notes" not in tensors:
        tensors = _with_reference_set(tensors)
    # Format 2 had no signatures, and augmented every image or none.
    every_row = torch.arange(tensors["memory.views"].shape[1])
    return {"signatures": torch.tensor(no_signatures()), "memory.augmented": every_row} | tensors


def _with_reference_set(tensors: Weights) -> Weights:
    """Format 1 kept only its exemplars' outputs, and not which images those were."""
    is_anonymous = "labelled" not in tensors
    if is_anonymous:
        stand_ins = torch.tensor([digest(row.tobytes()) for row in tensors["exemplars"].numpy()])
        tensors = tensors | {
            "labelled": tensors["exemplars"],
            "labelled_targets": tensors["exemplar_targets"],
            "fitted_on": torch.cat([stand_ins, tensors["fitted_on"]]),
        }
    images, classes = len(tensors["labelled"]), tensors["head.bias"].shape[1]
    return tensors | {
        "memory.notes": StoredNotes(is_anonymous=is_anonymous).as_tensor(),
        "memory.groups": torch.zeros(images, dtype=torch.int64),
        "memory.views": torch.zeros(0, 0, 0),
        "memory.pictured": torch.arange(images),
        "memory.held_out_logits": torch.full((images, classes), torch.nan),
    }


def _check_values(tensors: Weights, folder: Path) -> None:
    """Where there is no checksum: what every fit makes true, and a lost block of the file makes false."""
    exemplars, targets, head = tensors["exemplars"], tensors["exemplar_targets"], tensors["head.weight"][0]
    lengths = exemplars.norm(dim=1)
    if (((lengths - 1).abs() > 1e-3) & (lengths > 0)).any() or not lengths.any():  # a black image may have no length
        raise damaged(folder, "its exemplars have lost some values")
    if targets.unique().tolist() != list(range(len(head))):
        raise damaged(folder, "its exemplars do not match its classes")
    if not head.any() and (exemplars != exemplars[0]).any():
        raise damaged(folder, "its classifier is all zeros")
