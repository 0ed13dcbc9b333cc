"""What `predict` says."""

from shotgap._utils.messages import count, percent
from shotgap.inference.sorter import DOUBTFUL, UNFAMILIAR
from shotgap.report.blocks import Block, Table
from shotgap.results.predictions import Predictions, Sorted

_ROWS_SHOWN = 20


def prediction_blocks(result: Predictions) -> list[Block]:
    summary = (
        f"{'TRANSDUCTIVE predictions' if result.transductive else 'Predictions'} for "
        f"{count(result.images, 'image')}{f', saved in {result.path}' if result.path else ''}: "
        f"{result.unfamiliar:,} unfamiliar{' and left blank' if result.rejected else ''}, "
        f"{result.abstained:,} left blank for low confidence, {result.unreadable:,} unreadable."
    )
    rows = [
        [row.path, row.label or row.error or "", percent(row.confidence), "yes" if row.unfamiliar else ""]
        for row in (result.predictions or [])[:_ROWS_SHOWN]
    ]
    table = [Table("The first rows", ["path", "label", "confidence", "unfamiliar"], rows)] if rows else []
    return [summary, *files_made(result), *table]


def files_made(result: Predictions) -> list[str]:
    sentences = [] if result.sorted is None else [_sorting_sentence(result.sorted)]
    return sentences + gallery_sentences(result.report, result.labelled_in_report)


def gallery_sentences(report: str | None, labelled: int) -> list[str]:
    shows = f" Whoever you hand it to also sees {count(labelled, 'labelled photo')}." if labelled else ""
    return [f"The gallery is {report}.{shows}"] if report else []


def _sorting_sentence(made: Sorted) -> str:
    earlier = f" It already held {made.already_there:,} more." if made.already_there else ""
    return (
        f"Copied {count(made.sure + made.doubtful + made.unfamiliar, 'photo')} into {made.path}: "
        f"{made.sure:,} by class, {made.doubtful:,} under {DOUBTFUL} (confidence below {made.sure_from:g}) and "
        f"{made.unfamiliar:,} under {UNFAMILIAR}.{earlier}"
    )
