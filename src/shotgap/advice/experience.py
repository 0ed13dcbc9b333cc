"""What tasks on other data sets have shown. `benchmarks/causes.py` fits these constants."""

from functools import cache
from pathlib import Path

from pydantic import BaseModel

FILE = Path(__file__).with_name("experience.json")


class Spread(BaseModel, frozen=True):
    """How far the truth fell under and over a prediction, in units of that prediction's own scale."""

    under: float
    over: float


class Gain(Spread, frozen=True):
    factor: float  # from what was measured to what the action then gained


class Curves(BaseModel, frozen=True):
    """Learning curves, in logits of the error."""

    softening: float  # by how much a softened error exceeds the real one
    slope: float  # the fall that the first doubling of the labels brings
    decay: float  # each doubling brings this share of the last one's


class Experience(BaseModel, frozen=True):
    curves: Curves
    forecast: Spread
    gains: dict[str, Gain]  # by kind of cause
    thresholds: dict[str, float]  # by sign of a cause
    new_kind_weights: dict[str, float]  # from the signs of a cluster of new photos to the log-odds that it has no class
    new_error_weights: dict[str, float]  # from the signs of the answers for new photos to their error
    new_error: Spread


@cache
def shipped_experience() -> Experience:
    return Experience.model_validate_json(FILE.read_bytes())
