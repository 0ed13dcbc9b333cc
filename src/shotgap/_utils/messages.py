"""Everything shotgap says beside its results: errors, warnings, notes and progress."""

import logging
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

logger = logging.getLogger("shotgap")

MISSING = "n/a"

_SECONDS_BETWEEN_LOG_LINES = 30

_spells_flags = ContextVar("spells_flags", default=False)
_is_silenced = ContextVar("is_silenced", default=False)


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the way out."""

    def __str__(self) -> str:
        return printable(super().__str__())


@contextmanager
def spelling_flags() -> Iterator[None]:
    """Inside the block, messages name options as the command line spells them."""
    token = _spells_flags.set(True)
    try:
        yield
    finally:
        _spells_flags.reset(token)


def option(name: str, value: object = None) -> str:
    """An option as the reader would type it: `--image-size 9` on the command line, and `image_size=9` in Python."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif hasattr(value, "tolist"):  # NumPy's numbers print with their type
        value = value.tolist()
    if not _spells_flags.get():
        return f"`{name}`" if value is None else f"{name}={value!r}"
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is True:
        return flag
    if value is False:
        return f"--no-{flag[2:]}"
    return f"{flag} {','.join(map(str, value)) if isinstance(value, list | tuple) else value}"


def command(name: str) -> str:
    """Likewise for a command, which is a function in Python."""
    return f"`shotgap {name}`" if _spells_flags.get() else f"shotgap.{name}()"


def command_line(words: Iterable[str]) -> str:
    """A command to be pasted into this system's shell."""
    return " ".join(map(_quoted_for_windows, words)) if sys.platform == "win32" else shlex.join(words)


def _quoted_for_windows(word: str) -> str:
    """Double quotes are the only kind that both cmd and PowerShell know."""
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    # A program halves the backslashes that stand before a quote.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'


def note(text: str) -> None:
    if not _is_silenced.get():
        logger.info(printable(text))


def warn(text: str) -> None:
    if not _is_silenced.get():
        logger.warning(printable(text))


@contextmanager
def silenced() -> Iterator[None]:
    """Inside the block, this thread gives no notes or warnings."""
    token = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(token)


@contextmanager
def quiet_loggers(*loggers: logging.Logger | str) -> Iterator[None]:
    """Let only errors through from other libraries' loggers, and then give them back their levels."""
    named = [logging.getLogger(one) if isinstance(one, str) else one for one in loggers]
    levels = {one: one.level for one in named}
    for one in named:
        one.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for one, level in levels.items():
            one.setLevel(level)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Yield a list that fills with the warnings given inside the block. Each is shown only the first time."""
    warnings: list[str] = []

    def record(entry: logging.LogRecord) -> bool:
        if entry.levelno < logging.WARNING:
            return True
        is_new = entry.getMessage() not in warnings
        if is_new:
            warnings.append(entry.getMessage())
        return is_new

    logger.addFilter(record)
    try:
        yield warnings
    finally:
        logger.removeFilter(record)


def printable(text: str) -> str:
    """A file name can hold control codes, which a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def first_few(names: Iterable[object], limit: int = 8) -> str:
    """The first few names and a count of the rest."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def in_a_list(phrases: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def cause_of(error: BaseException) -> str:
    """A library's error, short enough to quote."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]


def percent(rate: float | None) -> str:
    return MISSING if rate is None else f"{100 * rate:.1f}"


def count(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{number:,} {noun if number == 1 else plural}"


@contextmanager
def progress(
    title: str, total: int, done: int = 0, cost_of_first: Callable[[int], float] = float
) -> Iterator[Callable[[int], None]]:
    """Yield a function that records finished work: a bar on a terminal, an occasional line in a log.

    Where some items take longer than others, the time left goes by `cost_of_first(so_many)`.
    """
    if not (sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)):
        yield _ProgressLog(title, total, done, cost_of_first)
        return
    counter = TextColumn(f"{{task.fields[done]:{len(str(total))}}}/{total}", style="progress.download")
    columns = TextColumn("{task.description}", markup=False), BarColumn(), counter, TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(title), total=cost_of_first(total), completed=int(cost_of_first(done)), done=done)

        def advance(amount: int) -> None:
            nonlocal done
            done += amount
            bar.update(task, completed=cost_of_first(done), done=done)

        yield advance


class _ProgressLog:
    def __init__(self, title: str, total: int, done: int, cost_of_first: Callable[[int], float]) -> None:
        self.title, self.total, self.cost_of_first = title, total, cost_of_first
        self.done = self.done_at_start = done
        self.started = self.last_line = time.monotonic()

    def __call__(self, amount: int) -> None:
        self.done += amount
        now = time.monotonic()
        if now - self.last_line >= _SECONDS_BETWEEN_LOG_LINES and self.done > self.done_at_start:
            before, so_far, in_all = map(self.cost_of_first, (self.done_at_start, self.done, self.total))
            left = (now - self.started) / (so_far - before) * (in_all - so_far)
            note(f"{self.title}: {self.done:,} of {self.total:,}, {timedelta(seconds=round(left))} left")
            self.last_line = now
