"""Stepping in before every change that the code makes to a folder, by whatever call it makes it."""

import errno
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

_CHANGES = {"open", "os.rename", "os.remove", "os.rmdir", "os.mkdir"}
_watchers = []


def _audit(event, arguments):
    if _watchers and event in _CHANGES and isinstance(arguments[0], str | Path):
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        watcher = _watchers.pop()  # so that it does not see its own work
        try:
            watcher(event, Path(arguments[0]), event == "open" and bool(arguments[2] & os.O_TRUNC))
        finally:
            _watchers.append(watcher)


sys.addaudithook(_audit)


@contextmanager
def before_each_change(folder, step_in):
    # shutil.rmtree names what it removes relative to the folder that holds it.
    _watchers.append(
        lambda event, path, truncates: (
            (path.is_relative_to(folder) or (event in ("os.remove", "os.rmdir") and not path.is_absolute()))
            and step_in(event, path, truncates)
        )
    )
    try:
        yield
    finally:
        _watchers.pop()


def left_by_kills(folder, write):
    """A copy of the folder as a kill would leave it before each change, and inside each write. No clean-up ran."""
    copies = []

    def copy():
        copies.append(folder.with_name(f"{folder.name}-killed-{len(copies)}"))
        return shutil.copytree(folder, copies[-1])

    def kill(_, path, truncates):
        if folder.exists():
            copy()
            if truncates:
                (copy() / path.relative_to(folder)).write_bytes(b"cut")

    with before_each_change(folder, kill):
        write()
    return copies


@contextmanager
def disk_full_at(folder, number=0):
    """That write or rename fails, counted from zero. Yields the list of those that were tried."""
    tried = []

    def fail(event, path, truncates):
        if (truncates or event == "os.rename") and not path.name.endswith((".lock", ".lease")):
            tried.append(path)
            if len(tried) == number + 1:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with before_each_change(folder, fail):
        yield tried


@contextmanager
def read_only(folder):
    """Permissions do not bind root, whom the tests may run as."""

    def refuse(event, path, _):
        if not (event == "os.mkdir" and path.is_dir()):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))

    with before_each_change(folder, refuse):
        yield


def names_in(folder):
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("*"))


def overwrite(file, start, content):
    with file.open("r+b") as opened:
        opened.seek(start)
        opened.write(content)
