"""What `predict` returns and prints."""

from dataclasses import dataclass

from shotgap._utils.messages import count, percent
from shotgap.inference.prediction import PredictedImage, Prediction
from shotgap.inference.sorter import DOUBTFUL, UNFAMILIAR
from shotgap.report.blocks import Block, Table
from shotgap.report.phrases import gallery_sentences
from shotgap.report.result import Result

_ROWS_SHOWN = 20


@dataclass(frozen=True)
class Sorted:
    """How many photos were copied into `path`, by where they went."""

    path: str
    sure: int
    doubtful: int
    unfamiliar: int
    already_there: int
    sure_from: float  # the confidence that parts the sure from the doubtful


@dataclass(frozen=True, kw_only=True, repr=False)
class Predictions(Result):
    """What `predict` returns. With `out`, the rows go to the file as they come, and `predictions` is None."""

    path: str | None
    images: int
    abstained: int  # labels left blank for low confidence
    unfamiliar: int
    unreadable: int
    calibrated: bool
    transductive: bool
    predictions: list[Prediction] | None
    rejected: int = 0  # labels left blank for being unfamiliar; one may count as `abstained` too
    anomalies: int | None = None  # for a detector
    sorted: Sorted | None = None
    report: str | None = None
    heat_maps: str | None = None  # their folder
    labelled_in_report: int = 0  # how many of the model's own photos the gallery shows

    def _headlines(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("images", "abstained", "unfamiliar", "unreadable", "path")}

    def _blocks(self) -> list[Block]:
        flagged = f"{self.unfamiliar:,} unfamiliar{' and left blank' if self.rejected else ''}"
        summary = (
            f"{'TRANSDUCTIVE predictions' if self.transductive else 'Predictions'} for "
            f"{count(self.images, 'image')}{f', saved in {self.path}' if self.path else ''}: "
            f"{flagged if self.anomalies is None else f'{self.anomalies:,} called anomaly'}, "
            f"{self.abstained:,} left blank for low confidence, {self.unreadable:,} unreadable."
        )
        rows = [
            [row.path, row.label or row.error or "", percent(row.confidence), "yes" if row.unfamiliar else ""]
            for row in (self.predictions or [])[:_ROWS_SHOWN]
        ]
        table = [Table("The first rows", ["path", "label", "confidence", "unfamiliar"], rows)] if rows else []
        return [summary, *files_made(self), *table]


def caption_of(case: PredictedImage) -> str:
    row = case.prediction
    return f"{case.guess} {percent(row.confidence)}%{', unfamiliar' if row.unfamiliar else ''}"


def files_made(result: Predictions) -> list[str]:
    sentences = [] if result.sorted is None else [_sorting_sentence(result.sorted)]
    sentences += [f"The heat maps are in {result.heat_maps}."] if result.heat_maps else []
    return sentences + gallery_sentences(result.report, result.labelled_in_report)


def _sorting_sentence(made: Sorted) -> str:
    earlier = f" It already held {made.already_there:,} more." if made.already_there else ""
    return (
        f"Copied {count(made.sure + made.doubtful + made.unfamiliar, 'photo')} into {made.path}: "
        f"{made.sure:,} by class, {made.doubtful:,} under {DOUBTFUL} (confidence below {made.sure_from:g}) and "
        f"{made.unfamiliar:,} under {UNFAMILIAR}.{earlier}"
    )
