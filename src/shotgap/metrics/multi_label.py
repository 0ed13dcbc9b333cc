"""Average precision and F1, label by label, and their means."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shotgap.data.dataset import Array, Dataset
from shotgap.data.label_sets import indicators
from shotgap.metrics.intervals import Estimate, wilson


@dataclass(frozen=True)
class LabelScore:
    """The rates are None where no scored image has the label."""

    name: str
    images: int  # that have it
    threshold: float
    average_precision: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None


@dataclass(frozen=True)
class MultiLabelScores:
    labels: list[LabelScore]  # the worst first
    mean_average_precision: Estimate | None
    macro_f1: Estimate | None
    accuracy: Estimate | None  # the share of images whose labels are all right


def multi_label_scores(
    data: Dataset, names: Sequence[str], probabilities: Array, thresholds: Sequence[float]
) -> MultiLabelScores:
    """`probabilities` is (images, names), with NaN where an image was not scored for a label."""
    truths, is_scored = indicators(data.labels.tolist(), names), ~np.isnan(probabilities)
    things = np.arange(len(data)) if data.group_ids is None else data.group_ids
    scores, draws = [], []
    for place, (name, threshold) in enumerate(zip(names, thresholds, strict=True)):
        rows = is_scored[:, place]
        truth, own = truths[rows, place], probabilities[rows, place]
        rates = _rates(truth, own, threshold) if truth.any() else ()
        scores.append(LabelScore(name, int(truths[:, place].sum()), threshold, *rates))
        draws += [len(np.unique(things[rows][truth]))] * bool(rates)
    rows = np.asarray(is_scored.any(axis=1))
    is_right = ((probabilities >= np.array(thresholds)) == truths)[rows].all(axis=1, where=is_scored[rows])
    return MultiLabelScores(
        sorted(scores, key=lambda one: one.f1 or 0.0),
        _mean([one.average_precision for one in scores], draws),
        _mean([one.f1 for one in scores], draws),
        _mean([is_right.mean()], [len(np.unique(things[rows]))]) if rows.any() else None,
    )


def best_f1(truth: Array, probabilities: Array) -> float:
    """At any threshold."""
    hits, given = _by_threshold(truth, probabilities)
    return float((2 * hits / (given + truth.sum())).max())


def _rates(truth: Array, probabilities: Array, threshold: float) -> tuple[float, float, float, float]:
    """As scikit-learn's, which the plain install lacks."""
    hits, given = _by_threshold(truth, probabilities)
    wanted, is_given = int(truth.sum()), probabilities >= threshold
    average_precision = float(np.diff(hits, prepend=0) @ (hits / given)) / wanted
    right, named = int(truth[is_given].sum()), int(is_given.sum())
    return average_precision, right / max(1, named), right / wanted, 2 * right / (named + wanted)


def _by_threshold(truth: Array, probabilities: Array) -> tuple[Array, Array]:
    """From the highest probability down: the images that rightly get the label, and all that get it."""
    _, places, sizes = np.unique(-probabilities, return_inverse=True, return_counts=True)
    return np.cumsum(np.bincount(places, truth)), np.cumsum(sizes)


def _mean(rates: Sequence[float | None], draws: Sequence[int]) -> Estimate | None:
    """Each rate varies about as a share of its label's images does (Boyd et al., 2013)."""
    if not draws:
        return None
    mean = float(np.mean([rate for rate in rates if rate is not None]))
    return Estimate(mean, *wilson(mean, len(draws) ** 2 / sum(1 / one for one in draws)), "images")
