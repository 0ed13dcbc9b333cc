"""Several labels to an image. They stay one text, such as `miner;rust`, so that a row is handled as any other."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

NO_CLASS = "(none of these)"  # the label of an image that was looked at, and belongs to no class
NOT_YET = "(unlabelled)"  # in a multi-label table, where an empty cell says that the image has none of the labels
JOINER = ";"
PROBABILITY_OF = "probability_"  # starts the name of a label's column in a table of predictions


def says_not_yet(label: str) -> bool:
    return label.lower() in (NOT_YET, "(unlabeled)")


def joined(labels: Iterable[str]) -> str:
    return JOINER.join(sorted({one for label in labels for one in labels_in(label)})) or NO_CLASS


def labels_in(label_set: str) -> list[str]:
    return [label for label in map(str.strip, label_set.split(JOINER)) if label not in ("", NO_CLASS)]


def indicators(label_sets: Iterable[str], names: Sequence[str]) -> NDArray[np.bool_]:
    """(images, names): whether each image has each label."""
    rows = [[name in own for name in names] for own in map(labels_in, label_sets)]
    return np.array(rows, dtype=bool).reshape(len(rows), len(names))
