"""Guesses from the class names, for the batches that come before there are labels enough to learn from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from shotgap.labelling.batches import Guesses, Pick
from shotgap.labelling.snapshot import Snapshot
from shotgap.model.input_features import cached_features
from shotgap.model.model import Model

_LABELS_A_CLASS = 2  # after so many, a class that still has no photo is rare or absent


@dataclass(frozen=True, eq=False)
class NamedGuesses:
    """Its encoder is larger than the pool's, so it sees only the photos of a batch."""

    model: Model
    device: torch.device

    def instead_of(self, picks: list[Pick], state: Snapshot, sizes: Mapping[str, int]) -> list[Pick]:
        """`sizes` has the classes of now. One that was added or renamed since has no name here."""
        names = [name for name in self.model.classes if name in sizes]
        is_early = len(state.learned) < _LABELS_A_CLASS * len(sizes) or sum(map(bool, sizes.values())) < 2
        if not picks or len(names) < 2 or not is_early or all(sizes.values()):
            return picks
        photos = np.array([pick.photo for pick in picks])
        features = cached_features(state.data.select(photos), self.model.encoders, self.device)[1]
        logits = self.model.logits(features).cpu()[:, torch.from_numpy(np.isin(self.model.classes, names))]
        at_random = [pick.photo for pick in picks if pick.is_random]
        return Guesses(names, logits).picks(photos, np.arange(len(photos)), at_random)
