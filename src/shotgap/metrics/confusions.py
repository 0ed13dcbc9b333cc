"""Which classes are taken for which."""

from dataclasses import dataclass

import numpy as np

from shotgap.data.dataset import Array

_EXAMPLES = 4


@dataclass(frozen=True)
class Confusion:
    label: str
    predicted: str
    images: int
    rate: float  # of the images of `label`
    examples: list[str]  # the paths of the first few


def confusions(labels: Array, predicted: Array, paths: Array, limit: int = 20) -> list[Confusion]:
    """The commonest mistakes, from the names of the true and predicted classes."""
    wrong = labels != predicted
    if not wrong.any():
        return []
    pairs, counts = np.unique(np.stack([labels[wrong], predicted[wrong]], axis=1), axis=0, return_counts=True)
    sizes = dict(zip(*np.unique(labels, return_counts=True), strict=True))
    commonest = np.lexsort((-counts / [sizes[label] for label in pairs[:, 0]], -counts))[:limit]
    return [
        Confusion(
            label,
            other,
            count,
            float(count / sizes[label]),
            paths[(labels == label) & (predicted == other)][:_EXAMPLES].tolist(),
        )
        for (label, other), count in zip(pairs[commonest].tolist(), counts[commonest].tolist(), strict=True)
    ]
