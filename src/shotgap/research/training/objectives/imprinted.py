"""Phase 1 for a pretrained body: the head starts at the class means, so no random head drags the features about."""

import numpy as np
import torch

from shotgap.data.dataset import rows_by
from shotgap.learners.base import unit_length
from shotgap.research.training.objectives.supervised import Supervised

_IMAGES_PER_MEAN = 16


class Imprinted(Supervised):
    @torch.no_grad()
    def start(self) -> None:
        examples = self.examples
        chosen = np.concatenate([places[:_IMAGES_PER_MEAN] for places in rows_by(examples.targets)])
        features = unit_length(examples.features_under(self.body, chosen))
        means = torch.stack([own.mean(dim=0) for own in features.split(np.bincount(examples.targets[chosen]).tolist())])
        self.head.copy_(unit_length(means))


OBJECTIVE = Imprinted
