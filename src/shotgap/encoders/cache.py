"""The feature cache: one SQLite file for each backbone, with a table for each feature, keyed by image content."""

import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from shotgap._utils.messages import note, warn
from shotgap._utils.storage.cache import Entry, cache_root, trim_cache
from shotgap.data.dataset import Array
from shotgap.encoders.pooling import OUTPUT, versioned

Vectors = dict[str, dict[int, bytes]]  # by pooled feature, and then by digest

_DECODING = 1  # raise it when a change to decoding or resizing changes the pixels
_KEYS_PER_QUERY = 900
_WAIT_SECONDS = 120
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class FeatureFile:
    """Each write is its own transaction, so an interrupted run keeps its work and processes can share the file.

    Nothing that goes wrong with it stops a command. A row that fails its checksum is missing, a damaged file is
    begun again, and one that cannot be written is left alone.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._can_write = True
        self.has_grown = False

    def load(self, name: str, digests: Sequence[int]) -> dict[int, bytes]:
        found: dict[int, bytes] = {}

        def select(connection: sqlite3.Connection) -> None:
            table = _table(connection, name)
            for start in range(0, len(digests), _KEYS_PER_QUERY):
                keys = digests[start : start + _KEYS_PER_QUERY]
                query = f"SELECT digest, checksum, vector FROM {table} WHERE digest IN ({','.join('?' * len(keys))})"
                for digest, checksum, vector in connection.execute(query, keys):
                    if isinstance(vector, bytes) and checksum == _checksum(name, digest, vector):
                        found[digest] = vector

        self._attempt(select)
        return found

    def store(self, vectors: Vectors) -> None:
        def insert(connection: sqlite3.Connection) -> None:
            with connection:
                for name, own in vectors.items():
                    rows = ((digest, _checksum(name, digest, vector), vector) for digest, vector in own.items())
                    connection.executemany(f"REPLACE INTO {_table(connection, name)} VALUES (?, ?, ?)", rows)
            self.has_grown = True

        if self._can_write:
            self._attempt(insert)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _attempt(self, use: Callable[[sqlite3.Connection], None], may_heal: bool = True) -> None:
        try:
            if self._connection is None:
                self._connection = sqlite3.connect(self._path, timeout=_WAIT_SECONDS)
                self._connection.execute("PRAGMA synchronous = NORMAL")
            use(self._connection)
        except (sqlite3.Error, UnicodeError) as error:  # the second where SQLite quotes a damaged file
            self.close()
            if may_heal and getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE:
                note(f"The feature cache {self._path.parent} is damaged, so it is begun again.")
                with suppress(OSError):
                    self._path.unlink()
                self._attempt(use, may_heal=False)
            elif self._can_write:
                self._can_write = False
                warn(
                    f"The cache in {cache_root()} cannot be written ({error}), so new features are not kept. "
                    "Make room there, or set SHOTGAP_CACHE to a folder that you can write to."
                )


class FeatureCache:
    """The features of one call. They wait in memory, so that no fault of the file can take them back."""

    def __init__(self, file: FeatureFile | None, pooled_names: Sequence[str]) -> None:
        self._file = file
        self._held: Vectors = {name: {} for name in (OUTPUT, *pooled_names)}

    def has(self, digests: Array) -> Array:
        """Whether each image has every pooled feature here."""
        keys = digests.tolist()
        present = [[key in held for key in keys] for held in (self._loaded(name, keys) for name in self._held)]
        return np.asarray(np.all(present, axis=0))

    def read(self, digests: Array) -> dict[str, Array]:
        """A matrix for each pooled feature. Every one of the images must be here, and nothing stays in memory."""
        keys, matrices = digests.tolist(), {}
        for name in self._held:
            held = self._loaded(name, keys)
            matrices[name] = np.stack([np.frombuffer(held[key], "<f4") for key in keys])
            held.clear()
        return matrices

    def write(self, digests: Array, matrices: Mapping[str, Array], lasting: bool = True) -> None:
        """Without `lasting`, they serve this call alone. So do features that are not finite."""
        keys = digests.tolist()
        vectors = {
            name: dict(zip(keys, (row.tobytes() for row in matrices[name].astype("<f4")), strict=True))
            for name in self._held
        }
        self.add(vectors, lasting and all(np.isfinite(matrices[name]).all() for name in self._held))

    def add(self, vectors: Vectors, lasting: bool = True) -> None:
        for name, own in vectors.items():
            self._held[name] |= own
        if lasting and self._file is not None:
            self._file.store(vectors)

    def vectors(self, digests: Array) -> Vectors:
        """What another process's cache can `add`. Images that are not here are left out."""
        keys = digests[self.has(digests)].tolist()
        return {name: {key: held[key] for key in keys} for name, held in self._held.items()}

    def _loaded(self, name: str, keys: Sequence[int]) -> dict[int, bytes]:
        held = self._held[name]
        if self._file is not None:
            held |= self._file.load(name, [key for key in keys if key not in held])
        return held


@contextmanager
def open_cache(fingerprint: str | None, pooled_names: Sequence[str] = ()) -> Iterator[FeatureCache]:
    """Without a fingerprint, the cache lasts only as long as the block."""
    if fingerprint is None:
        yield FeatureCache(None, pooled_names)
        return
    with open_file(fingerprint) as file:
        yield FeatureCache(file, pooled_names)


@contextmanager
def open_file(fingerprint: str) -> Iterator[FeatureFile]:
    with Entry("features", f"{fingerprint}-{_DECODING}") as entry, closing(FeatureFile(entry.content)) as file:
        yield file
    if file.has_grown:
        trim_cache()


def _table(connection: sqlite3.Connection, name: str) -> str:
    table = '"' + versioned(name).replace('"', '""') + '"'
    connection.execute(f"CREATE TABLE IF NOT EXISTS {table} (digest INTEGER PRIMARY KEY, checksum, vector)")
    return table


def _checksum(name: str, digest: int, vector: bytes) -> int:
    """SQLite checks its own structure, and not what the rows hold."""
    return zlib.crc32(vector, zlib.crc32(f"{name} {digest}".encode()))
