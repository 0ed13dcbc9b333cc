"""RUN and MODEL folders: one writer at a time, and whole at every instant.

Several files cannot be renamed at once. So the JSON document decides: it holds the checksum of each other file.
New files are first *staged* beside the old ones, under names made from their checksums. Replacing the document is
then the one step that turns the old folder into the new, and the staged files take their usual names after it.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from shotgap._utils.messages import InputError, option
from shotgap._utils.storage.atomic import STAGED, naming_full_disk, put_in_place, remove_drafts, replacing
from shotgap._utils.storage.locks import locked
from shotgap._utils.storage.signals import unwinding_when_terminated

LOCK_FILE = ".shotgap.lock"

Content = TypeVar("Content")


@contextmanager
def claimed(folder: Path, keyword: str = "out") -> Iterator[None]:
    """Refuse any other writer until the block ends."""
    new_folders = [place for place in (folder, *folder.parents) if not place.exists()]
    refusal = f"Another command is writing {folder}. Wait for it to end, or choose another {option(keyword)}."
    with unwinding_when_terminated(), ExitStack() as stack:
        stack.callback(_remove_if_empty, new_folders)
        with naming_full_disk(folder):
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder / LOCK_FILE, refusal))
        remove_drafts(folder, older_than_seconds=0)
        yield


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


def replace_files(
    folder: Path, contents: Mapping[str, bytes], write_document: Callable[[dict[str, str]], None]
) -> None:
    """In a claimed folder. `write_document` is given each file's SHA-256, and must replace the document atomically."""
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    staged = {name: _staged(folder / name, checksum) for name, checksum in checksums.items()}
    # One that is here already may belong to the old document, whose writer was killed before its last renames.
    new_files = [file for file in staged.values() if not file.exists()]
    try:
        for name, content in contents.items():
            with replacing(staged[name]) as draft, naming_full_disk(folder / name):
                draft.write_bytes(content)
        write_document(checksums)
    except OSError:  # so the document is still the old one
        for file in new_files:
            file.unlink(missing_ok=True)
        raise
    for name, file in staged.items():
        with naming_full_disk(folder / name):
            put_in_place(file, folder / name)
    for file in folder.iterdir():
        if STAGED.fullmatch(file.name):
            file.unlink()


def current_file(path: Path, checksum: str | None) -> Path:
    """Where the file with that checksum is: still staged, if its writer has not yet renamed it."""
    return _staged(path, checksum) if checksum and _staged(path, checksum).exists() else path


def read_steadily(document: Path, read: Callable[[], Content]) -> Content:
    """Read again if the folder was replaced between its document and its other files, which looks like damage."""
    while True:
        before = _state_of(document)
        try:
            return read()
        except InputError:
            if _state_of(document) == before:
                raise


def _staged(path: Path, checksum: str) -> Path:
    return path.with_name(f"{path.name}.{checksum[:16]}.staged")


def _state_of(document: Path) -> set[tuple[str, int, int]]:
    state = set()
    for file in (document, *document.parent.glob("*.staged")):
        with suppress(OSError):
            state.add((file.name, file.stat().st_ino, file.stat().st_mtime_ns))
    return state
