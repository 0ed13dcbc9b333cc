"""JSON with a format version."""

import json
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from shotgap._utils.messages import InputError, require
from shotgap._utils.storage.atomic import write_text

FORMAT = 1  # of feature files, grids, ONNX metadata and the --json documents
FOLDER_FORMAT = 3  # of RUN and MODEL folders

Json = dict[str, Any]
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


def check_format(document: object, origin: object, newest: int = FORMAT) -> Json:
    version = document.get("format") if isinstance(document, dict) else None
    if not isinstance(document, dict) or not isinstance(version, int):
        raise InputError(f"{origin} has no format version, so shotgap did not write it.")
    require(
        version <= newest,
        f"{origin} has format {version}, and this shotgap reads formats up to {newest}. Upgrade shotgap.",
    )
    return document


def write_document(path: Path, document: Json) -> None:
    write_text(path, json.dumps({"format": FORMAT, **document}, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_document(path: Path, newest: int = FORMAT) -> Json:
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({error}). Copy it again from its source.") from error
    return check_format(document, path, newest)


class Stored(BaseModel):
    """A part of a RUN's or MODEL's JSON. Every value is checked as it is read."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, document: Json, origin: Path) -> Self:
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise InputError(
                f"{origin} is damaged, at `{where}`: {first['msg']}. Copy it again from its source."
            ) from error

    def write(self, path: Path) -> None:
        write_document(path, {"format": FOLDER_FORMAT, **self.model_dump(mode="json", by_alias=True)})
