"""The cache folder. Everything in it can be made again from the user's own files, so it heals and keeps to a size."""

import gc
import hashlib
import math
import os
import re
import uuid
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Literal, Self, get_args

import platformdirs
from filelock import FileLock, Timeout

from shotgap._utils.messages import InputError, note, require
from shotgap._utils.storage.atomic import naming_full_disk, remove, remove_drafts, write_text
from shotgap._utils.storage.signals import unwinding_when_terminated

Shelf = Literal["features", "pixels", "archives", "tunings"]  # the last has unfinished distillations

DEFAULT_LIMIT_GB = 20

_SEAL = "seal"  # the size and checksum of an entry's content, written after it
_OWN_NAME = re.compile(r"[0-9a-f]{24}\b")  # how every entry's name starts
_CHUNK_BYTES = 2**20
_OWNER_ONLY, _READABLE_BY_ALL = 0o700, 0o755


def cache_root() -> Path:
    return Path(os.environ.get("SHOTGAP_CACHE") or platformdirs.user_cache_dir("shotgap"))


def size_limit() -> float:
    """In bytes."""
    text, gigabytes = os.environ.get("SHOTGAP_CACHE_GB") or DEFAULT_LIMIT_GB, math.nan
    with suppress(ValueError):
        gigabytes = float(text)
    require(gigabytes >= 0, f"SHOTGAP_CACHE_GB is {text}. Set it to a number of gigabytes, such as 50, or to inf.")
    return gigabytes * 1e9


def private_folder(name: str) -> Path:
    """A folder in the cache that only its owner can open: features and pixels give the user's photos away.

    It is made where the cache can be written. Each is closed by itself, since SHOTGAP_CACHE may hold other things.
    """
    folder = cache_root() / name
    with suppress(OSError):
        cache_root().mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
        folder.mkdir(_OWNER_ONLY, exist_ok=True)
        if folder.stat().st_mode & 0o777 == _READABLE_BY_ALL:  # and not shared with a group on purpose
            folder.chmod(_OWNER_ONLY)
    return folder


def shelf(name: Shelf) -> Path:
    folder = private_folder(name)
    if not folder.is_dir():
        with writing_cache():  # says why it cannot be made
            folder.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
    return folder


def file_key(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


class Entry:
    """One thing on a shelf, which no process removes until this object is closed or forgotten.

    Its folder holds the `content`, and a locked *lease* file for each user. Making that file also marks the folder
    as recently used.
    """

    def __init__(self, shelf_name: Shelf, name: str) -> None:
        size_limit()  # refuses a bad one before the work
        self._folder = private_folder(shelf_name) / name
        self.content = self._folder / "content"
        lease = FileLock(self._folder / f"{uuid.uuid4().hex}.lease", thread_local=False)
        with suppress(OSError), _cache_lock():  # a read-only cache can still be read
            self._folder.mkdir(parents=True, exist_ok=True)
            lease.acquire()
        self._release = weakref.finalize(self, _give_up, lease)

    def close(self) -> None:
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def is_whole(self) -> bool:
        try:
            return (self._folder / _SEAL).read_bytes() == _seal_of(self.content).encode()
        except OSError:
            return False

    def ensure(self, make: Callable[[Path], object]) -> Path:
        """The content, a file or a folder, which `make` writes if it is missing or damaged."""
        if self.is_whole():
            return self.content
        with writing_cache(), unwinding_when_terminated(), FileLock(self._folder / "making.lock"):
            if self.is_whole():  # another process made it while this one waited
                return self.content
            if (self._folder / _SEAL).exists():
                note(f"{self._folder} is damaged, so it is made again.")
            self.distrust()
            remove(self.content)
            try:
                make(self.content)
                write_text(self._folder / _SEAL, _seal_of(self.content))
            except BaseException:
                remove(self.content)
                raise
        trim_cache()
        return self.content

    def distrust(self) -> None:
        """Those who have the content may go on, and the next user makes it again."""
        (self._folder / _SEAL).unlink(missing_ok=True)


def keep_for(user: object, path: Path) -> None:
    """If the path lies in the cache, hold its entry for as long as `user` lives."""
    for name in get_args(Shelf):
        if path.is_relative_to(folder := cache_root() / name) and path != folder:
            weakref.finalize(user, Entry.close, Entry(name, path.relative_to(folder).parts[0]))


def trim_cache() -> None:
    """Keep what is in use, and then the most recently used entries that fit the limit."""
    room = size_limit()
    with suppress(OSError), _cache_lock():  # housekeeping never fails a command
        for name in get_args(Shelf):
            remove_drafts(cache_root() / name)
        entries = _entries()
        in_use = set(filter(_is_in_use, entries))
        for entry in sorted(entries, key=lambda entry: (entry in in_use, _last_use(entry)), reverse=True):
            size = _recorded_size(entry)
            if size <= room and (size or entry.is_file()):  # an empty folder is what a failure left
                room -= size
            elif entry not in in_use:
                with suppress(OSError):
                    remove(entry)


def clear_shelves() -> list[Path]:
    """Returns the entries that stay because a running command uses them."""
    if not _entries():
        return []
    gc.collect()  # so that this process gives up what it no longer uses
    try:
        with _cache_lock():
            in_use = list(filter(_is_in_use, _entries()))
            for entry in set(_entries()) - set(in_use):
                remove(entry)
            for name in get_args(Shelf):
                remove_drafts(cache_root() / name, older_than_seconds=0)
    except OSError as error:
        raise InputError(
            f"The cache cannot be cleared: {error.filename}: {error.strerror}. "
            f"Make {cache_root()} writable, or remove it as its owner."
        ) from error
    return in_use


def shelf_sizes() -> dict[str, int]:
    """Bytes on each shelf."""
    return {name: sum(map(_size, _entries_on(name))) for name in get_args(Shelf)}


def _entries() -> list[Path]:
    return [entry for name in get_args(Shelf) for entry in _entries_on(name)]


def _entries_on(name: Shelf) -> list[Path]:
    """Only our own: SHOTGAP_CACHE may name a folder in which the user keeps `features` or `archives` of theirs."""
    return [entry for entry in (cache_root() / name).glob("*") if _OWN_NAME.match(entry.name)]


def _cache_lock() -> AbstractContextManager[object]:
    """Held to take a lease or to remove an entry, so that neither comes between the other's look and its act."""
    return FileLock(cache_root() / ".shotgap.lock")


@contextmanager
def writing_cache() -> Iterator[None]:
    nearest = next(folder for folder in (cache_root(), *cache_root().absolute().parents) if folder.exists())
    require(
        nearest.is_dir() and os.access(nearest, os.W_OK),
        f"The cache in {cache_root()} cannot be written. Set SHOTGAP_CACHE to a folder that you can write to.",
    )
    with naming_full_disk(f"the cache in {cache_root()}", "Free some space there, or set SHOTGAP_CACHE"):
        yield


def _give_up(lease: FileLock) -> None:
    lease.release()
    with suppress(OSError):
        Path(lease.lock_file).unlink()


def _is_in_use(entry: Path) -> bool:
    for file in entry.glob("*.lease"):
        try:
            with FileLock(file, timeout=0):
                pass  # its process was killed
        except (Timeout, PermissionError):  # the second is another user's
            return True
    return False


def _last_use(entry: Path) -> float:
    """A plain file, such as a download, is used by being read."""
    status = entry.stat()
    return status.st_mtime if entry.is_dir() else max(status.st_mtime, status.st_atime)


def _recorded_size(entry: Path) -> int:
    """The seal spares a walk through an archive of a million files."""
    try:
        return int((entry / _SEAL).read_bytes().split()[0])
    except (OSError, ValueError, IndexError):
        return _size(entry)


def _size(path: Path) -> int:
    size = 0
    for file in _files_in(path):
        with suppress(FileNotFoundError):  # another process has just removed it
            size += file.stat().st_size
    return size


def _seal_of(content: Path) -> str:
    size = checksum = 0
    for file in _files_in(content):
        checksum = zlib.crc32(os.fsencode(file.relative_to(content)), checksum)
        with file.open("rb") as opened:
            while chunk := opened.read(_CHUNK_BYTES):
                size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
    return f"{size} {checksum:08x}\n"


def _files_in(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(Path(top, name) for top, _, names in os.walk(path) for name in names)
