"""What `evaluate --model` returns and prints."""

from dataclasses import dataclass

from shotgap._utils.messages import percent
from shotgap.inference.assessment import Assessment
from shotgap.metrics.intervals import with_interval
from shotgap.report.blocks import Block, Table
from shotgap.report.phrases import confusion_blocks, gallery_sentences, label_table, leakage_marks, multi_label_sentence
from shotgap.report.result import DataSummary, Result

_ROWS_SHOWN = 20


@dataclass(frozen=True, kw_only=True, repr=False)
class ModelEvaluation(Result, Assessment):
    """What `evaluate` returns for a `model`: its accuracy, recalls and confusions, and what abstaining would buy."""

    data: DataSummary
    calibrated: bool
    includes_learned: bool
    includes_validation: bool
    report: str | None = None
    labelled_in_report: int = 0  # how many of the model's own photos the gallery shows

    def _headlines(self) -> dict[str, object]:
        return {"accuracy": self.results[0].accuracy, "images": self.data.images}

    def _blocks(self) -> list[Block]:
        recalls = [[row.name, str(row.images), percent(row.recall)] for row in self.classes[:_ROWS_SHOWN]]
        abstention = [
            [f"{row.min_confidence:g}", percent(row.answered), percent(row.accuracy)] for row in self.abstention
        ]
        flagged = [
            f"{percent(share)}% in {kind.replace('_', ' ')}"
            for kind, share in self.unfamiliar.items()
            if share is not None
        ]
        return [
            model_accuracy_sentence(self),
            label_table(self.multi_label)
            if self.multi_label
            else Table("Recall, lowest first", ["class", "images", "recall"], recalls),
            *confusion_blocks(self.confusions[:10]),
            Table("Accuracy against abstention", ["least confidence", "% answered", "% right of those"], abstention),
            *([f"Flagged as unfamiliar: {', '.join(flagged)}."] if flagged else []),
            *gallery_sentences(self.report, self.labelled_in_report),
        ]


def model_accuracy_sentence(result: ModelEvaluation) -> str:
    if result.multi_label:
        return multi_label_sentence(result.multi_label) + leakage_marks(result)
    return f"Accuracy, averaged over classes: {with_interval(result.results[0].accuracy)}%.{leakage_marks(result)}"
