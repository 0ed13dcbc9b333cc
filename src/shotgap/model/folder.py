"""A MODEL folder: `model.json` and the weights that it vouches for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import torch
from pydantic import Field, PositiveFloat
from torch import nn

from shotgap._utils.messages import command, note, option, require
from shotgap._utils.storage.atomic import check_unused, check_writable
from shotgap._utils.storage.documents import (
    FOLDER_FORMAT,
    Json,
    Sha256,
    Stored,
    read_document,
    tensor_file,
    under_prefix,
    with_prefix,
)
from shotgap._utils.storage.folders import claimed, read_steadily, replace_files
from shotgap._utils.storage.weights import damaged, read_weights
from shotgap.data.near_duplicates.signatures import no_signatures
from shotgap.encoders.stored import WEIGHTS_FILE, StoredEncoder, Weights, pack, unpack
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.learners.base import Linear
from shotgap.model.encoder_names import recall_text_folders, remember_text_folders, without_paths
from shotgap.model.forks import one_thread_if_forked
from shotgap.model.mahalanobis import Familiarity
from shotgap.model.reference_set import Memory

if TYPE_CHECKING:
    from shotgap.model.model import Model

MODEL_FILE = "model.json"

_SETTINGS = ("classes", "learner", "scale", "calibrated", "unfamiliar_distance")
_OPTIONAL = ("labelled", "labelled_targets")
_PARTS: dict[str, type[Familiarity | Memory]] = {"familiarity": Familiarity, "memory": Memory}  # optional too


class StoredModel(Stored):
    classes: list[str]
    learner: str
    scale: PositiveFloat
    calibrated: bool
    unfamiliar_distance: float
    sha256: Sha256 | None  # of the weights' file; format 1 has none
    encoders: Annotated[list[StoredEncoder], Field(min_length=1)]


@contextmanager
def claimed_model_folder(out: str | os.PathLike[str] | None, overwrite: bool, keyword: str = "out") -> Iterator[None]:
    """Around all the work that ends in `write_model`, so that a second command is refused before it starts its own."""
    if out is None:
        yield
        return
    check_model_folder(Path(out), overwrite, keyword)
    with claimed(Path(out), keyword):
        check_model_folder(Path(out), overwrite, keyword)  # another may have finished just now
        yield


def check_model_folder(folder: Path, overwrite: bool, keyword: str = "out") -> None:
    check_writable(folder, folder=True)
    if (folder / MODEL_FILE).exists():
        require(
            overwrite,
            f"{folder} holds a model. "
            f"Choose another {option(keyword)}, or replace it with {option('overwrite', True)}.",
        )
    else:
        check_unused(folder, allow_hidden=True, keyword=keyword)


def write_model(model: "Model", folder: Path) -> None:
    if model.memory is not None and model.memory.notes.files:  # format 2 kept them and their thumbnails unasked
        ExemplarPhotos(model).keep_record()
        note("The copy holds no thumbnails, names or paths of the labelled photos.")
        notes = model.memory.notes.model_copy(update={"files": [], "album": []})
        model = replace(model, memory=replace(model.memory, notes=notes))
    tensors = with_prefix("head", vars(model.head)) | with_prefix("blend", vars(model.blend) if model.blend else {})
    tensors |= {"exemplars": model.exemplars, "exemplar_targets": model.exemplar_targets}
    tensors |= {name: torch.tensor(getattr(model, name)) for name in ("fitted_on", "signatures")}
    tensors |= {name: getattr(model, name) for name in _OPTIONAL if getattr(model, name) is not None}
    for name in _PARTS:
        tensors |= with_prefix(name, part.tensors() if (part := getattr(model, name)) else {})
    encoders = []
    for place, encoder in enumerate(model.encoders):
        described, weights = pack(encoder)
        encoders.append(without_paths(described))
        tensors |= with_prefix(f"encoders.{place}", weights)
    settings = {name: getattr(model, name) for name in _SETTINGS}
    stored = StoredModel(**settings, sha256=None, encoders=encoders)

    def write_document(checksums: dict[str, str]) -> None:
        stored.model_copy(update={"sha256": checksums[WEIGHTS_FILE]}).write(folder / MODEL_FILE)
        remember_text_folders(model.encoders, checksums[WEIGHTS_FILE])

    replace_files(folder, {WEIGHTS_FILE: tensor_file(tensors, version=FOLDER_FORMAT)}, write_document)


@one_thread_if_forked()
def read_model(folder: Path, module: nn.Module | None = None) -> dict[str, Any]:
    """The fields of a `Model`."""
    require(
        (folder / MODEL_FILE).is_file(),
        f"{folder} is not a MODEL folder: it has no {MODEL_FILE}. Make one with {command('fit')}.",
    )
    stored, tensors = read_steadily(folder / MODEL_FILE, lambda: _read_files(folder))
    try:
        fields = {name: getattr(stored, name) for name in _SETTINGS} | {
            "head": Linear(tensors["head.weight"], tensors["head.bias"]),
            "blend": Linear(tensors["blend.weight"], tensors["blend.bias"]) if "blend.weight" in tensors else None,
            "exemplars": tensors["exemplars"],
            "exemplar_targets": tensors["exemplar_targets"],
            "fitted_on": tensors["fitted_on"].numpy(),
            "signatures": tensors["signatures"].numpy() if "signatures" in tensors else no_signatures(),
        }
        fields |= {
            name: kind.from_tensors(own) for name, kind in _PARTS.items() if (own := under_prefix(name, tensors))
        }
    except KeyError as error:
        raise damaged(folder, f"it lacks {error}") from error
    if stored.sha256 is None:
        _check_values(tensors, folder)
    require(
        len(stored.classes) == tensors["head.bias"].shape[1],
        f"{folder} names {len(stored.classes)} classes, and its weights have another number.",
    )
    encoders = [
        unpack(
            encoder,
            under_prefix(f"encoders.{place}", tensors),
            folder,
            module,
            stored.sha256 and f"{stored.sha256}/{place}",
        )
        for place, encoder in enumerate(stored.encoders)
    ]
    if stored.sha256 is not None:
        recall_text_folders(encoders, stored.sha256)
    return fields | {name: tensors.get(name) for name in _OPTIONAL} | {"encoders": tuple(encoders)}


def _read_files(folder: Path) -> tuple[StoredModel, Weights]:
    document = read_document(folder / MODEL_FILE, FOLDER_FORMAT)
    if document["format"] == 1:
        return _from_format_1(document, folder)
    stored = StoredModel.checked(document, folder / MODEL_FILE)
    return stored, read_weights(folder / WEIGHTS_FILE, stored.sha256)[0]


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


def _from_format_1(document: Json, folder: Path) -> tuple[StoredModel, Weights]:
    """It had one encoder, whose tensors lay beside the model's, and a stamp in both files in place of a checksum."""
    tensors, header = read_weights(folder / WEIGHTS_FILE, None)
    require(
        header.get("stamp") == document.get("stamp"),
        f"The two files in {folder} come from different models. Copy or fit it again.",
    )
    stored = StoredModel.checked(
        document | {"sha256": None, "encoders": [document.get("encoder")]}, folder / MODEL_FILE
    )
    return stored, tensors | with_prefix("encoders.0", tensors)
