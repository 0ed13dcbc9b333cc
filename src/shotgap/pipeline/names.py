"""Class names as a prior: how much an image looks like what each class is called."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from shotgap._utils.messages import note
from shotgap.data.dataset import Dataset
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.pooling import OUTPUT
from shotgap.encoders.text import in_words, reads_text, text_vectors
from shotgap.learners.base import Linear, Support
from shotgap.learners.calibration import inverse_temperature, smoothed_cross_entropy
from shotgap.metrics.accuracy import effective_draws, row_weights
from shotgap.pipeline.mixes import Block

# Nats by which the names must label the images better than guessing does. Meaningless ones seldom get so far by luck.
LEAST_EVIDENCE = 2.0


@dataclass(frozen=True)
class Names:
    """A learner that learns only where the middle of the images is. Some captions suit every image better."""

    block: int  # the place of the read-out that the vectors belong with
    vectors: Tensor  # (classes, width)

    def __call__(self, support: Support) -> Linear:
        weights = support.weights / support.weights.sum(dim=1, keepdim=True)
        centre = (weights[:, None] @ support.features)[:, 0]
        return Linear(self.vectors[None], -centre @ self.vectors.T)

    def evidence(self, blocks: Sequence[Block], data: Dataset) -> tuple[float, float]:
        """The scale that calibrates its logits, and its gain over guessing. It learns no label, so all can judge it."""
        features = blocks[self.block].rows[None, : len(data)]
        labels = torch.from_numpy(data.targets).to(features.device)[None]
        logits = self(Support.balanced(features, labels, len(data.classes))).logits(features)[0].cpu()
        scale = inverse_temperature(logits, data.targets)
        gains = smoothed_cross_entropy(0 * logits, data.targets) - smoothed_cross_entropy(scale * logits, data.targets)
        return scale, float(gains.numpy() @ row_weights(data)) * effective_draws(data)


def telling_names(
    data: Dataset, encoders: Sequence[Encoder], blocks: Sequence[Block], descriptions: Mapping[str, Sequence[str]]
) -> Names | None:
    """None if no encoder reads text, or if the names say nothing of these images."""
    reader = next((place for place, encoder in enumerate(encoders) if reads_text(encoder)), None)
    if reader is None:
        return None
    place = [(block.encoder, block.read_out) for block in blocks].index((reader, OUTPUT))
    texts = [descriptions.get(label, [in_words(label)]) for label in data.classes]
    names = Names(place, text_vectors(encoders[reader], texts).to(blocks[place].rows))
    if names.evidence(blocks, data)[1] < LEAST_EVIDENCE:
        note("The class names label these images no better than guessing, so they are not used.")
        return None
    return names
