"""Writes that either finish or leave the old content alone."""

import errno
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shotgap._utils.messages import InputError, option, printable, require
from shotgap._utils.storage.signals import unwinding_when_terminated

DRAFT = re.compile(r"\.[0-9a-f]{12}\.draft(\.[^.]+)?")
STAGED = re.compile(r".+\.[0-9a-f]{16}\.staged")  # see `storage/folders.py`

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ABANDONED_AFTER_SECONDS = 24 * 3600


class DiskFullError(OSError):
    def __str__(self) -> str:
        return printable(f"Cannot write {self.filename}: {self.strerror}.")


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _NO_ROOM


@contextmanager
def naming_full_disk(place: object, way_out: str = "Free some space there, or choose another place") -> Iterator[None]:
    """The system's own error does not say which disk is full."""
    try:
        yield
    except DiskFullError:
        raise
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise DiskFullError(error.errno, f"{error.strerror}. {way_out}", str(place)) from error


@contextmanager
def draft_beside(target: Path) -> Iterator[Path]:
    """Yield a free path on the target's disk. What is left there is removed, by a later write if this one is killed."""
    draft = target.with_name(f".{uuid.uuid4().hex[:12]}.draft{target.suffix}")
    with unwinding_when_terminated(), naming_full_disk(target):
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            remove_drafts(target.parent)
            yield draft
        finally:
            with suppress(OSError):  # Windows removes no open file, and that must not hide the block's own error
                remove(draft)


def put_in_place(draft: Path, target: Path) -> None:
    """It takes the target's permissions too. A folder needs a target that is absent or empty."""
    if draft.is_file():
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
    if target.exists():
        shutil.copymode(target, draft)
    if draft.is_dir() and target.is_dir():
        target.rmdir()  # which Windows does not do for a rename
    draft.replace(target)


def link_followed(path: Path) -> Path:
    """A rename would replace the link itself, and leave what it points to stale."""
    return path.resolve() if path.is_symlink() else path


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a draft path, which takes the target's place if the block ends well."""
    target = link_followed(target)
    with draft_beside(target) as draft:
        if target.is_file():
            draft.touch(0o600)  # the target may be private, and so its draft is until it takes the target's mode
        yield draft
        put_in_place(draft, target)


def write_text(target: Path, text: str) -> None:
    with replacing(target) as draft:
        draft.write_text(text, encoding="utf-8")


def remove(path: Path) -> None:
    """A file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def remove_drafts(folder: Path, older_than_seconds: float = _ABANDONED_AFTER_SECONDS) -> None:
    """Those that a killed process left. A recent one may be another process's, and still growing."""
    for draft in folder.glob(".*.draft*"):
        with suppress(OSError):  # it is another user's, or has just gone
            if DRAFT.fullmatch(draft.name) and time.time() - draft.lstat().st_mtime >= older_than_seconds:
                remove(draft)


def check_writable(target: Path, *, folder: bool = False) -> None:
    """Fail now, and not after the work, if the output cannot go where the user wants it."""
    if target.exists() and target.is_dir() != folder:
        existing, wanted = ("folder", "file") if target.is_dir() else ("file", "folder")
        raise InputError(f"{target} is a {existing}, and the output is a {wanted}. Choose another name.")
    # /dev/stdout passes for a file while it is redirected to one.
    is_special = (target.exists() and not target.is_file()) or target.absolute().parent == Path("/dev")
    require(folder or not is_special, f"{target} is a device or a pipe, and the output would replace it. Name a file.")
    home = target.absolute() if folder else target.absolute().parent
    nearest = next(place for place in (home, *home.parents) if place.exists())
    require(nearest.is_dir(), f"Cannot write {target}: {nearest} is a file. Choose another place.")
    require(os.access(nearest, os.W_OK), f"Cannot write {target}: {nearest} is read-only. Choose another place.")


def check_unused(folder: Path, *, allow_hidden: bool = False, keyword: str = "out") -> None:
    in_use = any(not STAGED.fullmatch(file.name) for file in folder.glob("[!.]*" if allow_hidden else "*"))
    require(not in_use, f"{folder} holds other files. Choose a new or empty folder for {option(keyword)}.")
