"""How a saved model does on a later batch of labelled images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shotgap._utils.messages import count, first_few, require, warn
from shotgap.data.dataset import Array, Dataset
from shotgap.inference.answers import AnswerBatch
from shotgap.inference.normal_class import says_normal
from shotgap.inference.predictor import Predictor
from shotgap.metrics.accuracy import balanced_accuracy
from shotgap.metrics.confusions import Confusion, confusions
from shotgap.metrics.intervals import Estimate
from shotgap.metrics.multi_label import MultiLabelScores, multi_label_scores

_THRESHOLDS = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class ModelScore:
    encoder: str
    learner: str
    way: int
    accuracy: Estimate
    error: Estimate


@dataclass(frozen=True)
class Recall:
    name: str
    images: int
    recall: float


@dataclass(frozen=True)
class Abstention:
    min_confidence: float
    answered: float  # share of the images
    accuracy: float | None  # on those


@dataclass(frozen=True)
class Assessment:
    results: list[ModelScore]
    classes: list[Recall]
    confusions: list[Confusion]
    abstention: list[Abstention]
    unfamiliar: dict[str, float | None]  # the share flagged, in classes that the model knows and in others
    multi_label: MultiLabelScores | None = None


def assess(model: Predictor, data: Dataset, batches: Sequence[AnswerBatch], false_alarms: float | None) -> Assessment:
    """`batches` answer every row of the data, in order."""
    if model.is_detector and model.normal and model.normal.name not in data.classes:
        require(
            not any(map(says_normal, data.classes)),
            f"The detector's good parts are named {model.normal.name}. Name these so too.",
        )
    kinds, data = data, model.in_own_classes(data)
    is_known = model.knows(data.labels)
    require(
        is_known.any() and (data.label_names or not kinds.label_names),
        f"The model knows none of these classes. It has {first_few(model.classes, 4)}; "
        f"the data has {first_few(kinds.label_names, 4)}.",
    )
    if not is_known.all():
        unknown = np.unique(data.labels[~is_known])
        warn(
            f"The model does not know {count(len(unknown), 'class')}: {first_few(unknown)}. "
            "They count only towards `unfamiliar`."
        )

    if model.is_multi_label and (lacking := sorted(set(kinds.label_names) - set(model.classes))):
        warn(f"The model does not know {count(len(lacking), 'label')}: {first_few(lacking)}. They are passed over.")

    known = data.select(is_known)
    probabilities = np.concatenate([batch.probabilities for batch in batches])[is_known]
    predicted, confidence = model.decide(probabilities)
    right, scores = predicted == known.labels, None
    if model.thresholds is None:
        accuracy, recalls = balanced_accuracy(right, known), _recalls(kinds.select(is_known), right)
    else:
        scores = multi_label_scores(known, model.classes, probabilities, model.thresholds)
        assert scores.accuracy is not None
        accuracy = scores.accuracy
        recalls = [Recall(one.name, one.images, one.recall) for one in scores.labels if one.recall is not None]
    return Assessment(
        results=[ModelScore(model.encoder_name, model.learner, len(model.classes), accuracy, accuracy.complement())],
        classes=sorted(recalls, key=lambda row: row.recall),
        confusions=confusions(known.labels, predicted, known.paths),
        abstention=[
            Abstention(least, float((confidence >= least).mean()), _share(right[confidence >= least]))
            for least in _THRESHOLDS
        ],
        unfamiliar=_shares_flagged([] if model.is_detector else batches, is_known, false_alarms),
        multi_label=scores,
    )


def _recalls(data: Dataset, is_right: Array) -> list[Recall]:
    sizes, hits = np.bincount(data.targets).tolist(), np.bincount(data.targets, is_right).tolist()
    return [Recall(name, size, hit / size) for name, size, hit in zip(data.classes, sizes, hits, strict=True)]


def _shares_flagged(
    batches: Sequence[AnswerBatch], is_known: Array, false_alarms: float | None
) -> dict[str, float | None]:
    flags = [own for batch in batches if (own := batch.unfamiliar(false_alarms)) is not None]
    kinds = {"known_classes": is_known, "other_classes": ~is_known}
    return {kind: _share(np.concatenate(flags)[rows]) if flags else None for kind, rows in kinds.items()}


def _share(events: Array) -> float | None:
    return float(events.mean()) if len(events) else None
