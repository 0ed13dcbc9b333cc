"""The outputs that an unfinished `predict` has for each file, so that the same command goes on from them."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from shotgap._utils.messages import count, note
from shotgap._utils.storage.atomic import DiskFullError, link_followed, put_in_place, remove
from shotgap._utils.storage.folders import claimed

Outputs = dict[str, object]  # of one image, as JSON's types

_FILE = "outputs.sqlite"


class Journal:
    """It is looked up file by file, so photos may come, go or change between two runs."""

    def __init__(self, folder: Path, model: str) -> None:
        """Outputs that were kept under another `model` are never given."""
        self._file, self._model = folder / _FILE, hashlib.sha256(model.encode()).hexdigest()[:24]

    def key_of(self, file: Path | None) -> str | None:
        with suppress(OSError):
            if file is not None:
                status = file.stat()
                return json.dumps([self._model, os.fspath(file.absolute()), status.st_size, status.st_mtime_ns])
        return None

    def find(self, keys: Mapping[int, str]) -> dict[int, Outputs]:
        """`keys` are by row, and so is what is found."""
        if self._file.exists():
            with self._opened() as database:
                query = "SELECT outputs FROM kept WHERE key = ?"
                return {row: json.loads(own) for row, key in keys.items() for (own,) in database.execute(query, [key])}
        return {}

    def keep(self, outputs: Mapping[str, Outputs]) -> None:
        if outputs:
            with self._opened() as database, database:
                rows = ((key, json.dumps(own)) for key, own in outputs.items())
                database.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?)", rows)

    def check(self) -> None:
        """Say that there is work to go on from; or drop what is damaged."""
        if self._file.exists():
            try:
                with self._opened() as database:
                    query = "SELECT count(*) FROM kept WHERE instr(key, ?) AND json_valid(outputs)"
                    if (size := database.execute(query, [self._model]).fetchone()[0]) > 0:
                        note(f"Going on from an unfinished run, which answered {count(size, 'image')}.")
            except sqlite3.DatabaseError:
                self.clear()

    def clear(self) -> None:
        remove(self._file)

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        self._file.touch(0o600)  # the table may be private
        try:
            with closing(sqlite3.connect(self._file)) as database:
                database.execute("CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, outputs TEXT)")
                yield database
        except sqlite3.OperationalError as error:
            raise DiskFullError(None, str(error), str(self._file)) from error


@contextmanager
def journal_beside(table: Path, model: str) -> Iterator[tuple[Journal, Path]]:
    """And where to write the table. That takes its place if the block ends well, and then nothing else is left."""
    target = link_followed(table)
    folder = target.with_name(f".{target.name[:60]}.unfinished")
    with claimed(folder):
        journal, draft = Journal(folder, model), folder / f"table{table.suffix}"
        journal.check()
        if target.is_file():
            draft.touch(0o600)
        try:
            yield journal, draft
            put_in_place(draft, target)
        except DiskFullError as error:
            if Path(error.filename).parent == folder:
                error.filename = str(table)  # the name that the user knows
            raise
        finally:
            remove(draft)
        journal.clear()
    with suppress(OSError):  # another run has just claimed it
        folder.rmdir()
