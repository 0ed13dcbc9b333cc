"""A model's parts, and how they answer for an image: encoders -> `FeatureSet` -> head and detector."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from shotgap._utils.hardware import choose_device
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.storage.documents import Stored
from shotgap.data.dataset import Array, Dataset
from shotgap.data.leakage import History
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import FeatureKey, FeatureSet, keys_of, score_key
from shotgap.encoders.fingerprints import fingerprint
from shotgap.encoders.patch_backbone import names_of, patch_backbone_of
from shotgap.encoders.patch_gaussian import scores_in
from shotgap.inference.answers import NEIGHBOURS, AnswerBatch
from shotgap.inference.description import PROBABILITIES
from shotgap.inference.exemplars import Exemplar
from shotgap.inference.normal_class import NormalClass
from shotgap.inference.predictor import Device, Predictor
from shotgap.learners.base import unit_length
from shotgap.model.evidence import EvidenceMapper
from shotgap.model.forks import on_one_thread_if_forked, one_thread_if_forked
from shotgap.model.head import Head
from shotgap.model.input_features import InputBatch, embedded_batch, input_batches, mapping_encoder
from shotgap.model.ood import Detector
from shotgap.model.reference_set import ReferenceSet


class FitSettings(Stored):
    """What the user asked of `fit`, which an update asks again."""

    effort: str = "normal"
    learner: str = "auto"
    uses_names: bool = False
    descriptions: dict[str, list[str]] = Field(default_factory=dict)
    recall: dict[str, float] = Field(default_factory=dict)
    normal: str | None = None
    named_classes: list[str] = Field(default_factory=list)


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
    normal: NormalClass | None = None
    thresholds: list[float] | None = None

    def answers(
        self, inputs: Any, reading: ReadOptions, device: Device, with_heat: bool = False
    ) -> Iterator[AnswerBatch]:
        batches = input_batches(inputs, self.encoders, self.width, reading, choose_device(device), with_heat)
        return on_one_thread_if_forked(map(self.answer, batches))

    def answer(self, batch: InputBatch, logits: Tensor | None = None) -> AnswerBatch:
        """By its own logits, unless others are given."""
        outputs = {name: own.numpy() for name, own in self.outputs(batch.features, batch.heat, logits).items()}
        return self.batch_from(batch.data, outputs, batch.failures, batch.features.keys)

    @one_thread_if_forked()
    def outputs_for(self, data: Dataset, device: Device, with_heat: bool) -> tuple[dict[str, Array], dict[int, str]]:
        batch = embedded_batch(data, self.encoders, self.width, choose_device(device), with_heat)
        return {name: own.numpy() for name, own in self.outputs(batch.features, batch.heat).items()}, batch.failures

    def batch_from(
        self, data: Dataset, outputs: Mapping[str, Array], failures: dict[int, str], keys: Sequence[FeatureKey] = ()
    ) -> AnswerBatch:
        """`keys` are the features that the outputs rest on, where those are not all of its own."""
        mapped = self.encoders[mapping_encoder(self.encoders)].resize_settings
        return self.batch_of(data, failures, outputs, self.detector.threshold(keys or keys_of(self.encoders)), mapped)

    @one_thread_if_forked()
    def fingerprint(self) -> str:
        head, reference = self.heads[0].linear, self.reference
        described = [self.classes, [(one.fingerprint(), repr(one.resize_settings)) for one in self.encoders]]
        return fingerprint(described, [head.weight, head.bias, reference.features, reference.exemplar_rows])

    def outputs(self, features: FeatureSet, heat: Tensor | None, logits: Tensor | None = None) -> dict[str, Tensor]:
        """As its ONNX graph names them."""
        logits = self.logits(features) if logits is None else logits
        probabilities = self.probabilities(logits)
        outputs = {PROBABILITIES: probabilities, "logits": logits, "distance": self.detector.distances(features)}
        if len(self.reference):
            outputs["nearest"] = self.nearest(features, logits)
        if self.normal is not None:
            if not self.looks_at_patches:
                outputs["anomaly_score"] = 1 - outputs[PROBABILITIES][:, self.classes.index(self.normal.name)]
            elif score := score_key(features.keys):
                outputs["anomaly_score"] = scores_in(features.pooled[score])
        if heat is not None and self.looks_at_patches:
            outputs["heat_map"] = heat
        elif heat is not None and len(self.reference) > 1 and any(key.pooling == "mean" for key in self.reference.keys):
            outputs["heat_map"] = self._mapper(features, heat.shape[1]).maps(heat, logits.argmax(dim=1))
        return outputs

    def _mapper(self, like: FeatureSet, places: int) -> EvidenceMapper:
        """Made on first use, since only a batch's features can tell the widths of the reference set's."""
        if "mapper" not in vars(self):
            assert self.encoder.backbone is not None and self.encoder.backbone.mapped_layer is not None
            labelled = self.reference.features_like(like, self.reference.exemplar_rows.numpy())
            head, layer = self.head_for(labelled), self.encoder.backbone.mapped_layer
            vars(self)["mapper"] = EvidenceMapper.of(head, labelled, layer, places, self.is_multi_label)
        return cast(EvidenceMapper, vars(self)["mapper"])

    def head_for(self, features: FeatureSet) -> Head:
        return next(head for head in self.heads if head.can_answer(features))

    def logits(self, features: FeatureSet) -> Tensor:
        """(images, classes)"""
        return self.head_for(features).logits(features)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.is_multi_label else logits.softmax(dim=1)

    def held_out_logits_of(self, data: Dataset) -> Array:
        """Those that each image had while the fit held it out. NaN unless it is an exemplar that was scored."""
        kept = dict(zip(self.exemplar_digests.tolist(), self.reference.held_out_logits.numpy(), strict=False))
        unknown = np.full(len(self.classes), np.nan, np.float32)
        return np.stack([kept.get(one, unknown) for one in data.digests.tolist()])

    def nearest(self, features: FeatureSet, logits: Tensor) -> Tensor:
        """Places in `exemplars`, the nearest first: (images, neighbours). One is of the predicted class."""
        similarities = self.detector.comparable(features.output) @ self._exemplar_vectors.T
        is_predicted = self._exemplar_classes[logits.argmax(dim=1)]
        of_predicted = similarities.masked_fill(~is_predicted, -2).argmax(dim=1, keepdim=True)
        is_kept = (torch.arange(similarities.shape[1]) == of_predicted) & is_predicted  # `anomaly` has no exemplar
        places = similarities.masked_fill(is_kept, 2).topk(min(NEIGHBOURS, similarities.shape[1])).indices
        return places.gather(1, similarities.gather(1, places).topk(places.shape[1]).indices)

    @cached_property
    def reference_labels(self) -> Array:
        """Those of the reference set's images."""
        return np.array(self.reference.label_sets or self.classes).take(self.reference.targets.numpy())

    @cached_property
    def _exemplar_classes(self) -> Tensor:
        """(classes, exemplars): whether it has that class, or that label."""
        labels = self.reference_labels[self.reference.exemplar_rows.numpy()]
        return torch.from_numpy(self.indicators_of(labels).T.copy())

    @cached_property
    def _exemplar_vectors(self) -> Tensor:
        outputs = self.reference.features[self.reference.exemplar_rows, : self.width]
        return self.detector.comparable(unit_length(outputs.float()))

    @property
    def encoder(self) -> Encoder:
        return self.encoders[0]

    @property
    def classes_without_photos(self) -> list[str]:
        """Those that it knows by their names alone."""
        return sorted(set(self.settings.named_classes) - set(self.reference_labels.tolist()))

    @property
    def looks_at_patches(self) -> bool:
        return patch_backbone_of(self.encoders[-1]) is not None

    @property
    def encoder_name(self) -> str:
        return " + ".join(names_of(self.encoders))

    @property
    def resize_settings(self) -> ResizeSettings | None:
        return self.encoder.resize_settings

    @property
    def width(self) -> int:
        return int(self.heads[-1].linear.weight.shape[2])

    @cached_property
    def exemplars(self) -> Sequence[Exemplar]:
        labels = self.reference_labels[self.reference.exemplar_rows.numpy()].tolist()
        return self.reference.thumbnails or list(map(Exemplar, labels))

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
