"""What weights of eight bits cost on the labelled photos.

A model is all but always right on the photos that it was fitted on, with or without int8. So for those, the change that
int8 makes to a photo's logits is added to the logits that it had while it was held out.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from shotgap._utils.messages import InputError, first_few, option, progress, require, warn
from shotgap.data.dataset import Array, Dataset
from shotgap.data.multi_label import by_rarest_label
from shotgap.data.resizing import ResizeSettings
from shotgap.inference.description import PROBABILITIES
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.inference.exported import ExportedModel, feed_of
from shotgap.inference.inputs import batch_rows
from shotgap.metrics.accuracy import paired_gain, row_weights
from shotgap.metrics.intervals import Estimate
from shotgap.model.classifier import Classifier

_MOST_PHOTOS = 512
_MOST_LOSS = 0.02 + 1e-9  # of accuracy; one photo in fifty is within it
_MOST_FLAGS_CHANGED = 0.1


@dataclass(frozen=True)
class QuantizationCost:
    """int8 against the same file in float32."""

    measured_on: str  # "photos", or "thumbnails" where those are gone
    images: int
    accuracy_change: Estimate | None  # None where no image can be scored as a new one
    labels_changed: float
    flags_changed: float  # the share of images on which `unfamiliar` differs
    speed_up: float  # of the network alone, on the machine that exported it
    expected_loss: float = 0.0  # the fall in the right class's probability, which a few photos measure more steadily
    weights_only: bool = False  # so that the arithmetic stays in float32

    @property
    def loss(self) -> float:
        measured = self.labels_changed if self.accuracy_change is None else -self.accuracy_change.mean
        return max(measured, self.expected_loss)

    @property
    def is_acceptable(self) -> bool:
        return self.loss <= _MOST_LOSS and self.flags_changed <= _MOST_FLAGS_CHANGED


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """The labelled photos that int8 is measured on."""

    data: Dataset
    kind: str
    is_learned: Array
    held_out_logits: Array  # (rows, classes); NaN unless the fit held the row out

    @classmethod
    def of(cls, model: Classifier, data: Dataset | None, exemplar_photos: ExemplarPhotos) -> Self:
        """On `data`, or else on the model's own photos."""
        if (resize_settings := model.resize_settings) is None:
            raise InputError(
                f"The model was fitted on features, so it has no network to make smaller. Leave out {option('int8')}."
            )
        data, kind = _own_photos(model, exemplar_photos) if data is None else (data, "photos")
        require(data.images is not None, f"int8 is measured on photos, and {option('data')} holds features.")
        data = model.in_own_classes(data)
        if model.is_detector and len(data.classes) == 1:
            warn(
                f"int8 is measured on good parts alone. To see what it costs in defects, give some as {option('data')}."
            )
        is_known = model.knows(data.labels)
        require(is_known.any(), f"The model knows none of these classes. It has {first_few(model.classes, 4)}.")
        rows = np.flatnonzero(is_known)
        data = data.select(np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_PHOTOS]))
        is_learned = np.any([history.learned_from(data) for history in model.histories], axis=0)
        evaluation_set = cls(data, kind, is_learned, model.held_out_logits_of(data))
        require(
            any(evaluation_set.feeds([resize_settings])),
            f"None of the photos can be read. Give others as {option('data')}.",
        )
        return evaluation_set

    def feeds(self, resize_by_input: Sequence[ResizeSettings]) -> Iterator[dict[str, Array]]:
        """One photo at a time, from all the classes."""
        for row in np.random.default_rng(0).permutation(len(self.data)):
            feed, failures = feed_of(self.data.select(np.array([row])), resize_by_input)
            if not failures:
                yield feed

    def compare(self, exact: ExportedModel, small: ExportedModel) -> tuple[QuantizationCost, float]:
        """The cost, and the largest gap between their probabilities."""
        rows, (before, after), (slow, quick) = self._run(exact, small)
        data, is_learned = self.data.select(rows), self.is_learned[rows]
        as_new = np.where(is_learned[:, None], self.held_out_logits[rows], before["logits"])
        is_scored = np.asarray(~np.isnan(as_new).any(axis=1))
        as_new = np.where(is_scored[:, None], as_new, before["logits"])
        both = np.stack([as_new, as_new + after["logits"] - before["logits"]])
        logits = torch.from_numpy(both)
        probabilities = (logits.sigmoid() if exact.is_multi_label else logits.softmax(dim=2)).numpy()
        was, now = (exact.chance_of(data.labels, own) for own in probabilities)
        guesses = [exact.decide(own)[0] for own in probabilities]
        was_right, is_right = (own == data.labels for own in guesses)
        change, data = (is_right.astype(float) - was_right)[is_scored], by_rarest_label(data)
        cost = QuantizationCost(
            measured_on=self.kind,
            images=len(data),
            accuracy_change=paired_gain(change, data.select(is_scored)) if is_scored.any() else None,
            labels_changed=float(np.mean(guesses[0] != guesses[1])),
            flags_changed=float(np.mean(before["unfamiliar"] != after["unfamiliar"])),
            speed_up=slow / quick,
            expected_loss=float(row_weights(data) @ (was - now)),
        )
        return cost, float(np.abs(after[PROBABILITIES] - before[PROBABILITIES]).max())

    def _run(self, *files: ExportedModel) -> tuple[Array, list[dict[str, Array]], list[float]]:
        """The rows that can be read; and each file's outputs and seconds."""
        readable, seconds = [], [0.0] * len(files)
        outputs: list[list[dict[str, Array]]] = [[] for _ in files]
        with progress("Measuring", len(self.data)) as advance:
            for rows in batch_rows(self.data, files[0].description.resize_by_input):
                feed, failures = feed_of(self.data.select(rows), files[0].description.resize_by_input)
                readable += np.delete(rows, list(failures)).tolist()
                for place, file in enumerate(files if len(failures) < len(rows) else ()):
                    started = time.perf_counter()
                    outputs[place].append(file.run(feed))
                    seconds[place] += time.perf_counter() - started
                advance(len(rows))
        joined = [{name: np.concatenate([part[name] for part in own]) for name in own[0]} for own in outputs]
        return np.array(readable), joined, seconds


def _own_photos(model: Classifier, exemplar_photos: ExemplarPhotos) -> tuple[Dataset, str]:
    photos, way_out = exemplar_photos.photos(), f"Give labelled photos as {option('data')}."
    require(
        set(photos.classes) == {one.label for one in model.exemplars},
        f"{option('int8', True)} measures what it costs, and the model's photos are not where it was fitted. {way_out}",
    )
    if (photos.paths != "").all():
        return photos, "photos"
    warn(f"The labelled photos are not found as files, so int8 is measured on thumbnails of them. {way_out}")
    return photos, "thumbnails"
