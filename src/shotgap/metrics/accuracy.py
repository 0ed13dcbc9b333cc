"""Accuracy averaged over classes, with an interval that holds when some classes are tiny."""

import numpy as np

from shotgap.data.dataset import Array, Dataset
from shotgap.metrics.folds import FOLDS, groups_per_class
from shotgap.metrics.intervals import Estimate, Z, wilson


def row_weights(data: Dataset) -> Array:
    """They sum to 1, and every class weighs the same."""
    return np.asarray(1 / np.bincount(data.targets)[data.targets] / len(data.classes))


def effective_sample_size(data: Dataset) -> float:
    """How many equal, independent images would give as sure a mean. A group counts as one draw."""
    weights = row_weights(data)
    return 1 / float(((weights if data.group_ids is None else np.bincount(data.group_ids, weights)) ** 2).sum())


def sample_weights(data: Dataset) -> Array:
    """How many of those draws each row is worth."""
    return row_weights(data) * effective_sample_size(data)


def balanced_accuracy(is_right: Array, data: Dataset) -> Estimate:
    """The mean recall on images that the model never saw."""
    mean = 1.0 if np.all(is_right) else float(row_weights(data) @ is_right)  # the weights may not sum to just 1
    return Estimate(mean, *wilson(mean, effective_sample_size(data)), "images")


def cross_validated_accuracy(is_right: Array, data: Dataset) -> Estimate:
    """The mean recall out of fold, with a confidence interval for the model that is then fitted on all the labels."""
    mean = balanced_accuracy(is_right, data).mean
    # Each of a class's images is judged by the others, so n of them hold only n - 1 comparisons.
    sizes = groups_per_class(data.targets, data.group_ids)
    comparisons = np.maximum(sizes - 1, 1)
    low, high = wilson(mean, effective_sample_size(data) * (1 / sizes).sum() / (1 / comparisons).sum())

    # Wilson takes every class to be as hard as the mean. The tiny ones are the hardest, and decide the variance.
    recalls = np.bincount(data.targets, is_right) / np.bincount(data.targets)
    recalls = (recalls * sizes + 0.5) / (sizes + 1)  # Jeffreys's, since 0 of 2 is not certain failure
    half_width = Z * float(np.sqrt((recalls * (1 - recalls) / comparisons).sum())) / len(sizes)
    low, high = max(0.0, min(low, mean - half_width)), min(1.0, max(high, mean + half_width))

    # A fold's classifier lacks some labels. With them, the error can fall by as much as their root.
    fitted_share = float(np.mean(1 - np.maximum(1 / FOLDS, 1 / np.maximum(sizes, 2))))
    return Estimate(mean, low, 1 - (1 - high) * fitted_share**0.5, "images")


def sampled_accuracy(is_right: Array, draws: float, fitted_share: float) -> Estimate:
    """The plain share of a random sample, judged out of fold by classifiers that had `fitted_share` of the labels."""
    low, high = wilson(float(is_right.mean()), draws)
    return Estimate(float(is_right.mean()), low, 1 - (1 - high) * fitted_share**0.5, "images")


def paired_gain(change: Array, data: Dataset) -> Estimate:
    """From how much more often one model than another gets each image right."""
    weights, draws = row_weights(data), effective_sample_size(data)
    gain = float(weights @ change)
    # One more image's worth of doubt, so that two models that agree on a few images are not called equal.
    half_width = Z * float(np.sqrt((weights @ (change - gain) ** 2 + 1 / draws) / draws))
    return Estimate(gain, max(-1.0, gain - half_width), min(1.0, gain + half_width), "images")


def is_chance(accuracy: Estimate, classes: int) -> bool:
    """The accuracy is a mean over the classes, so always naming the largest one scores the same as guessing."""
    return accuracy.low <= 1 / classes
