"""Feature groups: several features as one space for a learner, and the way back to a head on the features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress

import torch
from torch import Tensor

from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureKey, FeatureSet, whole_frame_keys
from shotgap.encoders.pooling import OUTPUT, POOLINGS, SCORE
from shotgap.learners.base import Linear

OUTPUT_SHARE = 0.2  # of the group of all the features, where the output would otherwise be one among dozens
_MOST_COORDINATES = 2048
_PATCHES = "patches"
_JITTER = 1e-3  # far under any learner's own regularisation, and over float32's noise


@dataclass(frozen=True)
class FeatureGroup:
    name: str
    keys: tuple[FeatureKey, ...]
    shares: tuple[float, ...]  # of the variance, for each key; they sum to 1

    @property
    def encoders(self) -> set[int]:
        return {key.encoder for key in self.keys}

    @property
    def reads_patches(self) -> bool:
        return self.name == _PATCHES

    @property
    def is_last_layers(self) -> bool:
        """Whether it has nothing but encoders' outputs."""
        return all(key.name == OUTPUT for key in self.keys)


def shares_of_all(features: int) -> list[float]:
    """In the group of all of one encoder's features, of which the first is its output."""
    return [(1 - OUTPUT_SHARE) / features + (OUTPUT_SHARE if place == 0 else 0) for place in range(features)]


def feature_groups(keys: Sequence[FeatureKey], encoder_names: Sequence[str] = ()) -> list[FeatureGroup]:
    """The distinct groups that these features allow. The first encoder's output alone comes first."""

    def evenly(chosen: Iterable[FeatureKey]) -> Tensor:
        """Each encoder that has a chosen feature gets the same share, and spreads it evenly."""
        owners = torch.tensor([key.encoder for key in keys])
        counted = torch.tensor(list(map(set(chosen).__contains__, keys)), dtype=torch.float64)
        spread = counted / torch.bincount(owners, counted).clamp(min=1)[owners]
        return spread / spread.sum().clamp(min=1e-12)

    def favouring_outputs(chosen: Sequence[FeatureKey]) -> Tensor:
        return evenly(chosen).lerp(evenly(key for key in chosen if key.name == OUTPUT), OUTPUT_SHARE)

    whole = whole_frame_keys(keys)
    by_name = {
        "last layer": evenly([OUTPUT_KEY]),
        "all layers": favouring_outputs(whole),
        "every encoder's last layer": evenly(key for key in whole if key.name == OUTPUT),
        # A normal photo that the Gaussian learned from scores lower than a new one, which would mislead a head.
        _PATCHES: favouring_outputs([key for key in keys if key not in whole and key.name != SCORE]),
    }
    for group in dict.fromkeys(pooling.group for pooling in POOLINGS.values()):
        poolings = [name for name, pooling in POOLINGS.items() if pooling.group == group]
        by_name[group] = evenly(key for key in keys if key.pooling in poolings)
    for encoder, name in enumerate(encoder_names):
        by_name[f"{name} alone"] = favouring_outputs([key for key in whole if key.encoder == encoder])

    distinct: dict[tuple[float, ...], FeatureGroup] = {}
    for name, tensor in by_name.items():
        if any(shares := tuple(tensor.tolist())):
            distinct.setdefault(shares, FeatureGroup(name, tuple(compress(keys, shares)), tuple(filter(None, shares))))
    return list(distinct.values())


def group_of_all(keys: Sequence[FeatureKey]) -> FeatureGroup:
    """All the layers; or the patches, where there is nothing else."""
    return max(feature_groups(keys), key=lambda group: len(group.keys))


class FeatureSpace:
    """A group's `rows`, as a learner sees them: the images, and then their augmented copies. No label goes into it.

    A group of one feature is that feature as it is. In any other, each feature is centred and scaled to its share, so
    that it counts by how the images differ in it. Such rows are thousands wide, and a linear learner needs only their
    span: they are given in coordinates of that, which is exact up to `_MOST_COORDINATES` rows.
    """

    def __init__(self, features: FeatureSet, group: FeatureGroup, labelled: int | None = None) -> None:
        """The first `labelled` images set the centres and scales. By default all do."""
        self._features, images = features, labelled or len(features)
        self._basis: tuple[Tensor, Tensor] | None = None
        self._scalings: dict[FeatureKey, tuple[Tensor, float]] = {}  # each feature's centre and factor
        if len(group.keys) == 1:
            self.rows = features.with_copies(group.keys[0])
            self._scalings[group.keys[0]] = torch.zeros_like(self.rows[0]), 1.0
            return
        parts = []
        for key, share in zip(group.keys, group.shares, strict=True):
            centre = features.pooled[key][:images].mean(dim=0)
            centred = features.with_copies(key) - centre
            factor = (share / max(float(centred[:images].square().sum()) / images, 1e-8)) ** 0.5
            self._scalings[key] = centre, factor
            parts.append(centred.mul_(factor))
        self.rows = torch.cat(parts, dim=1)
        count, width = self.rows.shape
        if width > min(count, _MOST_COORDINATES):
            spaced = torch.linspace(0, count - 1, min(count, _MOST_COORDINATES)).long()
            anchors = self.rows if count == len(spaced) else self.rows[spaced]
            products = self.rows @ anchors.T
            lower = torch.linalg.cholesky(products[spaced] + _JITTER * torch.eye(len(anchors)).to(anchors))
            self._basis = lower, anchors  # lower^-1 anchors is orthonormal, and too large to be worth forming
            self.rows = torch.linalg.solve_triangular(lower.T, products, upper=True, left=False).contiguous()

    def on_all_features(self, classifier: Linear) -> Linear:
        """The same classifier, on all the set's features side by side."""
        weight, bias = classifier.weight, classifier.bias
        if self._basis is not None:
            lower, anchors = self._basis
            weight = torch.linalg.solve_triangular(lower, weight, upper=False, left=False) @ anchors
        parts = {key: weight.new_zeros(*bias.shape, rows.shape[1]) for key, rows in self._features.pooled.items()}
        by_key = weight.split([parts[key].shape[2] for key in self._scalings], dim=2)
        for (key, (centre, factor)), own in zip(self._scalings.items(), by_key, strict=True):
            parts[key] = factor * own
            bias = bias - parts[key] @ centre
        return Linear(torch.cat(list(parts.values()), dim=2), bias)
