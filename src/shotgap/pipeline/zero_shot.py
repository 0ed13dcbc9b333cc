"""A zero-shot head: how much an image looks like what each class is called."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from shotgap._utils.messages import InputError, note
from shotgap.data.dataset import Dataset
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import FeatureKey, FeatureSet
from shotgap.encoders.pooling import OUTPUT
from shotgap.encoders.text import in_words, reads_text, text_vectors
from shotgap.learners.base import Linear, Support
from shotgap.learners.calibration import inverse_temperature, smoothed_cross_entropy
from shotgap.metrics.accuracy import effective_sample_size, row_weights
from shotgap.pipeline.search_space import SearchSpace

# Nats by which the names must label the images better than guessing does. Meaningless ones seldom get so far by luck.
LEAST_EVIDENCE = 2.0
ZERO_SHOT = "zero-shot"  # in place of a learner's name


class NoTextTowerError(InputError):
    """The half of the encoder that reads text cannot be had."""


@dataclass(frozen=True, eq=False)
class ZeroShot:
    """A learner that learns only where the middle of the images is, since some captions suit every image better."""

    key: FeatureKey  # the image features that the text vectors belong with
    text_vectors: Tensor  # (classes, width)

    def __call__(self, support: Support) -> Linear:
        weights, vectors = support.weights / support.weights.sum(dim=1, keepdim=True), self.text_vectors
        centre = (weights[:, None] @ support.features)[:, 0]
        return Linear(vectors.to(centre)[None], -centre @ vectors.to(centre).T)

    def calibrate(self, data: Dataset, features: FeatureSet) -> tuple[float, float]:
        """Its inverse temperature, and its gain over guessing. It learns no label, so every image can judge it."""
        rows = features.pooled[self.key][None].cpu()
        logits = self(Support.balanced(rows, torch.from_numpy(data.targets)[None], len(data.classes))).logits(rows)[0]
        factor = inverse_temperature(logits, data.targets)
        gains = smoothed_cross_entropy(0 * logits, data.targets) - smoothed_cross_entropy(factor * logits, data.targets)
        return factor, float(gains.numpy() @ row_weights(data)) * effective_sample_size(data)


def class_vectors(encoder: Encoder, classes: Sequence[str], space: SearchSpace) -> Tensor:
    return text_vectors(encoder, [space.descriptions.get(name, [in_words(name)]) for name in classes])


def useful_zero_shot(data: Dataset, features: FeatureSet, space: SearchSpace) -> ZeroShot | None:
    """None unless it is wanted, an encoder reads text, and the names say something of these images."""
    wanted = space.encoders if space.uses_names and space.can_read_names else ()
    try:
        if (reader := next((place for place, one in enumerate(wanted) if reads_text(one)), None)) is None:
            return None
        zero_shot = ZeroShot(FeatureKey(reader, OUTPUT), class_vectors(space.encoders[reader], data.classes, space))
    except InputError as error:
        raise NoTextTowerError(str(error)) from error
    # A model that began from its names keeps them while its few photos could not show that much.
    least = min(LEAST_EVIDENCE, 0.1 * len(data)) if space.named_classes else LEAST_EVIDENCE
    if zero_shot.calibrate(data, features)[1] < least:
        note("The class names label these images no better than guessing, so they are not used.")
        return None
    return zero_shot
