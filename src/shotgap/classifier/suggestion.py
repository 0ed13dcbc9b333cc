"""Which images to label next."""

import warnings

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from torch import Tensor

from shotgap.classifier.model import Model, nearest_distance
from shotgap.data.collection import Array

_MOST_ROWS = 20_000  # that are clustered; a random sample of a larger pool has the same clusters
_MOST_WIDTH = 64
_MOST_LABELLED = 5_000


def most_informative(pool: Tensor, count: int, labelled: Tensor, model: Model | None, seed: int) -> Array:
    """The row nearest each k-means centre, largest cluster first. Features have unit length.

    A row pulls on the centres by how far it is from everything labelled, and by how much the model doubts it.
    """
    rng = np.random.default_rng(seed)
    rows = np.sort(rng.permutation(len(pool))[: max(_MOST_ROWS, 2 * count)])
    features, weights = pool[rows], torch.ones(len(rows))
    if len(labelled):
        weights *= nearest_distance(features, labelled[rng.permutation(len(labelled))[:_MOST_LABELLED]]) + 1e-6
    if model is not None:
        first, second = model.probabilities(features).topk(2).values.T
        weights *= 1 - (first - second) + 1e-2

    points = features.numpy()
    with warnings.catch_warnings(action="ignore"):  # of copies in the pool, which only leave some clusters empty
        if min(points.shape) > _MOST_WIDTH:
            points = PCA(_MOST_WIDTH, random_state=seed).fit_transform(points)
        restarts = 10 if count * len(rows) <= 1_000_000 else 1
        clusters = KMeans(count, n_init=restarts, max_iter=50, random_state=seed).fit(
            points, sample_weight=weights.numpy()
        )
    to_centre = np.linalg.norm(points - clusters.cluster_centers_[clusters.labels_], axis=1)
    mass = np.bincount(clusters.labels_, weights.numpy(), count)
    by_cluster = np.lexsort((to_centre, clusters.labels_, -mass[clusters.labels_]))
    is_nearest = np.diff(clusters.labels_[by_cluster], prepend=-1) != 0
    return np.asarray(rows[np.concatenate([by_cluster[is_nearest], by_cluster[~is_nearest]])[:count]])
