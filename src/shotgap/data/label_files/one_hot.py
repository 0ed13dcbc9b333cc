"""A column for each class, with a one where an image has it, as Roboflow and ISIC export labels."""

from collections.abc import Collection, Sequence

from shotgap.data.folder_names import says_unlabelled
from shotgap.data.label_files.entries import NotALabelFileError
from shotgap.data.label_sets import NO_CLASS

_ROW_NUMBERS = ("", "#", "id", "index", "unnamed: 0")
_WORDS = {"": 0.0, "false": 0.0, "true": 1.0}
_NEARLY_ALL = 0.9


def one_hot_labels(
    header: Sequence[str],
    rows: Sequence[tuple[int, Sequence[str]]],
    taken: Collection[int | None],
    origin: str,
    multi_label: bool,
) -> list[tuple[str, ...]] | None:
    """Each numbered row's classes, or None if the columns that are not yet `taken` are not of this kind."""
    others = [column for column, name in enumerate(header) if column not in taken and name.lower() not in _ROW_NUMBERS]
    flags = {column: [_flag(cells[column]) for _, cells in rows] for column in others}
    filled = {column: sum(bool(cells[column]) for _, cells in rows) for column in others}
    classes = [column for column in others if 2 * flags[column].count(None) <= filled[column]]
    labels = [tuple(header[column] for column in classes if flags[column][row]) for row in range(len(rows))]
    has_zeros = any(filled[column] > flags[column].count(True) for column in classes)
    if len(classes) < 2 or not (any(labels) or (multi_label and has_zeros)):
        return None
    # Among other columns, ones and zeros are likelier to be remarks, such as is_blurred.
    if classes != others and not multi_label and sum(len(names) == 1 for names in labels) < _NEARLY_ALL * len(rows):
        return None
    for column in classes:
        if None in flags[column]:
            number, cells = rows[flags[column].index(None)]
            raise NotALabelFileError(
                f"{origin} {number} has {cells[column]!r} under {header[column]}, where the others have 0 or 1. "
                "Correct the cell."
            )
    no_class = {name for name in header if says_unlabelled(name)}  # Roboflow gives unlabelled images a column
    if multi_label:  # where others have zeros, a row of blanks has not been looked at
        is_seen = [not has_zeros or any(cells[column] for column in classes) for _, cells in rows]
        labels = [names or (NO_CLASS,) * seen for names, seen in zip(labels, is_seen, strict=True)]
    return [tuple(name for name in names if name not in no_class) for names in labels]


def _flag(cell: str) -> bool | None:
    try:
        value = _WORDS[cell.lower()] if cell.lower() in _WORDS else float(cell.replace(",", "."))
    except ValueError:
        return None
    return bool(value) if value in (0, 1) else None
