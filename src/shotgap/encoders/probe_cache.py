"""What was found out about one set of weights, kept so that no later command has to build or hash them to know it."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from shotgap._utils.messages import InputError
from shotgap._utils.storage.atomic import write_text
from shotgap._utils.storage.cache import private_folder
from shotgap.encoders.fingerprints import fingerprint

_RULES = 1  # raise it when a change to the code would change an answer

Answer = TypeVar("Answer")


class ProbeCache:
    """Questions and answers are plain JSON."""

    def __init__(self, source: object = None) -> None:
        """`source` must change whenever the weights do. Without one, the answers last as long as this object."""
        self._source = source
        self._answers: dict[str, Any] = {}

    def answer(self, question: object, find: Callable[[], Answer]) -> Answer:
        known: Answer | None = self.known(question)
        if known is None:
            known = find()
            self.keep(question, known)
        return known

    def known(self, question: object) -> Any:
        key = self._key(question)
        if key not in self._answers and self._source is not None:
            with suppress(OSError, ValueError):  # missing or damaged, so it is found again
                self._answers[key] = json.loads(_file(key).read_bytes())
        return self._answers.get(key)

    def keep(self, question: object, answer: object) -> None:
        key = self._key(question)
        self._answers[key] = answer
        if self._source is not None:
            with suppress(OSError, InputError):  # a cache that cannot be written only costs time
                write_text(_file(key), json.dumps(answer))

    def _key(self, question: object) -> str:
        return fingerprint([self._source, self._source and _versions(), _RULES, question], ())


def _file(key: str) -> Path:
    return private_folder("features") / f"{key}.json"


@cache
def _versions() -> list[str]:
    return [version(package) for package in ("shotgap", "timm", "torch", "transformers")]
