"""The table that the labels are kept in. It is the only thing that labelling stores."""

import json
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from shotgap._utils.messages import InputError, first_few, option, require
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.storage.atomic import check_writable
from shotgap._utils.storage.locks import locked
from shotgap._utils.storage.signals import unwinding_when_terminated
from shotgap.data import tables
from shotgap.data.label_files.answers import HEADER, WAITING, encoding_of
from shotgap.data.label_files.entries import entry
from shotgap.data.table_paths import comparable_paths, path_in_table
from shotgap.data.text import read_text, writing_csv


@dataclass(frozen=True)
class Row:
    path: str
    label: str  # blank for a photo that was skipped
    was: str = ""  # the label that the photo came with

    @property
    def is_waiting(self) -> bool:
        return not self.label and self.was == WAITING


class LabelTable:
    """Its `rows` are the answers on disk, by `key_of` the file. Blank rows that the user listed are kept too."""

    def __init__(self, path: Path, encoding: str | None = None, is_multi_label: bool = False) -> None:
        self.path, self.folder, self._encoding = path, path.absolute().parent, encoding
        self.is_multi_label = is_multi_label
        self.rows: Mapping[str, Row] = {}
        self.as_read: Mapping[str, Row] = {}  # with the rows that wait
        self._stamp: tuple[int, int] | None = None
        self.refresh()

    def spelling_of(self, file: Path) -> str:
        return path_in_table(file, self.folder)

    def key_of(self, file: Path) -> str:
        return comparable_paths([self.spelling_of(file)])[0]

    def can_name(self, file: Path) -> bool:
        """Whether its path would be read back as it was written."""
        spelling = self.spelling_of(file)
        return not re.search(r"[\r\n\\\ud800-\udfff]", spelling) and entry(spelling, ()).path == self.key_of(file)

    def refresh(self) -> bool:
        """Read the file again if another program has changed it, and say whether one has."""
        stamp = self._stamp_on_disk()
        if stamp is None or stamp == self._stamp:  # one that was deleted is written again, whole
            return False
        self.as_read, self._stamp = self._read(), stamp
        self.rows = {key: row for key, row in self.as_read.items() if not row.is_waiting}
        return True

    def write(self, rows: Mapping[str, Row]) -> None:
        try:
            with writing_csv(self.path, HEADER) as write:
                for key, row in {**self.as_read, **rows}.items():
                    if key in rows or row.is_waiting:
                        write([row.path, row.label, row.was])
        except PermissionError as error:  # Excel on Windows locks what it shows
            raise InputError(
                f"That was not saved: {self.path} cannot be written ({error.strerror}). "
                "If a spreadsheet has it open, close it there and try again."
            ) from error
        self.rows, self._stamp = rows, self._stamp_on_disk()

    def restore_if_deleted(self) -> None:
        if self.rows and not self.path.exists():
            self.write(self.rows)

    def _read(self) -> dict[str, Row]:
        # Never a guess: saving would make its mistakes for good.
        encoding = encoding_of(self.path, self._encoding) or json.detect_encoding(self.path.read_bytes())
        lines = [line for line in read_text(self.path, encoding).splitlines() if line.strip(",;\t ")]
        columns = {name.strip('" ').lower() for name in re.split("[,;\t]", lines[0])} if lines else set(HEADER)
        require(
            set(HEADER[:2]) <= columns <= set(HEADER),
            f"{self.path} has other columns than path, label and was, which saving would lose. "
            f"Remove them, or give it as {option('labelled')} and choose another {option('out')}.",
        )
        reading = ReadOptions(encoding=encoding, multi_label=self.is_multi_label)
        entries = tables.read_entries(self.path, reading) if len(lines) > 1 else []
        if "was" not in columns:  # so the page did not write it, and a blank is a photo that waits, as from `suggest`
            entries = [one if one.label else replace(one, was=WAITING) for one in entries]
        return {self.key_of(self.folder / one.path): Row(one.path, one.label, one.was) for one in entries}

    def _stamp_on_disk(self) -> tuple[int, int] | None:
        if not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size


@contextmanager
def claimed_table(path: Path, encoding: str | None = None, is_multi_label: bool = False) -> Iterator[LabelTable]:
    """Refuse a second page on the same table, and a table that could not be saved, before any label is given."""
    require(path.suffix.lower() in (".csv", ".tsv"), f"{option('out', path)} must end in .csv or .tsv.")
    check_writable(path)
    require(not path.exists() or os.access(path, os.W_OK), f"{path} is read-only. Choose another {option('out')}.")
    refusal = f"Another page is labelling into {path}. Use it, or choose another {option('out')}."
    with unwinding_when_terminated(), ExitStack() as stack:
        try:
            stack.enter_context(locked(path.with_name(f".{path.name}.lock"), refusal))
        except OSError as error:
            raise InputError(f"Cannot write {path} ({error.strerror}). Choose another {option('out')}.") from error
        yield _with_its_photos(LabelTable(path, encoding, is_multi_label))


def _with_its_photos(table: LabelTable) -> LabelTable:
    """Other commands search for the photos of such a table, but stop doing so once a row of the page's is in it."""
    paths = [row.path for row in table.as_read.values()]
    require(
        not paths or any(_is_there(table.folder, path) for path in paths),
        f"No photo of {table.path} is where its path says: {first_few(paths, 3)}. "
        f"Choose another {option('out')}. To learn from this table too, give it as {option('labelled')}.",
    )
    return table


def _is_there(folder: Path, path: str) -> bool:
    return any((folder / unicodedata.normalize(form, path)).is_file() for form in ("NFC", "NFD"))
