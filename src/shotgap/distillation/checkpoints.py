"""What an unfinished distillation keeps in the cache, so that the same command goes on from it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shotgap._utils.messages import InputError
from shotgap._utils.storage.atomic import remove
from shotgap._utils.storage.cache import Entry, writing_cache
from shotgap._utils.storage.tensor_files import read_tensors, write_tensors
from shotgap.encoders.stored import Weights

SECONDS_BETWEEN = 10


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder, self._last = folder, time.monotonic()

    def read(self, stage: str) -> Weights:
        """Empty if there is none, or it is damaged."""
        with suppress(InputError):
            return read_tensors(self._folder / stage)[0]
        return {}

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._last >= SECONDS_BETWEEN

    def write(self, stage: str, state: Weights) -> None:
        with writing_cache():
            write_tensors(self._folder / stage, state)
        self._last = time.monotonic()


@contextmanager
def checkpoints_of(fingerprint: str) -> Iterator[Checkpoints]:
    """They are removed if the block ends well."""
    with Entry("tunings", fingerprint) as entry:
        yield Checkpoints(entry.content)
        with suppress(OSError):
            remove(entry.content)
