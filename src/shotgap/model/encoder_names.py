"""An encoder from the user's disk is named by its path, which a model that is shared must not give away."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from shotgap._utils.messages import InputError
from shotgap._utils.storage.atomic import write_text
from shotgap._utils.storage.cache import private_folder
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.stored import StoredEncoder
from shotgap.encoders.text import reads_text

_ON_THE_HUB = re.compile(r"\w[\w.-]*/[\w.@-]+")
_REMARKS = re.compile(r"(?: \(tuned\)|, trained|:[\w-]+=[^:/\\]*)*\Z")  # what may follow a path in a name


def public_name(name: str) -> str:
    """A name on the hub stays whole. Of a path, only the last part does."""
    source = _REMARKS.sub("", name)
    if _ON_THE_HUB.fullmatch(source) and not os.path.lexists(source) and Path(source).suffix not in (".pth", ".pt"):
        return name
    return re.split(r"[/\\]", source.rstrip("/\\"))[-1] + name.removeprefix(source)


def without_paths(encoder: StoredEncoder) -> StoredEncoder:
    expects = encoder.expects
    if isinstance(expects.get("encoder"), str):  # the one that made a feature file
        expects = expects | {"encoder": public_name(expects["encoder"])}
    return encoder.model_copy(update={"name": public_name(encoder.name), "expects": expects})


def remember_text_folders(encoders: Sequence[Encoder], checksum: str) -> None:
    """For this machine alone. An encoder's text half is not stored, and an update reads new class names with it."""
    with suppress(OSError, InputError):
        folders = {
            place: str(Path(encoder.name).absolute())
            for place, encoder in enumerate(encoders)
            if Path(encoder.name).is_dir() and reads_text(encoder)
        }
        if folders:
            write_text(_record_for(checksum), json.dumps(folders))


def recall_text_folders(encoders: Sequence[Encoder], checksum: str) -> None:
    """Name them by their folders again, if the model with that checksum was saved on this machine."""
    with suppress(OSError, ValueError):
        for place, folder in json.loads(_record_for(checksum).read_bytes()).items():
            encoders[int(place)].name = folder


def _record_for(checksum: str) -> Path:
    return private_folder("text-folders") / checksum[:24]
