"""Embedding under torchrun. The features travel between the processes, so no machine opens another's cache."""

from collections.abc import Callable

import numpy as np

from shotgap._utils.hardware import Workers
from shotgap.data.dataset import Array, Dataset
from shotgap.encoders.cache import FeatureCache

_IMAGES_PER_ROUND = 4096  # for each process; an interruption loses one round at most


def fill_together(cache: FeatureCache, data: Dataset, workers: Workers, embed: Callable[[Dataset], object]) -> None:
    """Afterwards each process's cache has every readable image. Only rank 0's need have a file.

    `embed` puts the features of some rows into this process's cache.
    """
    distinct: Array = np.sort(np.unique(data.digests, return_index=True)[1])
    per_round = _IMAGES_PER_ROUND * workers.size
    for start in range(0, len(distinct), per_round):
        rows = distinct[start : start + per_round]
        is_cached = workers.gather(cache.has(data.digests[rows]))[0]
        share = rows[~is_cached][workers.rank :: workers.size]
        embed(data.select(share))
        offered = np.concatenate([share, rows[is_cached]]) if workers.writes else share
        lasting = data.images is not None and not data.images.has_changed()
        for rank, message in enumerate(workers.gather((cache.vectors(data.digests[offered]), lasting))):
            if rank != workers.rank:
                cache.add(*message)
