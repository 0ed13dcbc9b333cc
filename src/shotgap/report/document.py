"""What every command returns: plain data that the terminal, JSON and a notebook all render."""

import io
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from rich.console import Console, RenderableType

from shotgap.data.collection import Collection
from shotgap.report.blocks import Block, as_html, for_terminal
from shotgap.storage.documents import FORMAT, Json


@dataclass(frozen=True, kw_only=True, repr=False)
class Document:
    warnings: list[str]

    def blocks(self) -> list[Block]:
        raise NotImplementedError

    def to_dict(self) -> Json:
        """The document that `--json` prints."""
        return {"format": FORMAT, **plain(self)}

    def __rich__(self) -> RenderableType:
        return for_terminal(self.blocks())

    def __str__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=120, force_jupyter=False, color_system=None).print(self.__rich__())
        return text.getvalue().rstrip()

    def _repr_html_(self) -> str:
        return as_html([*self.blocks(), *(f"Warning: {warning}" for warning in self.warnings)])


def plain(value: Any) -> Any:
    """As JSON's types. Fields marked `repr=False` are live objects for Python callers, and are left out."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value) if field.repr}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.item() if hasattr(value, "item") else value


@dataclass(frozen=True)
class DataSummary:
    classes: int
    images: int
    split: str | None
    fingerprint: str

    @classmethod
    def of(cls, data: Collection, split: str | None = None) -> "DataSummary":
        return cls(len(data.classes), len(data), split, data.fingerprint)


@dataclass(frozen=True)
class Settings:
    seed: int
    query: int
    protocol: str
    episodes_per_task: int
    transductive: bool
    method: str | None  # the transductive one
    dirichlet: float | None
    distractors: float
    includes_learned: bool  # whether images that the encoder was trained on were scored
    preprocessing: Json | None
