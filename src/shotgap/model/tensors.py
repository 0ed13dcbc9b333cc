"""A model's parts as named tensors, and back. The names are the stored format, so they are spelled out here."""

from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from shotgap._utils.storage.tensor_files import under_prefix
from shotgap.data.leakage import History
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureKey
from shotgap.encoders.stored import Weights
from shotgap.inference.exemplars import Exemplar
from shotgap.learners.base import Linear
from shotgap.model.classifier import Classifier, FitSettings
from shotgap.model.head import Head
from shotgap.model.mahalanobis import MahalanobisDetector, Whitening
from shotgap.model.ood import Detector, NearestExemplarDetector
from shotgap.model.reference_set import ReferenceSet

_WHITENING = ("centre", "scales", "directions", "means", "between")


class StoredNotes(FitSettings):
    """The parts that are text. Thumbnails would swamp model.json, which people read."""

    album: list[Exemplar] = Field(default_factory=list)
    files: list[str] = Field(default_factory=list)  # only format 2 has any
    is_anonymous: bool = False
    label_sets: list[str] = Field(default_factory=list)

    def as_tensor(self) -> Tensor:
        return torch.tensor(np.frombuffer(self.model_dump_json().encode(), np.uint8))


def as_tensors(model: Classifier) -> Weights:
    """All but its encoders."""
    reference, detector = model.reference, model.detector
    notes = StoredNotes(
        **dict(model.settings),
        album=list(reference.thumbnails),
        is_anonymous=reference.is_anonymous,
        label_sets=list(reference.label_sets),
    )
    tensors = {
        "fitted_on": torch.tensor(model.history.learned),
        "signatures": torch.tensor(model.history.signatures),
        "labelled": reference.features,
        "labelled_targets": reference.targets,
        "memory.notes": notes.as_tensor(),
        "memory.groups": reference.groups,
        "memory.augmented": reference.augmented_rows,
        "memory.views": reference.augmented,
        "memory.pictured": reference.exemplar_rows,
        "memory.held_out_logits": reference.held_out_logits,
    }
    for name, head in zip(("head", "blend"), reversed(model.heads), strict=False):
        tensors |= {f"{name}.weight": head.linear.weight, f"{name}.bias": head.linear.bias}
    if isinstance(detector, NearestExemplarDetector):
        return tensors | {"exemplars": detector.exemplars}
    assert isinstance(detector, MahalanobisDetector)
    for name, whitening in (("output", detector.output), ("read_outs", detector.pooled)):
        tensors |= {f"familiarity.{name}.{part}": getattr(whitening, part) for part in _WHITENING if whitening}
    return tensors | {"familiarity.held_out": detector.held_out}


def parts_from(tensors: Weights, keys: tuple[FeatureKey, ...], scale: float, distance: float) -> dict[str, Any]:
    """Fields of a `Classifier` whose encoders give those features. A missing tensor raises KeyError."""
    notes = StoredNotes.model_validate_json(tensors["memory.notes"].numpy().tobytes())
    heads = [Head((OUTPUT_KEY,), Linear(tensors["head.weight"], tensors["head.bias"])).scaled(scale)]
    if "blend.weight" in tensors:
        heads.insert(0, Head(keys, Linear(tensors["blend.weight"], tensors["blend.bias"])))
    history = History(tensors["fitted_on"].numpy(), signatures=tensors["signatures"].numpy())
    reference = ReferenceSet(
        keys=(OUTPUT_KEY,) if notes.is_anonymous else keys,
        features=tensors["labelled"],
        targets=tensors["labelled_targets"],
        digests=history.learned[: len(tensors["labelled"])],
        groups=tensors["memory.groups"],
        augmented_rows=tensors["memory.augmented"],
        augmented=tensors["memory.views"],
        exemplar_rows=tensors["memory.pictured"],
        held_out_logits=tensors["memory.held_out_logits"],
        thumbnails=notes.album,
        files=notes.files,
        label_sets=notes.label_sets,
        is_anonymous=notes.is_anonymous,
    )
    return {
        "heads": tuple(heads),
        "detector": _detector_from(tensors, distance),
        "reference": reference,
        "history": history,
        "settings": FitSettings.model_validate(dict(notes)),
    }


def _detector_from(tensors: Weights, distance: float) -> Detector:
    if not (own := under_prefix("familiarity", tensors)):
        return NearestExemplarDetector(tensors["exemplars"], distance)

    def whitening(name: str) -> Whitening:
        return Whitening(*(own[f"{name}.{part}"] for part in _WHITENING))

    pooled = whitening("read_outs") if under_prefix("read_outs", own) else None
    return MahalanobisDetector(whitening("output"), pooled, own["held_out"])
