"""What any kind of model says of a batch of images, before a threshold is chosen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shotgap._utils.messages import command, count, option, require, warn
from shotgap.data.dataset import Array, Dataset
from shotgap.inference.heat_maps import HeatMap
from shotgap.inference.normal_class import NormalClass

DEFAULT_FALSE_POSITIVE_RATE = 0.025
NEIGHBOURS = 3  # labelled images to name for each answer


@dataclass(frozen=True, eq=False)
class OodThreshold:
    """Past which distance an image is out of distribution."""

    default_distance: float
    held_out: Array | None = None  # the distances of labelled images while they were held out, in rising order

    @classmethod
    def from_held_out(cls, distances: Array) -> "OodThreshold":
        held_out = np.sort(distances)
        return cls(_passed_by(DEFAULT_FALSE_POSITIVE_RATE, held_out), held_out)

    def distance_for(self, false_alarms: float | None) -> float:
        if false_alarms is None:
            return self.default_distance
        require(
            self.held_out is not None,
            f"This model has one fixed threshold, so it cannot take {option('false_alarms')}: it is from an earlier "
            f"release, or had too few images to hold out. Run {command('fit')} again, with ten images or more.",
        )
        assert self.held_out is not None
        if false_alarms * (len(self.held_out) + 1) < 1:
            warn(
                f"With {count(len(self.held_out), 'held-out image')}, the lowest false-positive rate is about "
                f"{1 / (len(self.held_out) + 1):.2g}. That is used in place of {option('false_alarms', false_alarms)}."
            )
        return _passed_by(false_alarms, self.held_out)


def _passed_by(share: float, held_out: Array) -> float:
    """The conformal quantile: a new image is as likely to take any rank among the held-out ones."""
    rank = math.ceil((len(held_out) + 1) * (1 - share))
    return float(held_out[min(rank, len(held_out)) - 1])


def check_false_alarms(rate: float | None) -> None:
    require(
        rate is None or 0 < rate < 1,
        f"{option('false_alarms', rate)} is out of range. Give a fraction between 0 and 1, such as 0.05.",
    )


@dataclass(frozen=True, eq=False)
class AnswerBatch:
    """Each array has one row for each row of `data` that could be read."""

    data: Dataset
    failures: dict[int, str]  # row of `data` to cause
    probabilities: Array  # (rows, classes)
    # The first release's ONNX files give none of these three.
    distances: Array | None = None
    nearest: Array | None = None  # (rows, neighbours): places in the model's `exemplars`
    threshold: OodThreshold | None = None
    normal: NormalClass | None = None
    is_called_normal: Array | None = None
    anomaly_scores: Array | None = None  # where there is a normal class, and the rows have what it is scored by
    heat_maps: Sequence[HeatMap] | None = None  # where they were asked for, and the network gives them

    def unfamiliar(self, false_alarms: float | None) -> Array | None:
        if self.distances is None or self.threshold is None:
            return None
        require(
            false_alarms is None or not (self.normal and self.normal.is_alone),
            f"A detector's threshold is part of it. Give {option('false_alarms')} to {command('fit')}.",
        )
        is_far = np.asarray(self.distances > self.threshold.distance_for(false_alarms))
        limit = None if self.normal is None or self.normal.is_alone else self.normal.threshold_for(false_alarms)
        if limit is None or self.anomaly_scores is None or self.is_called_normal is None:
            return is_far
        # A defect of a new kind looks normal but for a few patches.
        return np.asarray(is_far | (self.is_called_normal & (self.anomaly_scores > limit)))
