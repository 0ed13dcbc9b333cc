"""Sentences and tables that several results share."""

from collections.abc import Sequence
from typing import Any

from shotgap._utils.messages import count, percent
from shotgap.metrics.confusions import Confusion
from shotgap.report.blocks import Block, Table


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
