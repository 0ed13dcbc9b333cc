"""What a model remembers of its fit, so that it can be updated, exported and reported on without the photos."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from shotgap._utils.storage.documents import Stored
from shotgap.data.dataset import Array, Dataset
from shotgap.data.sources import digest
from shotgap.inference.exemplars import Exemplar

_REMEMBERED = "remembered group "


class Notes(Stored):
    """The part that is text."""

    effort: str
    learner: str  # as it was asked for
    uses_names: bool = False
    descriptions: dict[str, list[str]] = Field(default_factory=dict)
    album: list[Exemplar] = Field(default_factory=list)  # of the pictured rows; empty if no thumbnails are kept
    files: list[str] = Field(default_factory=list)  # where each of those lay; blank for one that was no file


@dataclass(frozen=True, eq=False)
class Memory:
    """Rows count in the model's `labelled`."""

    notes: Notes
    groups: Tensor  # (images,): a digest of each one's group, or 0 where it stands alone
    views: Tensor  # (views, augmented, width): the first encoder's read-outs of each view, side by side
    augmented: Tensor  # the rows that have views
    pictured: Tensor  # the rows that a report can show, and that int8 is measured on
    held_out_logits: Tensor  # (pictured, classes), on the scale of the model's own; NaN for a row that was not scored

    def tensors(self) -> dict[str, Tensor]:
        # Thumbnails would swamp model.json, which people read.
        text = np.frombuffer(self.notes.model_dump_json().encode(), np.uint8)
        return vars(self) | {"notes": torch.tensor(text)}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        notes = Notes.model_validate_json(tensors["notes"].numpy().tobytes())
        views = tensors["views"]
        augmented = tensors.get("augmented", torch.arange(views.shape[1]))  # format 2 had views of all rows, or none
        return cls(notes, tensors["groups"], views, augmented, tensors["pictured"], tensors["held_out_logits"])


def group_digests(data: Dataset) -> Array:
    """A group may be named after a patient, so a model keeps only enough to know it again."""
    return np.array([_digest_of(name) if name else 0 for name in data.groups.tolist()], dtype=np.int64)


def group_names(digests: Array) -> Array:
    """Names that `group_digests` turns back into the same digests."""
    return np.array([f"{_REMEMBERED}{one}" if one else "" for one in digests.tolist()], dtype=np.str_)


def _digest_of(group: str) -> int:
    return int(group.removeprefix(_REMEMBERED)) if group.startswith(_REMEMBERED) else digest(group.encode())
