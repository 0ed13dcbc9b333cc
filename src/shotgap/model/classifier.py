"""A model's parts, and how they answer for an image: encoders -> `FeatureSet` -> head and detector."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from shotgap._utils.hardware import choose_device
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.storage.documents import Stored
from shotgap.data.dataset import Array
from shotgap.data.images import ResizeSettings
from shotgap.data.leakage import History
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import FeatureSet
from shotgap.inference.answers import NEIGHBOURS, AnswerBatch
from shotgap.inference.exemplars import Exemplar
from shotgap.inference.predictor import Device, Predictor
from shotgap.learners.base import unit_length
from shotgap.model.forks import on_one_thread_if_forked
from shotgap.model.head import Head
from shotgap.model.input_features import InputBatch, input_batches
from shotgap.model.ood import Detector
from shotgap.model.reference_set import ReferenceSet


class FitSettings(Stored):
    """What the user asked of `fit`, which an update asks again."""

    effort: str = "normal"
    learner: str = "auto"
    uses_names: bool = False
    descriptions: dict[str, list[str]] = Field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Classifier(Predictor):
    encoders: tuple[Encoder, ...]
    classes: list[str]
    heads: tuple[Head, ...]  # the first that has its features answers; the last takes only `OUTPUT_KEY`
    detector: Detector
    reference: ReferenceSet
    history: History  # its `learned` starts with the reference set's images
    learner: str  # the one that weighs most
    calibrated: bool
    settings: FitSettings

    def answers(self, inputs: Any, reading: ReadOptions, device: Device) -> Iterator[AnswerBatch]:
        batches = input_batches(inputs, self.encoders, self.width, reading, choose_device(device))
        return on_one_thread_if_forked(map(self.answer, batches))

    def answer(self, batch: InputBatch, logits: Tensor | None = None) -> AnswerBatch:
        """By its own logits, unless others are given."""
        features = batch.features
        logits = self.logits(features) if logits is None else logits
        return AnswerBatch(
            batch.data,
            batch.failures,
            probabilities=logits.softmax(dim=1).numpy(),
            distances=self.detector.distances(features).numpy(),
            nearest=self.nearest(features, logits).numpy(),
            threshold=self.detector.threshold(features.keys),
        )

    def head_for(self, features: FeatureSet) -> Head:
        return next(head for head in self.heads if head.can_answer(features))

    def logits(self, features: FeatureSet) -> Tensor:
        """(images, classes)"""
        return self.head_for(features).logits(features)

    def nearest(self, features: FeatureSet, logits: Tensor) -> Tensor:
        """Places in `exemplars`, the nearest first: (images, neighbours). One is of the predicted class."""
        similarities = self.detector.comparable(features.output) @ self._exemplar_vectors.T
        is_predicted = self._exemplar_targets == logits.argmax(dim=1, keepdim=True)
        of_predicted = similarities.masked_fill(~is_predicted, -2).argmax(dim=1, keepdim=True)
        is_kept = torch.arange(similarities.shape[1]) == of_predicted
        places = similarities.masked_fill(is_kept, 2).topk(min(NEIGHBOURS, similarities.shape[1])).indices
        return places.gather(1, similarities.gather(1, places).topk(places.shape[1]).indices)

    @cached_property
    def _exemplar_targets(self) -> Tensor:
        return self.reference.targets[self.reference.exemplar_rows]

    @cached_property
    def _exemplar_vectors(self) -> Tensor:
        outputs = self.reference.features[self.reference.exemplar_rows, : self.width]
        return self.detector.comparable(unit_length(outputs.float()))

    @property
    def encoder(self) -> Encoder:
        return self.encoders[0]

    @property
    def encoder_name(self) -> str:
        return " + ".join(encoder.name for encoder in self.encoders)

    @property
    def resize_settings(self) -> ResizeSettings | None:
        return self.encoder.resize_settings

    @property
    def width(self) -> int:
        return int(self.heads[-1].linear.weight.shape[2])

    @cached_property
    def exemplars(self) -> Sequence[Exemplar]:
        targets = self._exemplar_targets.tolist()
        return self.reference.thumbnails or [Exemplar(self.classes[target]) for target in targets]

    @cached_property
    def exemplar_digests(self) -> Array:
        reference = self.reference
        return reference.digests[[] if reference.is_anonymous else reference.exemplar_rows.numpy()]

    @property
    def exemplar_files(self) -> Sequence[str]:
        return self.reference.files

    @property
    def histories(self) -> list[History]:
        return [self.history, *(encoder.history for encoder in self.encoders)]
