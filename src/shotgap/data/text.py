"""Text files as people's tools save them, and CSV that a spreadsheet will not run."""

import codecs
import csv
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shotgap._utils.messages import InputError, option, printable, warn
from shotgap._utils.storage.atomic import naming_full_disk, replacing

# The letters beyond ASCII of French, German, Spanish, Portuguese, Italian and Catalan, and the Nordic languages.
_WESTERN_ALPHABETS = ("àâæçéèêëîïôœùûüÿ", "äéöüß", "áéíñóúü", "àáâãçéêíóôõú", "àçèéïòóùü", "ì", "åäæéöø")
# Where none of them has such a letter, but another code page has one of its own.
_MISPLACED = re.compile(r"œ[^uidns]|ì.|õ(?!e)|[aeiou]ø|è[aeiouyk]|^è[^r]|ê[kb]|ã(?![oe]|s?$)|^[^àéèåøö]$")
# Anything between ASCII's signs and those that Western text adds to them.
_WORD = re.compile(r"[^\0-@\[-`{-~\xa0\xb4\xd7\u2013-\u201e«»…•°€£©®™±²½µºª¡]+")
# Quotes already in front are matched too, so that guarding can always be undone.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class EncodingError(InputError):
    """Only the user can say what these bytes spell."""


def read_text(path: Path, encoding: str | None = None) -> str:
    """Unicode in any of its forms, and what Excel saves in the West. Any other `encoding` has to be named."""
    content = path.read_bytes()
    form = json.detect_encoding(content)  # by its byte order mark, or by its zeros
    try:
        text = content.decode(encoding if encoding and form == "utf-8" else form)
    except UnicodeError as error:
        text = content.decode("cp1252", "replace")
        if encoding or form != "utf-8" or not is_western(text):
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise EncodingError(
                f"{path} is not text in {encoding or 'UTF-8'}, from line {line}. Save it as UTF-8, or name its "
                f"encoding: {option('encoding', 'cp1252')} for Western Europe, cp1250 for Central Europe, cp1251 "
                "for Cyrillic, gbk, shift_jis, mac_roman and so on."
            ) from error
        warn(f"{path} is not UTF-8, and is read as Windows-1252. If its names look wrong, give {option('encoding')}.")
    return text.removeprefix("\ufeff").rstrip("\x1a")


def is_western(text: str) -> bool:
    """Whether some Western language could spell each word. Any bytes pass for its code page, but hardly for that."""
    words = {word.lower() for word in _WORD.findall(text) if not word.isascii()}
    accents = ({letter for letter in word if not letter.isascii()} for word in words)
    is_spelt = all(any(map(letters.issubset, _WESTERN_ALPHABETS)) for letters in accents)
    return is_spelt and not any(map(_MISPLACED.search, words))


def guard_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguard_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


@contextmanager
def writing_csv(path: Path, header: Sequence[str]) -> Iterator[Callable[[Sequence[str]], None]]:
    """Yield a function that writes one row. The path "-" is standard output, which may end on a terminal."""
    is_shown = str(path) == "-"
    with _standard_output() if is_shown else _new_file(path) as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n")
        writer.writerow(header)
        yield lambda cells: writer.writerow([guard_cell(printable(cell) if is_shown else cell) for cell in cells])


@contextmanager
def _new_file(path: Path) -> Iterator[Any]:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        yield file


@contextmanager
def _standard_output() -> Iterator[Any]:
    """In UTF-8 like any other table, where Windows would redirect it in a code page."""
    is_redirected = hasattr(sys.stdout, "buffer") and not sys.stdout.isatty()
    with naming_full_disk("standard output"):
        sys.stdout.flush()
        yield codecs.getwriter("utf-8")(sys.stdout.buffer, "backslashreplace") if is_redirected else sys.stdout
        sys.stdout.flush()
