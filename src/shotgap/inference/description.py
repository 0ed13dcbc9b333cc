"""The metadata of an ONNX file. Each entry is JSON; the first release wrote only the first four."""

import base64
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, field_validator

from shotgap._utils.messages import InputError, command, require
from shotgap._utils.storage.documents import FORMAT, Json, Stored, check_format
from shotgap.data.dataset import Array
from shotgap.data.near_duplicates.signatures import SIGNATURE_BYTES
from shotgap.data.resizing import PAD_COLOUR, ResizeSettings
from shotgap.inference.exemplars import Exemplar
from shotgap.inference.normal_class import NormalClass

PROBABILITIES = "probabilities"
FURTHER_OUTPUTS = ("unfamiliar", "distance", "nearest", "logits", "anomaly_score", "heat_map")

Thresholds = Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Field(min_length=1)]  # of a multi-label model

_BULKY = {"held_out_distances", "album", "album_digests", "learned", "chosen_on", "signatures"}


def numbered(name: str, place: int) -> str:
    """`pixels`, `pixels_2` and so on."""
    return f"{name}_{place + 1}" if place else name


class Description(Stored):
    classes: list[str]
    calibrated: bool
    resize_by_input: list[
        ResizeSettings
    ]  # of each input, as the entries `resize`, `resize_2` and so on; none for features
    encoder: str = "an unnamed encoder"
    learner: str = "a classifier"
    width: int = 0  # of the first encoder's output
    fingerprints: list[str] = Field(default_factory=list)  # of the features that it takes
    int8: bool = False
    unfamiliar_distance: float | None = None
    held_out_distances: Annotated[list[float], Field(min_length=1)] | None = None
    normal: NormalClass | None = None
    thresholds: Thresholds | None = None
    heat_map_input: NonNegativeInt = 0  # the place of the input that the output `heat_map` lies over
    album: list[Exemplar] = Field(default_factory=list)
    album_digests: str = ""  # of those images, in base64
    learned: str = ""  # digests of images, in base64
    chosen_on: str = ""  # digests of images, in base64
    signatures: str = ""  # of the learned images, in base64

    @field_validator("album_digests", "learned", "chosen_on")
    @classmethod
    def _must_be_digests(cls, text: str) -> str:
        digests_in(text)
        return text

    @field_validator("signatures")
    @classmethod
    def _must_be_signatures(cls, text: str) -> str:
        signatures_in(text)
        return text

    def summary(self) -> Json:
        """The entries that are short enough for a person to read."""
        return {key: value for key, value in self._entries().items() if key not in _BULKY}

    def as_metadata(self) -> dict[str, str]:
        return {key: json.dumps(value, ensure_ascii=False) for key, value in self._entries().items()}

    def _entries(self) -> Json:
        entries = {"format": FORMAT, **self.model_dump(mode="json")}
        for place, resize_settings in enumerate(entries.pop("resize_by_input")):
            entries[numbered("resize", place)] = resize_settings | {"pad_colour": list(PAD_COLOUR)}
        return entries

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], origin: Path) -> Self:
        require(
            {"format", "classes"} <= metadata.keys(),
            f"{origin} does not name its classes, so shotgap did not write it, or a tool has stripped its metadata. "
            f"Make one with {command('export')}.",
        )
        try:  # other tools add entries of their own, which need not be JSON
            ours = [key for key in metadata if key in ("format", *cls.model_fields) or key.startswith("resize")]
            entries = check_format({key: json.loads(metadata[key]) for key in ours}, origin)
        except json.JSONDecodeError as error:
            raise InputError(f"The metadata of {origin} is damaged ({error}). Export it again.") from error
        names = (numbered("resize", place) for place in range(len(entries)))
        return cls.checked(entries | {"resize_by_input": [entries[name] for name in names if name in entries]}, origin)


def digests_as_text(digests: Array) -> str:
    return base64.b64encode(digests.astype("<i8").tobytes()).decode()


def digests_in(text: str) -> Array:
    return np.frombuffer(base64.b64decode(text), "<i8")


def signatures_as_text(signatures: Array) -> str:
    return base64.b64encode(signatures.tobytes()).decode()


def signatures_in(text: str) -> Array:
    return np.frombuffer(base64.b64decode(text), np.uint8).reshape(-1, SIGNATURE_BYTES)
