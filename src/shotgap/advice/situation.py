"""All that the causes are measured on."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from torch import Tensor

from shotgap.advice.differences import differences
from shotgap.advice.experience import Experience, shipped_experience
from shotgap.advice.learning_curve import LearningCurve
from shotgap.advice.new_photos import NewPhotos
from shotgap.advice.pilot import Pilot, pilot_of
from shotgap.data.dataset import Array, rows_by
from shotgap.data.photo_facts import KnownFacts, PhotoFacts, photo_facts
from shotgap.inference.pictures import Picture
from shotgap.learners.calibration import temperature_scaled
from shotgap.metrics.accuracy import effective_sample_size, row_weights
from shotgap.metrics.intervals import Estimate
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.detail_trial import DetailTrial
from shotgap.pipeline.encoder_trial import EncoderTrial

_MOST_FOR_FACTS, _MOST_OF_A_CLASS, _LEAST_OF_A_CLASS = 600, 40, 5


@dataclass(frozen=True, eq=False)
class Situation:
    """Some image of the cross-validation must have been scored."""

    cv: CrossValidation
    new: NewPhotos | None = None
    trial: EncoderTrial | None = None
    experience: Experience = field(default_factory=shipped_experience)
    detail: DetailTrial | None = None
    known_facts: KnownFacts | None = None

    @property
    def accuracy(self) -> Estimate:
        assert self.cv.accuracy is not None
        return self.cv.accuracy

    @cached_property
    def pilot(self) -> Pilot:
        return pilot_of(self.cv)

    @property
    def curve(self) -> LearningCurve:
        """As if few labels were the only cause."""
        return LearningCurve(self.pilot, self.experience)

    @cached_property
    def logits(self) -> Tensor:
        """For each scored image while it was held out, calibrated."""
        return temperature_scaled(self.cv.held_out_logits, self.cv.targets)

    @cached_property
    def logits_of_both(self) -> Tensor:
        """With the trial's as a second opinion, where that saw every image."""
        trial = self.trial
        if trial is None or trial.other_logits.shape != self.logits.shape:
            return self.logits
        return (self.logits + temperature_scaled(trial.other_logits, trial.targets)) / 2

    @cached_property
    def is_mistaken(self) -> Array:
        return np.asarray(self.cv.predicted != self.cv.targets)

    def points_of(self, is_counted: Array) -> float:
        """How much of the stated error the mistakes on those scored images make."""
        return float(row_weights(self.cv.scored_data) @ (is_counted & self.is_mistaken))

    @cached_property
    def facts(self) -> PhotoFacts | None:
        """Of the labelled photos, or of a sample. None for features."""
        data, rng = self.cv.data, np.random.default_rng([self.cv.seed, 6])
        if data.images is None:
            return None
        each = int(np.clip(_MOST_FOR_FACTS // len(data.classes), _LEAST_OF_A_CLASS, _MOST_OF_A_CLASS))
        rows = np.sort(np.concatenate([rng.permutation(own)[:each] for own in rows_by(data.targets)]))
        return photo_facts(data, rows, self.cv.space.region, self.known_facts)

    @cached_property
    def differences(self) -> list[str]:
        """What the new photos are, beside the labelled ones."""
        return differences(self.facts, self.new.facts) if self.new and self.facts and self.new.facts else []

    def pictures(self, rows: Iterable[int], captions: Sequence[str] | None = None) -> list[Picture]:
        """Of labelled photos, each with its class unless there are captions."""
        data = self.cv.data
        return [
            Picture.of(data, row, str(data.labels[row]) if captions is None else captions[place])
            for place, row in enumerate(map(int, rows))
        ]

    def pictures_of_each_class(self, most: int) -> list[Picture]:
        by_class = rows_by(self.cv.data.targets)[:most]
        return self.pictures(np.concatenate([rows[: most // len(by_class)] for rows in by_class]))

    def pictures_of_mistakes(self, places: Array) -> list[Picture]:
        """`places` count among the scored images."""
        cv = self.cv
        captions = [f"{cv.scored_data.labels[one]}, taken for {cv.data.classes[cv.predicted[one]]}" for one in places]
        return self.pictures(np.flatnonzero(cv.scored)[places], captions)

    def gain(self, kind: str, sign: float, error: float | None = None) -> Estimate:
        """What acting on a cause gains on new photos, from the points that were measured and the `error` there."""
        known = self.experience.gains[kind]
        error = 1 - self.accuracy.mean if error is None else error
        gain = known.factor * sign
        scale = gain_scale(gain, error, effective_sample_size(self.cv.scored_data))
        return Estimate(gain, gain - known.under * scale, min(1.0, gain + known.over * scale), "data sets")

    def at_stake_on_new(self, kind: str) -> tuple[float | None, Estimate]:
        """The points lost on the new photos, where the estimate can tell them from none; and what labelling gains."""
        assert self.new is not None
        there, here = self.new.accuracy(self.experience), self.accuracy.mean
        return here - there.mean if there.high < here else None, self.gain(kind, 1 - there.mean, 1 - there.mean)


def gain_scale(gain: float, error: float, images: float) -> float:
    """A gain is in doubt by about half its own size, and by the luck of the images."""
    return math.sqrt((gain / 2) ** 2 + (error + 1 / images) / images)
