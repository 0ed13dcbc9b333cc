"""The class without defects, and the anomaly score past which a photo is too unlike it."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat

from shotgap._utils.messages import option, require
from shotgap._utils.storage.documents import Stored
from shotgap.data.dataset import Dataset
from shotgap.data.photo_files import file_of

ANOMALY = "anomaly"  # what a detector calls all that is not of its one class

# What is expected of the spread of normal photos' log scores, and how many photos that expectation is worth.
_USUAL_SPREAD, _WORTH = 0.1, 3
_NORMAL = re.compile(
    r"\b(?:(?<!\bn )(?<!\b(?:no|un|ab) )(?<!\bno[tn] )(?:good|ok|okay|normal|healthy|intact|pass|passed|undamaged)"
    r"|(?:no|not|non|without) ?(?:defect|damage|fault|anomal)\w*|(?:defect|damage|fault) ?free)\b"
)


class NormalClass(Stored):
    name: str
    is_alone: bool = False  # so that the model is a detector
    false_alarms: Annotated[float, Field(gt=0, lt=1)]  # the share of new normal photos that `threshold` aims to flag
    threshold: PositiveFloat | None = None  # None without patches, or without a normal photo to hold out
    held_out_scores: list[PositiveFloat] = Field(default_factory=list)  # one for each group of normal photos

    def with_scores(self, held_out: Sequence[float]) -> Self:
        threshold = threshold_of(held_out, self.false_alarms) if len(held_out) else None
        return self.model_copy(update={"held_out_scores": sorted(held_out), "threshold": threshold})

    def threshold_for(self, false_alarms: float | None) -> float | None:
        if false_alarms is None or not self.held_out_scores:
            return self.threshold
        return threshold_of(self.held_out_scores, false_alarms)


def says_normal(name: str) -> bool:
    """Such as `good`, `OK_front` or `no-defect`, and not `not ok`."""
    return _NORMAL.search(" ".join(re.findall(r"[^\W\d_]+", name.casefold()))) is not None


def name_of_good_parts(asked: str | None, data: Dataset, known: str | None = None) -> str:
    """For images with no labels at all: the name that was asked for, or their folder's if that is plain."""
    files = (file_of(data, row) for row in range(len(data)))
    first, *others = {file.absolute().parent.name if file else "" for file in files}
    name = asked or (first if not others and (says_normal(first) or first == known) else None)
    require(
        name is not None and data.images is not None,
        "No image has a label. Put each class in a folder of its own, or give a label file. "
        f"If they are all good parts, give {option('normal', known or 'good')}.",
    )
    return str(asked or known or name)


def threshold_of(scores: Sequence[float], false_alarms: float) -> float:
    """The conformal quantile. Where the photos are too few for that, the bound of a log-normal beyond them."""
    rank = math.ceil((len(scores) + 1) * (1 - false_alarms) - 1e-9)
    if rank <= len(scores):
        return sorted(scores)[rank - 1]
    logs, freedom = np.log(scores), len(scores) - 1 + _WORTH
    spread = math.sqrt((len(logs) * logs.var() + _WORTH * _USUAL_SPREAD**2) / freedom * (1 + 1 / len(logs)))
    return max(*scores, math.exp(logs.mean() + t_quantile(1 - false_alarms, freedom) * spread))


def t_quantile(share: float, freedom: int) -> float:
    """Of Student's t, without SciPy. With t = sqrt(freedom) tan(a), the density of a is cos(a)^(freedom - 1)."""
    edges = np.linspace(-np.pi / 2, np.pi / 2, 200_001)
    below = np.append(0, np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1)))
    return math.sqrt(freedom) * math.tan(np.interp(share * below[-1], below, edges))
