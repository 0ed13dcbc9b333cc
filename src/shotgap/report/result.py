"""What all results have in common: they are plain data, and the terminal, JSON and notebooks show the same figures."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from rich.console import Console, RenderableType

from shotgap._utils.storage.documents import FORMAT, Json
from shotgap.data.dataset import Dataset
from shotgap.inference.pictures import Picture
from shotgap.metrics.intervals import Estimate
from shotgap.report.blocks import Block, Lines, as_html, for_terminal, naming_part


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """It prints as the command does, displays in a notebook, and has the command's `warnings`."""

    warnings: list[str]
    pictures: Sequence[Picture] = field(default=(), repr=False, compare=False)  # that a notebook shows below it

    def to_dict(self) -> Json:
        """The document that `--json` prints. Rates are fractions."""
        return {"format": FORMAT, **plain(self)}

    def blocks(self) -> list[Block]:
        """Its paragraphs and tables."""
        data = getattr(self, "data", None)
        return naming_part(self._blocks(), data and data.split)

    def _blocks(self) -> list[Block]:
        raise NotImplementedError

    def _headlines(self) -> dict[str, object]:
        """What `repr` shows."""
        raise NotImplementedError

    def __repr__(self) -> str:
        shown = (f"{name}={_short(value)}" for name, value in self._headlines().items())
        return f"{type(self).__name__}({', '.join(shown)})"

    def __str__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=120, force_jupyter=False, color_system=None).print(self.__rich__(), crop=False)
        return text.getvalue().rstrip()

    def __rich__(self) -> RenderableType:
        return for_terminal(self.blocks())

    def _repr_html_(self) -> str:
        warnings = (f"Warning: {warning}" for warning in self.warnings)
        return as_html([*self.blocks(), *([Lines([], self.pictures)] if self.pictures else []), *warnings])


def _short(value: object) -> str:
    if isinstance(value, Estimate):
        return f"{value.mean:.3f} ({value.low:.3f} to {value.high:.3f})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_short(item)}" for key, item in value.items()) + "}"
    return f"{value:.3g}" if isinstance(value, float) else repr(value)


def plain(value: Any) -> Any:
    """As JSON's types. Fields marked `repr=False` are live objects for Python callers, and are left out."""
    if is_dataclass(value):
        return {one.name: plain(getattr(value, one.name)) for one in fields(value) if one.repr}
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
    def of(cls, data: Dataset, split: str | None = None) -> "DataSummary":
        return cls(len(data.label_names), len(data), split, data.fingerprint)
