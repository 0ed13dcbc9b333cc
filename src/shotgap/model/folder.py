"""A MODEL folder: `model.json` and the weights that it vouches for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat
from torch import nn

from shotgap._utils.messages import command, note, option, require
from shotgap._utils.storage.atomic import check_unused, check_writable
from shotgap._utils.storage.documents import FOLDER_FORMAT, Sha256, Stored, read_document
from shotgap._utils.storage.folders import claimed, read_steadily, replace_files
from shotgap._utils.storage.tensor_files import tensor_file, under_prefix, with_prefix
from shotgap._utils.storage.weights import damaged, read_weights
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import keys_of
from shotgap.encoders.stored import WEIGHTS_FILE, StoredEncoder, Weights, pack, unpack
from shotgap.inference.description import Thresholds
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.inference.normal_class import NormalClass
from shotgap.model.classifier import Classifier
from shotgap.model.encoder_names import recall_text_folders, remember_text_folders, without_paths
from shotgap.model.forks import one_thread_if_forked
from shotgap.model.migrations import from_format_1, with_later_tensors
from shotgap.model.tensors import as_tensors, parts_from

MODEL_FILE = "model.json"


class StoredModel(Stored):
    classes: list[str]
    learner: str
    scale: PositiveFloat  # on the logits of `head`; those that are written now have it in their weights
    calibrated: bool
    unfamiliar_distance: float  # the threshold at the default false-positive rate
    sha256: Sha256 | None  # of the weights' file; format 1 has none
    encoders: Annotated[list[StoredEncoder], Field(min_length=1)]
    normal: NormalClass | None = None
    thresholds: Thresholds | None = None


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


def write_model(model: Classifier, folder: Path) -> None:
    if model.reference.files:  # format 2 kept them and their thumbnails unasked
        ExemplarPhotos(model).keep_record()
        note("The copy holds no thumbnails, names or paths of the labelled photos.")
        model = replace(model, reference=replace(model.reference, thumbnails=(), files=()))
    tensors, encoders = as_tensors(model), []
    for place, encoder in enumerate(model.encoders):
        described, weights = pack(encoder, is_first=not place)
        encoders.append(without_paths(described))
        tensors |= with_prefix(f"encoders.{place}", weights)
    stored = StoredModel(
        classes=model.classes,
        learner=model.learner,
        scale=1.0,
        calibrated=model.calibrated,
        unfamiliar_distance=model.detector.threshold(keys_of(model.encoders)).default_distance,
        sha256=None,
        encoders=encoders,
        normal=model.normal,
        thresholds=model.thresholds,
    )

    def write_document(checksums: dict[str, str]) -> None:
        stored.model_copy(update={"sha256": checksums[WEIGHTS_FILE]}).write(folder / MODEL_FILE)
        remember_text_folders(model.encoders, checksums[WEIGHTS_FILE])

    replace_files(folder, {WEIGHTS_FILE: tensor_file(tensors, version=FOLDER_FORMAT)}, write_document)


@one_thread_if_forked()
def read_model(folder: Path, module: nn.Module | None = None) -> dict[str, Any]:
    """The fields of a `Classifier`."""
    require(
        (folder / MODEL_FILE).is_file(),
        f"{folder} is not a MODEL folder: it has no {MODEL_FILE}. Make one with {command('fit')}.",
    )
    try:
        stored, tensors = read_steadily(folder / MODEL_FILE, lambda: _read_files(folder))
        require(
            len(stored.classes) == tensors["head.bias"].shape[1],
            f"{folder} names {len(stored.classes)} classes, and its weights have another number.",
        )
        encoders = _encoders_of(stored, tensors, folder, module)
        parts = parts_from(with_later_tensors(tensors), keys_of(encoders), stored.scale, stored.unfamiliar_distance)
    except KeyError as error:
        raise damaged(folder, f"it lacks {error}") from error
    if stored.normal and stored.normal.name not in stored.classes:
        raise damaged(folder, "its normal class is none of its classes")
    if stored.thresholds and len(stored.thresholds) != len(stored.classes):
        raise damaged(folder, "it has not one threshold for each label")
    parts |= {"encoders": encoders, "normal": stored.normal}
    return parts | stored.model_dump(include={"classes", "learner", "calibrated", "thresholds"})


def _read_files(folder: Path) -> tuple[StoredModel, Weights]:
    document = read_document(folder / MODEL_FILE, FOLDER_FORMAT)
    if document["format"] == 1:
        document, tensors = from_format_1(document, folder)
        return StoredModel.checked(document, folder / MODEL_FILE), tensors
    stored = StoredModel.checked(document, folder / MODEL_FILE)
    return stored, read_weights(folder / WEIGHTS_FILE, stored.sha256)[0]


def _encoders_of(stored: StoredModel, tensors: Weights, folder: Path, module: nn.Module | None) -> tuple[Encoder, ...]:
    encoders: list[Encoder] = []
    for place, described in enumerate(stored.encoders):
        checksum = stored.sha256 and f"{stored.sha256}/{place}"
        own, first = under_prefix(f"encoders.{place}", tensors), next(iter(encoders), None)
        encoders.append(unpack(described, own, folder, module, checksum, first))
    if stored.sha256 is not None:
        recall_text_folders(encoders, stored.sha256)
    return tuple(encoders)
