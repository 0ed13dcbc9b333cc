"""Whether a file of any kind and size names some images, judged without parsing it or holding it in memory."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

from shotgap.data.folder_names import is_filler

_PIECE, _OVERLAP = 2**20, 256  # bytes
_TO_WORDS = bytes(byte if re.match(rb"[\w.]", bytes([byte])) else 32 for byte in range(256)).lower()
_TO_PATHS = bytes(ord("/") if byte in b"/\\" else _TO_WORDS[byte] for byte in range(256))


def words_for(images: Iterable[Path]) -> set[bytes]:
    """The last word of each name, as text, JSON or a server spells it. A bare number could be anything."""
    names = {name for image in images for name in (image.name, image.stem)}
    spellings = (
        spelling
        for name in names
        for spelling in {name, json.dumps(name), quote(name, errors="replace"), name.replace(" ", "_")}
    )
    words = (word for spelling in spellings for word in _words(spelling.encode(errors="replace"))[-1:])
    return {word for word in words if _is_telling(word)}


def mentions(file: Path, words: set[bytes], at_least: int) -> bool:
    found: set[bytes] = set()
    for piece in _pieces(file):
        found |= words.intersection(_words(piece))
        if len(found) >= at_least:
            return True
    return False


def mentions_in(file: Path, words: set[bytes], folders: set[bytes]) -> bool:
    """Whether it has any of the words, other than in a folder of another name. Every camera has an IMG_0001."""
    paths = (path.rpartition(b"/") for piece in _pieces(file) for path in _words(piece, _TO_PATHS))
    parents = (parent.rstrip(b"/").rpartition(b"/")[2] for parent, _, name in paths if name in words)
    return any(one in folders or not _is_telling(one) or is_filler(one.decode()) for one in parents)


def _pieces(file: Path) -> Iterator[bytes]:
    with file.open("rb") as content:
        end = b""
        while piece := content.read(_PIECE):
            yield end + piece
            end = re.split(rb'["\n]', piece[-_OVERLAP:], maxsplit=1)[-1]  # from where no path is cut in two


def _is_telling(word: bytes) -> bool:
    return len(word) > 2 and not word.isdigit()


def _words(text: bytes, table: bytes = _TO_WORDS) -> list[bytes]:
    return text.translate(table, delete=b"\0").split()  # without the zeros of UTF-16
