"""A model: everything between an image and a class name."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.hardware import choose_device
from shotgap._utils.messages import printable
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Array
from shotgap.data.images import ResizeSettings
from shotgap.data.leakage import History
from shotgap.data.near_duplicates.signatures import no_signatures
from shotgap.encoders.encoder import Encoder
from shotgap.inference.answers import NEIGHBOURS, AnswerBatch, OodThreshold
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.inference.exemplars import Exemplar
from shotgap.inference.predictor import Device, Predictor
from shotgap.learners.base import Linear, unit_length
from shotgap.model.folder import claimed_model_folder, write_model
from shotgap.model.forks import on_one_thread_if_forked
from shotgap.model.inputs import InputBatch, input_batches, resize_settings_of
from shotgap.model.mahalanobis import Familiarity
from shotgap.model.reference_set import Memory


@dataclass(frozen=True, eq=False, repr=False)
class Model(Predictor):
    """A fitted classifier. `shotgap.fit(...).model` makes one, and `shotgap.load` opens a saved one.

    Its `classes` are the class names, always as text. It can also be given to `shotgap.predict`, `evaluate` and
    `suggest`, which say more about each image.

    Example:
        >>> model = shotgap.fit("photos").model
        >>> model.classes
        ['bolt', 'nut', 'washer']
    """

    encoders: tuple[Encoder, ...]
    classes: list[str]
    learner: str
    head: Linear  # on the first encoder's output, at unit length: all that a feature file is sure to hold
    scale: float  # on the head's logits, to make their softmax a confidence
    calibrated: bool
    exemplars: Tensor  # that output for some labelled images of each class
    exemplar_targets: Tensor
    unfamiliar_distance: float  # without a `familiarity`, an image further than this from every exemplar is unfamiliar
    fitted_on: Array  # digests: of the rows of `labelled`, and then of any images that an update could not keep
    blend: Linear | None = None  # on every read-out of every encoder, each at unit length; it needs no scale
    labelled: Tensor | None = None  # those read-outs of every labelled image, side by side; format 1 has none
    labelled_targets: Tensor | None = None
    familiarity: Familiarity | None = None  # format 1 has none, nor has a model with too few images to hold out
    memory: Memory | None = None
    signatures: Array = field(default_factory=no_signatures)  # one for each of `fitted_on`; none before format 3

    def __repr__(self) -> str:
        return printable(f"Model({len(self.classes)} classes, {self.learner} on {self.encoder_name})")

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the model as one folder that works offline, and return its path.

        Args:
            path: The MODEL folder.
            overwrite: Replace a model that is there. Other files in the folder stay.

        Example:
            >>> folder = shotgap.fit("photos").model.save("model")
            >>> shotgap.load(folder).classes
            ['bolt', 'nut', 'washer']
        """
        with claimed_model_folder(path, overwrite, keyword="path"):
            write_model(self, Path(path))
        return Path(path)

    def export(self, path: str | os.PathLike[str], *, thumbnails: bool = False, overwrite: bool = False) -> Path:
        """Write the model as one ONNX file, check it with onnxruntime, and return its path.

        `shotgap.export` has more options, such as `int8`.

        Args:
            path: The .onnx file.
            thumbnails: Put small copies of some labelled photos, and their names, in the file, for galleries elsewhere.
            overwrite: Replace a file that shotgap did not write.

        Example:
            >>> shotgap.fit("photos").model.export("model.onnx").name
            'model.onnx'
        """
        from shotgap.model.export import check_onnx_path, export_onnx  # which predicting has no need of

        check_onnx_path(Path(path), overwrite, keyword="path")
        export_onnx(self, Path(path), ExemplarPhotos(self), thumbnails=thumbnails)
        return Path(path)

    @property
    def encoder(self) -> Encoder:
        return self.encoders[0]

    @property
    def encoder_name(self) -> str:
        return " + ".join(encoder.name for encoder in self.encoders)

    @property
    def resize_settings(self) -> ResizeSettings | None:
        return resize_settings_of(self.encoder)

    @cached_property
    def album(self) -> Sequence[Exemplar]:
        if self.memory is not None and self.memory.notes.album:
            return self.memory.notes.album
        return [Exemplar(self.classes[target]) for target in self._pictured[1].tolist()]

    @cached_property
    def album_digests(self) -> Array:
        return np.zeros(0, np.int64) if self.memory is None else self.fitted_on[self.memory.pictured.numpy()]

    @property
    def album_files(self) -> Sequence[str]:
        return self.memory.notes.files if self.memory else ()

    @property
    def width(self) -> int:
        return int(self.head.weight.shape[2])

    @property
    def histories(self) -> list[History]:
        return [History(self.fitted_on, signatures=self.signatures), *(encoder.history for encoder in self.encoders)]

    def probabilities(self, features: Tensor | Array, head: Linear | None = None) -> Tensor:
        """From features of any length, as `shotgap.embed` gives them: (rows, width) -> (rows, classes)."""
        return (self.scale * (head or self.head).logits(_unit_rows(features)[None])[0]).softmax(dim=1)

    def distances(self, features: Tensor | Array) -> Tensor:
        """The cosine distance from each row of such features to the nearest exemplar."""
        return nearest_distance(_unit_rows(features), self.exemplars)

    def classify(self, blocks: Sequence[Tensor]) -> Tensor:
        """Probabilities from every read-out of every encoder in order, or from the first encoder's output alone."""
        return self.logits(blocks).softmax(dim=1)

    def logits(self, blocks: Sequence[Tensor]) -> Tensor:
        if self.blend is None or len(blocks) == 1:
            return self.scale * self.head.logits(_unit_rows(blocks[0])[None])[0]
        return self.blend.logits(torch.cat([_unit_rows(block) for block in blocks], dim=1)[None])[0]

    def answers(self, inputs: Any, reading: ReadOptions, device: Device) -> Iterator[AnswerBatch]:
        batches = input_batches(inputs, self.encoders, self.width, reading, choose_device(device))
        return on_one_thread_if_forked(map(self.answer, batches))

    def answer(self, batch: InputBatch, probabilities: Tensor | None = None) -> AnswerBatch:
        """With its own probabilities, unless they are given."""
        blocks = batch.blocks
        probabilities = self.classify(blocks) if probabilities is None else probabilities
        distances, nearest = self.unfamiliarity(blocks).numpy(), self.nearest(blocks).numpy()
        alarm = self.alarm(has_read_outs=len(blocks) > 1)
        return AnswerBatch(batch.data, batch.failures, probabilities.numpy(), distances, nearest, alarm)

    def unfamiliarity(self, blocks: Sequence[Tensor]) -> Tensor:
        """The distance that `alarm` judges, from the same blocks as `classify` takes."""
        if self.familiarity is None:
            return (1 - (_unit_rows(blocks[0]) @ self.exemplars.T).amax(dim=1)).clamp(min=0)
        return self.familiarity.distances([_unit_rows(block) for block in blocks[: 1 + len(self.encoder.pooled_names)]])

    def alarm(self, has_read_outs: bool) -> OodThreshold:
        return (
            OodThreshold(self.unfamiliar_distance)
            if self.familiarity is None
            else self.familiarity.alarm(has_read_outs)
        )

    def nearest(self, blocks: Sequence[Tensor]) -> Tensor:
        """Places in `album`, the nearest first: (rows, neighbours)."""
        similarities = self._comparable(blocks[0]) @ self._pictured[0].T
        return similarities.topk(min(NEIGHBOURS, len(self._pictured[0]))).indices

    @cached_property
    def _pictured(self) -> tuple[Tensor, Tensor]:
        """The features and targets of the album's images."""
        if self.memory is None or self.labelled is None or self.labelled_targets is None:
            return self._comparable(self.exemplars), self.exemplar_targets
        rows = self.memory.pictured
        return self._comparable(self.labelled[rows, : self.width]), self.labelled_targets[rows]

    def _comparable(self, features: Tensor) -> Tensor:
        rows = _unit_rows(features)
        return rows if self.familiarity is None else unit_length(self.familiarity.output(rows))


def _unit_rows(features: Tensor | Array) -> Tensor:
    return unit_length(torch.atleast_2d(torch.as_tensor(features)).to("cpu", torch.float32))


def nearest_distance(features: Tensor, exemplars: Tensor) -> Tensor:
    """The cosine distance from each row to the nearest exemplar. Both have unit length."""
    return torch.cat([1 - (part @ exemplars.T).amax(dim=1) for part in features.split(1024)]).clamp(min=0)
