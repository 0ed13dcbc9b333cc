"""The table that the labelling page writes."""

from dataclasses import replace
from pathlib import Path

from shotgap._utils.options.read import ReadOptions

HEADER = ("path", "label", "was")
WAITING = "(waiting)"  # under `was`: the row came blank, so it is no photo that was skipped


def options_for(table: Path, reading: ReadOptions) -> ReadOptions:
    """The user's options describe their own tables. The page's is read as it was written, even beside those."""
    if not table.is_file():  # a table in memory
        return reading
    with table.open(encoding="utf-8-sig", errors="replace") as file:
        if file.readline(40).strip() not in (separator.join(HEADER) for separator in ",;\t"):
            return reading
    return replace(
        reading, path_column=None, label_column=None, images=None, encoding=encoding_of(table, reading.encoding)
    )


def encoding_of(table: Path, users_encoding: str | None) -> str | None:
    """The page writes UTF-8, and only a spreadsheet that saved the table again changes that."""
    try:
        table.read_bytes().decode("utf-8")
    except UnicodeError:
        return users_encoding
    return None
