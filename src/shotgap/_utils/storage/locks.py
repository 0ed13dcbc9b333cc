"""One writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from shotgap._utils.messages import InputError


@contextmanager
def locked(lock_file: Path, refusal: str) -> Iterator[None]:
    """Refuse any other taker until the block ends. The system frees the lock of a process that is killed."""
    lock = FileLock(lock_file, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(refusal) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot while it is open, and there filelock does it
            lock_file.unlink()
        lock.release()
