"""A prediction, and its row in a CSV file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shotgap._utils.messages import option, require
from shotgap.data.label_sets import PROBABILITY_OF, labels_in
from shotgap.inference.answers import AnswerBatch, check_false_alarms
from shotgap.inference.heat_maps import HeatMap
from shotgap.inference.predictor import Predictor

USUALLY_SURE = 0.8  # the confidence below which an image is doubtful, where the user names none

_LABELS_SHOWN = 5  # of a multi-label model, with their probabilities


@dataclass(frozen=True)
class Guess:
    label: str
    confidence: float


@dataclass(frozen=True)
class Prediction:
    """`label` is None where the model abstains, or the image cannot be read; `error` then says why not."""

    path: str
    label: str | None = None
    confidence: float | None = None
    unfamiliar: bool | None = None
    distance: float | None = None  # from the labelled images: the score behind `unfamiliar`
    runners_up: list[Guess] = field(default_factory=list)
    error: str | None = None
    anomaly_score: float | None = None  # where the model has a normal class
    labels: list[str] | None = None  # of a multi-label model, whose `label` is these as a table spells them
    probabilities: dict[str, float] | None = None  # of each label of a multi-label model
    heat_map: str | None = None  # the picture's file, where those were asked for


@dataclass(frozen=True)
class DecisionRules:
    """How answers become predictions."""

    top: int = 1
    min_confidence: float = 0.0
    reject_unfamiliar: bool = False
    false_alarms: float | None = None

    def __post_init__(self) -> None:
        require(self.top >= 1, f"{option('top', self.top)} is out of range. Use 1 or more.")
        require(
            0 <= self.min_confidence <= 1,
            f"{option('min_confidence', self.min_confidence)} is out of range. Give a fraction, such as 0.8.",
        )
        check_false_alarms(self.false_alarms)

    @property
    def sure_from(self) -> float:
        return self.min_confidence or USUALLY_SURE

    @property
    def needs_flag(self) -> bool:
        return self.reject_unfamiliar or self.false_alarms is not None

    def for_model(self, model: Predictor) -> "DecisionRules":
        return replace(self, top=min(self.top, len(model.classes)))


@dataclass(frozen=True)
class PredictedImage:
    """A prediction, and what else a gallery or a sorted folder shows of it."""

    row: int  # in its batch's data
    prediction: Prediction
    guess: str | None = None  # the likeliest class, even where the label is blank
    is_doubtful: bool = False  # by its confidence alone
    nearest: Sequence[int] = ()  # places in the model's exemplars
    runners_up: Sequence[Guess] = ()  # at least one, however few the prediction holds
    heat_map: HeatMap | None = None


def predicted_images(batch: AnswerBatch, model: Predictor, rules: DecisionRules) -> Iterator[PredictedImage]:
    ranked = _LABELS_SHOWN if model.is_multi_label else max(2, rules.top)
    best = np.argsort(-batch.probabilities, axis=1, kind="stable")[:, :ranked]
    columns = (
        *model.decide(batch.probabilities),
        best,
        batch.unfamiliar(rules.false_alarms),
        batch.distances,
        batch.nearest,
        batch.anomaly_scores,
    )
    answers = zip(*([None] * len(best) if one is None else one.tolist() for one in columns), strict=True)
    heat_maps, rows = iter(batch.heat_maps or ()), iter(batch.probabilities)
    for row, path in enumerate(batch.data.paths.tolist()):
        if row in batch.failures:
            yield PredictedImage(row, Prediction(path, error=batch.failures[row]))
            continue
        (guess, confidence, indices, is_unfamiliar, distance, nearest, score), own = next(answers), next(rows)
        others = [Guess(model.classes[index], float(own[index])) for index in indices[not model.is_multi_label :]]
        is_blank = confidence < rules.min_confidence or (rules.reject_unfamiliar and is_unfamiliar)
        label = None if is_blank else guess
        prediction = Prediction(
            path, label, confidence, is_unfamiliar, distance, others[: rules.top - 1], anomaly_score=score
        )
        if model.is_multi_label:
            by_label = dict(zip(model.classes, own.tolist(), strict=True))
            prediction = replace(prediction, labels=None if is_blank else labels_in(guess), probabilities=by_label)
        is_doubtful = confidence < rules.sure_from
        yield PredictedImage(row, prediction, guess, is_doubtful, nearest or (), others, next(heat_maps, None))


@dataclass(frozen=True)
class Columns:
    """Those of a table of predictions."""

    top: int
    transductive: bool
    anomaly_score: bool
    heat_map: bool
    labels: Sequence[str] = ()  # of a multi-label model, each of which has a column

    def header(self) -> list[str]:
        ranked = [f"{column}_{rank}" for rank in range(2, self.top + 1) for column in ("label", "confidence")]
        by_label = [PROBABILITY_OF + name for name in self.labels]
        return ["path", "label", "confidence", "unfamiliar", *ranked, *by_label, *self._optional()]

    def cells(self, prediction: Prediction) -> list[str]:
        if prediction.error is not None:
            cells = ["", "", "unreadable", *[""] * (2 * (self.top - 1) + len(self.labels))]
        else:
            flag = "" if prediction.unfamiliar is None else str(prediction.unfamiliar).lower()
            cells = [prediction.label or "", f"{prediction.confidence:.6f}", flag]
            cells += [cell for guess in prediction.runners_up for cell in (guess.label, f"{guess.confidence:.6f}")]
            cells += [f"{probability:.6f}" for probability in (prediction.probabilities or {}).values()]
        score = "" if prediction.anomaly_score is None else f"{prediction.anomaly_score:.6f}"
        optional = {"transductive": "true", "anomaly_score": score, "heat_map": prediction.heat_map or ""}
        return [prediction.path, *cells, *(optional[name] for name in self._optional())]

    def _optional(self) -> list[str]:
        return [name for name in ("transductive", "anomaly_score", "heat_map") if getattr(self, name)]
