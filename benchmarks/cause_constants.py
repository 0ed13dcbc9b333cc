"""How each constant of the package's experience.json is fitted. causes.py chooses the tasks."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit, ndtri
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from shotgap.advice.experience import Curves, Experience, Gain, Spread
from shotgap.advice.kernels import Kernels
from shotgap.advice.learning_curve import LearningCurve, expected_error, forecast_scale
from shotgap.advice.new_kinds import clusters_of
from shotgap.advice.new_photos import new_error_scale
from shotgap.advice.pilot import Pilot
from shotgap.advice.situation import gain_scale
from shotgap.data.dataset import Dataset, rows_by
from shotgap.encoders.feature_set import FeatureSet

TAIL = 0.04  # of the misses, on each side of a range
FORECAST_TAIL = 0.025  # a domain's forecasts miss together, so the misses are fewer than they seem
CLUSTER_DRAWS = 60  # of each set

Signs = dict[str, float]


def spread_of(misses: Sequence[float], tail: float = TAIL) -> dict[str, float]:
    """The wider of the misses' own quantiles and a normal distribution's, since a few misses show no tails."""
    low, high = np.quantile(misses, [tail, 1 - tail])
    mean, reach = np.mean(misses), -ndtri(tail) * np.std(misses, ddof=1)
    return {"under": round(max(-low, reach - mean, 0), 3), "over": round(max(high, reach + mean, 0), 3)}


def fit_forecast(seen: Sequence[tuple[Pilot, int, float]], known: Experience) -> dict:
    """From pilots, and the true error at so many labels a class. With their own number too, or the slope is lost."""

    def curves_of(values: np.ndarray) -> Curves:
        return Curves(**dict(zip(Curves.model_fields, values, strict=True)))

    def misses(values: np.ndarray) -> list[float]:
        return [error**0.5 - expected_error(pilot, curves_of(values), labels) ** 0.5 for pilot, labels, error in seen]

    curves = curves_of(least_squares(misses, [0.4, 0.5, 0.9], bounds=([-1, 0, 0.5], [2, 2, 0.99])).x.round(3))
    fitted = known.model_copy(update={"curves": curves})
    scaled = [
        (error**0.5 - LearningCurve(pilot, fitted).mean_error(labels) ** 0.5) / forecast_scale(pilot, labels)
        for pilot, labels, error in seen
        if labels > round(pilot.shots)
    ]
    return {"curves": curves, "forecast": Spread(**spread_of(scaled, FORECAST_TAIL))}


def fit_threshold(with_cause: Sequence[float], without: Sequence[float], cost: float) -> float:
    """That finds the most, where false alarms have that `cost`. Each task counts a little past its own sign."""
    blur, (with_cause, without) = 0.15 * np.std(without), map(np.array, (with_cause, without))
    tried = np.linspace(np.median(without), np.quantile(with_cause, 0.9), 400)[:, None]
    worth = expit((with_cause - tried) / blur).mean(axis=1) - cost * expit((without - tried) / blur).mean(axis=1)
    return round(float(np.median(tried[worth >= worth.max() - 0.002])), 3)


def drawn_clusters(data: Dataset, features: FeatureSet) -> Iterator[tuple[Signs, bool]]:
    """Clusters among new photos, and whether each is a class that was left unlabelled. Every other draw has one."""
    rng, size = np.random.default_rng(8), np.bincount(data.targets).min()
    for draw in range(CLUSTER_DRAWS if len(data.classes) > 2 else 0):
        shots, own = (
            min(rng.choice([5, 10, 15, 30]), size // 2),
            [rng.permutation(one) for one in rows_by(data.targets)],
        )
        unknown, *known = rng.permutation(len(own))[: len(own) if draw % 3 else max(3, len(own) // 2)]
        each, met = rng.choice([10, 15, 35]), known[: {0: 1, 1: 1, 4: 2, 6: (len(known) + 1) // 2}.get(draw % 10)]
        labelled = np.concatenate([own[target][:shots] for target in known])
        strangers = own[unknown][: draw % 2 * (each if draw % 4 == 1 else max(6, each // 2))]
        new = np.concatenate([strangers, *(own[target][shots:][:each] for target in met)])
        for cluster in clusters_of(Kernels(data.select(labelled), features.select(labelled), features.select(new), 0)):
            is_unknown = (cluster.rows < len(strangers)).mean() > 0.5
            if is_unknown or not len(strangers):
                yield cluster.signs, is_unknown


def fit_cluster_weights(clusters: Sequence[tuple[Signs, bool]]) -> Signs:
    names = [name for name in clusters[0][0] if name != "constant"]
    scaler = StandardScaler()
    signs = scaler.fit_transform([[one[name] for name in names] for one, _ in clusters])
    model = LogisticRegression().fit(signs, [is_unknown for _, is_unknown in clusters])
    weights = model.coef_[0] / scaler.scale_
    constant = model.intercept_[0] - weights @ scaler.mean_
    return dict(zip([*names, "constant"], np.round([*weights, constant], 3).tolist(), strict=True))


def fit_new_error(seen: Sequence[tuple[Signs, int, float]]) -> dict:
    """From the signs of so many new photos, and the true error on them."""
    names, errors = list(seen[0][0]), np.array([error for *_, error in seen])
    signs = np.array([list(one.values()) for one, *_ in seen])
    start = np.full(len(names), 0.3)
    weights = least_squares(
        lambda one: signs @ one - errors, start, bounds=(0, 1), loss="soft_l1", f_scale=0.03
    ).x.round(3)
    stated = (signs @ weights).clip(0, 1)
    scales = [
        new_error_scale(error, one["strangeness"], photos) for error, (one, photos, _) in zip(stated, seen, strict=True)
    ]
    by_name = dict(zip(names, weights.tolist(), strict=True))
    return {"new_error_weights": by_name, "new_error": Spread(**spread_of((errors - stated) / scales))}


def fit_gain(seen: Sequence[tuple[float, float, float, float]], factor: float | None) -> Gain:
    """From what was measured, the error and the images behind it, and the true gain."""
    measured, errors, images, gained = np.array(seen).T
    factor = factor or round(gained.sum() / measured.sum(), 3)
    scales = list(map(gain_scale, factor * measured, errors, images))
    return Gain(factor=factor, **spread_of((gained - factor * measured) / scales))
