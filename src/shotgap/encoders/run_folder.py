"""A RUN folder, as it is read. `research/training/run_writer.py` writes it."""

from pathlib import Path
from typing import Literal

from pydantic import Field
from torch import nn

from shotgap._utils.messages import InputError, command
from shotgap._utils.storage.documents import FOLDER_FORMAT, Json, Sha256, Stored, read_document
from shotgap._utils.storage.folders import read_steadily
from shotgap._utils.storage.weights import read_weights
from shotgap.encoders.backbones import built_in_names
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.stored import WEIGHTS_FILE, StoredEncoder, Weights, unpack

RUN_FILE = "run.json"


class StoredData(Stored):
    classes: int
    images: int
    fingerprint: str


class StoredStart(Stored):
    encoder: str
    fingerprint: str | None
    aliases: list[str] = Field(default_factory=list)

    def is_same_as(self, other: "StoredStart") -> bool:
        shared = {self.fingerprint, *self.aliases} & {other.fingerprint, *other.aliases}
        return self.encoder == other.encoder and bool(shared)


class StoredRun(Stored):
    finished: bool
    data: StoredData
    start: StoredStart
    trains: Literal["backbone", "adapter"]
    held_out: Literal["classes", "images"]
    recipe: Json
    seed: int
    split_seed: int

    # Once it is finished
    chosen: Json = Field(default_factory=dict)
    candidates: list[Json] = Field(default_factory=list)
    seconds: float = 0.0
    hardware: list[str] = Field(default_factory=list)  # format 1 has none
    encoder: StoredEncoder | None = None
    sha256: dict[str, Sha256] = Field(default_factory=dict)  # by file; format 1 has none


def read_run(folder: Path) -> StoredRun:
    return StoredRun.checked(read_document(folder / RUN_FILE, FOLDER_FORMAT), folder / RUN_FILE)


def read_finished(folder: Path, name: str) -> tuple[StoredEncoder, Weights, str | None]:
    """The run's encoder, the tensors in its file of that name, and that file's checksum."""

    def read() -> tuple[StoredEncoder, Weights, str | None]:
        run = read_run(folder)
        if not run.finished or run.encoder is None:
            raise InputError(f"{folder} is an unfinished run. Repeat the same {command('train')} to finish it.")
        return run.encoder, read_weights(folder / name, run.sha256.get(name))[0], run.sha256.get(name)

    return read_steadily(folder / RUN_FILE, read)


def load_run(folder: Path, module: nn.Module | None = None) -> Encoder:
    document, tensors, checksum = read_finished(folder, WEIGHTS_FILE)
    encoder = unpack(document, tensors, folder, module, checksum)
    encoder.name = run_name(folder)
    return encoder


def run_name(folder: Path) -> str:
    """The path, spelled so that it cannot be taken for a built-in backbone."""
    return f"./{folder}" if str(folder) in built_in_names() else str(folder)
