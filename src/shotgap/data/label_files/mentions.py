"""Whether a file of any kind and size names some images, judged without parsing it or holding it in memory."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

_PIECE, _OVERLAP = 2**20, 256  # bytes
_TO_WORDS = bytes(byte if re.match(rb"[\w.]", bytes([byte])) else 32 for byte in range(256)).lower()


def words_for(images: Iterable[Path]) -> set[bytes]:
    """The last word of each name, as text, JSON or a server spells it. A bare number could be anything."""
    names = {name for image in images for name in (image.name, image.stem)}
    spellings = (
        spelling
        for name in names
        for spelling in {name, json.dumps(name), quote(name, errors="replace"), name.replace(" ", "_")}
    )
    words = (word for spelling in spellings for word in _words(spelling.encode(errors="replace"))[-1:])
    return {word for word in words if len(word) > 2 and not word.isdigit()}


def mentions(file: Path, words: set[bytes], at_least: int) -> bool:
    found: set[bytes] = set()
    with file.open("rb") as content:
        end = b""
        while len(found) < at_least and (piece := content.read(_PIECE)):
            found |= words.intersection(_words(end + piece))
            end = piece[-_OVERLAP:]
    return len(found) >= at_least


def _words(text: bytes) -> list[bytes]:
    return text.translate(_TO_WORDS, delete=b"\0").split()  # without the zeros of UTF-16
