"""What a trained encoder adds to the model that `fit` ships, which is less than it adds to a bare learner."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from shotgap._utils.messages import note
from shotgap.data.dataset import Array, Dataset, rows_by
from shotgap.data.decode import without_unreadable
from shotgap.data.leakage import History
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.extract import extract_features
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.metrics.accuracy import paired_gain, row_weights
from shotgap.metrics.folds import partition
from shotgap.metrics.intervals import Estimate
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.fit import with_augmentation
from shotgap.pipeline.search_space import SearchSpace

_SHOTS, _DRAWS, _MOST_CLASSES = 5, 3, 20  # on held-out classes
_MOST_POOLED, _MOST_SCORED = 10, 40  # of each class
_MOST_LABELS = 100  # of each class, with held-out images


@dataclass(frozen=True)
class GainOverFit:
    """Both models have the same labels, and are scored on the same images."""

    without_run: float
    with_run: float
    gain: Estimate
    labels_per_class: int
    scored_images: int
    scored_on: str  # "validation classes", "validation images" or "test images"


def gain_over_fit(
    data: Dataset, before: Encoder, after: Encoder, seed: int, device: torch.device
) -> GainOverFit | None:
    """None where too little was held out."""
    rng, history = np.random.default_rng(seed), after.history
    if history.class_split is not None:
        scored_on, (pool, scored) = "validation classes", _halves_of_validation_classes(data, history, rng)
    else:
        part = "test" if len(history.held_out["test"]) else "val"
        is_scored = np.isin(data.digests, history.held_out[part])
        scored_on = "test images" if part == "test" else "validation images"
        pool, scored = _sample(data.select(~is_scored), _MOST_LABELS, rng), data.select(is_scored)
    if len(pool.classes) < 2 or not len(scored):
        return None

    note("Measuring what the run adds to the model that fit makes.")
    scored = _sample(scored, _MOST_SCORED, rng)
    if data.images is not None:  # training has not opened them all
        pool, scored = without_unreadable(pool), without_unreadable(scored)
    draws = [pool] if history.class_split is None else [_sample(pool, _SHOTS, rng) for _ in range(_DRAWS)]
    plain, trained = (np.mean(list(_hits(draws, scored, one, seed, device)), axis=0) for one in (before, after))
    weights = row_weights(scored)
    return GainOverFit(
        without_run=float(weights @ plain),
        with_run=float(weights @ trained),
        gain=paired_gain(trained - plain, scored),
        labels_per_class=int(np.median(np.bincount(draws[0].targets))),
        scored_images=len(scored),
        scored_on=scored_on,
    )


def _halves_of_validation_classes(data: Dataset, history: History, rng: np.random.Generator) -> tuple[Dataset, Dataset]:
    """The images that labels are drawn from, and those that are scored."""
    classes = rng.permutation(history.classes_in("val"))[:_MOST_CLASSES]
    data = data.select(np.isin(data.labels, classes) & ~history.learned_from(data))
    is_pooled = partition(data.targets, data.group_ids, 2, rng) == 0
    return _sample(data.select(is_pooled), _MOST_POOLED, rng), data.select(~is_pooled)


def _sample(data: Dataset, most_per_class: int, rng: np.random.Generator) -> Dataset:
    return data.select(
        np.sort(np.concatenate([rng.permutation(own)[:most_per_class] for own in rows_by(data.targets)]))
    )


def _hits(draws: list[Dataset], scored: Dataset, encoder: Encoder, seed: int, device: torch.device) -> Iterator[Array]:
    """For each draw of labels, whether the model that is fitted on it gets each scored image right."""
    space = SearchSpace([use_intermediate_layers(copy.deepcopy(encoder), draws[0])])
    _, new = extract_features(scored, space.encoders, device)
    for draw in draws:
        labelled, features = extract_features(draw, space.encoders, device)
        features = with_augmentation(features, labelled, space, device).to(device)
        head = CrossValidation(labelled, features, space, seed, ~encoder.history.learned_from(labelled)).refit_roughly()
        yield np.array(labelled.classes)[head.logits(new).argmax(dim=1).numpy()] == scored.labels
