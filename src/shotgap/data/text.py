"""Text files as people's tools save them, and CSV that a spreadsheet will not run."""

import codecs
import csv
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from shotgap.messages import InputError
from shotgap.storage.atomic import replacing

# Quotes already in front are matched too, so that guarding can always be undone.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def read_text(path: Path) -> str:
    raw = path.read_bytes()
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in raw[:200]:
        encodings = ["utf-16-be" if raw[:200:2].count(0) > raw[1:200:2].count(0) else "utf-16-le"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            return raw.decode(encoding).rstrip("\x1a")
        except UnicodeDecodeError:
            continue
    raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")


def guard_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguard_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


@contextmanager
def writing_csv(path: Path, header: Sequence[str]) -> Iterator[Callable[[Sequence[str]], None]]:
    """Yield a function that writes one row. The path "-" is standard output."""
    with ExitStack() as stack:
        file = sys.stdout
        if str(path) != "-":
            file = stack.enter_context(stack.enter_context(replacing(path)).open("w", encoding="utf-8", newline=""))
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n")
        writer.writerow(header)
        yield lambda cells: writer.writerow([guard_cell(cell) for cell in cells])
