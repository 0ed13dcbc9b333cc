"""Labelled and new photos in one space: their inner products, and ridge regression on those."""

from collections.abc import Sequence

import numpy as np

from shotgap.data.dataset import Array, Dataset, rows_by
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureKey, FeatureSet, stacked, whole_frame_keys

_MOST_LABELLED, _MOST_OF_A_CLASS = 600, 30


class Kernels:
    """Each matrix has a row and a column for the labelled `rows`, and then for every new photo."""

    def __init__(self, data: Dataset, labelled: FeatureSet, new: FeatureSet, seed: int) -> None:
        self.rows = _unrelated_sample(data, np.random.default_rng([seed, 7]))
        self.targets, self.classes = data.targets[self.rows], len(data.classes)
        both = stacked([labelled.select(self.rows), new])
        both = both.only(whole_frame_keys(both.keys))
        by_key = {key: self._centred(both, key) for key in both.keys}
        layers = sorted({layer for key in both.keys if (layer := _layer_of(key))})
        early = [key for key in both.keys if _layer_of(key) in layers[: len(layers) // 2]]

        def mean_of(keys: Sequence[FeatureKey]) -> Array:
            return np.asarray(sum(by_key[key] for key in keys) / len(keys), dtype=np.float64)

        self.last = mean_of([OUTPUT_KEY])  # what a thing is
        self.early = mean_of(early) if early else None  # its light, colour and texture
        self.every = mean_of(both.keys)

    @property
    def balanced(self) -> Array:
        return np.asarray((self.last + self.every) / 2)

    def _centred(self, both: FeatureSet, key: FeatureKey) -> Array:
        rows = both.pooled[key] - both.pooled[key][: len(self.rows)].mean(dim=0)
        return (rows @ rows.T / rows[: len(self.rows)].square().sum(dim=1).mean().clamp(min=1e-8)).numpy()


def leave_one_out(kernel: Array, ridge: float) -> Array:
    """The matrix that turns one-hot labels into each row's scores from all the other rows."""
    inverse = np.linalg.inv(kernel + 1 + ridge * np.eye(len(kernel)))
    return np.asarray(np.eye(len(kernel)) - inverse / inverse.diagonal()[:, None])


def weights_for_new(kernel: Array, labelled: int, ridge: float) -> Array:
    """The matrix that turns the labelled rows' one-hot labels into the new rows' scores."""
    known = kernel[:labelled, :labelled] + 1 + ridge * np.eye(labelled)
    return np.linalg.solve(known, kernel[:labelled, labelled:] + 1).T


def _layer_of(key: FeatureKey) -> int:
    """Zero for an output, and for a further encoder."""
    return int(key.name.partition("@")[2] or 0) if key.encoder == 0 else 0


def _unrelated_sample(data: Dataset, rng: np.random.Generator) -> Array:
    """One photo of a group: beside its copies it would look more familiar than any new one can."""
    things = np.arange(len(data)) if data.group_ids is None else data.group_ids
    each, sample = int(np.clip(_MOST_LABELLED // len(data.classes), 2, _MOST_OF_A_CLASS)), []
    for own in map(rng.permutation, rows_by(data.targets)):
        sample.append(own[np.sort(np.unique(things[own], return_index=True)[1])][:each])
    return np.sort(np.concatenate(sample))
