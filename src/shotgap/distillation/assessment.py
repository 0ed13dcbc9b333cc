"""A student beside its teacher, on the photos that it did not train on."""

import time
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import silenced
from shotgap._utils.options.checked import Options
from shotgap.data.dataset import Array, Dataset
from shotgap.distillation.photos import Photos
from shotgap.metrics.accuracy import balanced_accuracy, sampled_accuracy
from shotgap.metrics.intervals import Estimate
from shotgap.model.classifier import Classifier

_TIMED = 32  # photos


@dataclass(frozen=True)
class Standing:
    """Of the student or of the teacher."""

    encoder: str
    accuracy: Estimate | None  # on the held-out photos that have labels
    megabytes: float  # of its networks' weights
    photos_a_second: float  # as a MODEL, on this machine


@dataclass(frozen=True)
class Comparison:
    student: Standing
    teacher: Standing
    agreement: Estimate | None  # on the held-out photos that the teacher did not learn from either
    expected_loss: float | None  # of accuracy, if the teacher's confidence on those is right

    @classmethod
    def of(cls, student: Classifier, teacher: Classifier, photos: Photos, logits: Tensor, options: Options) -> Self:
        """`logits` are the student's, for the held-out photos."""
        data, is_labelled = photos.data.select(photos.is_held_out), photos.is_labelled[photos.is_held_out]
        with silenced():
            is_new = ~np.any([history.learned_from(data) for history in teacher.histories], axis=0)
        as_new = np.where(is_new[:, None], photos.teacher_logits[photos.is_held_out], teacher.held_out_logits_of(data))
        own, taught = (teacher.probabilities(one).numpy() for one in (logits, torch.from_numpy(as_new)))
        said, told = (teacher.decide(one)[0] for one in (own, taught))

        is_scored = is_labelled & ~np.isnan(taught).any(axis=1)
        student_right, teacher_right = said == data.labels, told == data.labels
        # The teacher passes on what it learned from a photo, so the student alone would do too well on it.
        student_right &= is_new | teacher_right

        def standing(model: Classifier, is_right: Array) -> Standing:
            accuracy = _accuracy(is_right[is_scored], data.select(is_scored))
            weights = {one.data_ptr(): one.nbytes for encoder in model.encoders for one in encoder.parameters()}
            return Standing(model.encoder_name, accuracy, sum(weights.values()) / 1e6, _rate(model, data, options))

        agreement = loss = None
        if is_new.any():
            agreement = _share((said == told)[is_new], data.select(is_new))
            loss = float(np.mean((teacher.chance_of(told, taught) - teacher.chance_of(said, taught))[is_new]))
        return cls(standing(student, student_right), standing(teacher, teacher_right), agreement, loss)


def _accuracy(is_right: Array, data: Dataset) -> Estimate | None:
    if not len(data):
        return None
    return _share(is_right, data) if data.is_multi_label else balanced_accuracy(is_right, data)


def _share(is_so: Array, data: Dataset) -> Estimate:
    draws = len(data) if data.group_ids is None else len(np.unique(data.group_ids))
    return sampled_accuracy(is_so, draws, fitted_share=1)


def _rate(model: Classifier, data: Dataset, options: Options) -> float:
    few = data.select(np.arange(min(len(data), _TIMED)))
    model.outputs_for(few.select(np.arange(1)), options.device, with_heat=False)  # the first call sets things up
    started = time.perf_counter()
    model.outputs_for(few, options.device, with_heat=False)
    return len(few) / (time.perf_counter() - started)
