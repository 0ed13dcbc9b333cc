"""Sentences and tables that several results share."""

from collections.abc import Sequence
from typing import Any

from shotgap._utils.messages import count, percent
from shotgap.metrics.confusions import Confusion
from shotgap.metrics.intervals import with_interval
from shotgap.metrics.multi_label import MultiLabelScores
from shotgap.report.blocks import Block, Table

_LABELS_SHOWN = 24


def saved_in(path: str | None) -> str:
    return f", saved in {path}" if path else ""


def leakage_marks(marked: Any) -> str:
    """For a `Leakage`, or a result that has its two fields."""
    learned = " IT INCLUDES IMAGES THAT WERE LEARNED FROM." * bool(marked.includes_learned)
    return learned + " IT INCLUDES IMAGES THAT CHOSE THE ENCODER'S CHECKPOINT." * bool(marked.includes_validation)


def thumbnail_sentences(thumbnails: int) -> list[str]:
    return [f"Whoever you hand it to can see {count(thumbnails, 'labelled photo')} in it."] if thumbnails else []


def gallery_sentences(report: str | None, labelled: int) -> list[str]:
    shows = f" Whoever you hand it to also sees {count(labelled, 'labelled photo')}." if labelled else ""
    return [f"The gallery is {report}.{shows}"] if report else []


def confusion_blocks(confusions: Sequence[Confusion]) -> list[Block]:
    rows = [[pair.label, pair.predicted, str(pair.images), percent(pair.rate)] for pair in confusions]
    return [Table("Commonest confusions", ["class", "taken for", "images", "% of class"], rows)] if rows else []


def multi_label_sentence(scores: MultiLabelScores) -> str:
    if scores.accuracy is None:
        return "There are too few images to measure it."
    all_right = f"All the labels are right on {with_interval(scores.accuracy)}% of the images."
    if scores.macro_f1 is None:
        return all_right
    precision, f1 = with_interval(scores.mean_average_precision), with_interval(scores.macro_f1)
    return f"Mean average precision: {precision}%. Macro F1: {f1}%. {all_right}"


def label_table(scores: MultiLabelScores) -> Table:
    rows = [
        [
            one.name,
            str(one.images),
            f"{one.threshold:.2f}",
            *map(percent, (one.average_precision, one.precision, one.recall, one.f1)),
        ]
        for one in scores.labels[:_LABELS_SHOWN]
    ]
    header = ["label", "images", "threshold", "average precision", "precision", "recall", "F1"]
    return Table("Each label, the worst first", header, rows)
