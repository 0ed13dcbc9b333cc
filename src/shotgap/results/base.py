"""What all results have in common."""

from dataclasses import dataclass, fields, is_dataclass
from types import ModuleType
from typing import Any

from shotgap._utils.storage.documents import FORMAT, Json
from shotgap.data.dataset import Dataset
from shotgap.metrics.intervals import Estimate


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """It prints as the command does, displays in a notebook, and has the command's `warnings`."""

    warnings: list[str]

    def to_dict(self) -> Json:
        """The document that `--json` prints. Rates are fractions."""
        return {"format": FORMAT, **plain(self)}

    def blocks(self) -> list[Any]:
        """Its paragraphs and tables."""
        return list(_rendering().blocks_of(self))

    def _headlines(self) -> dict[str, object]:
        """What `repr` shows."""
        raise NotImplementedError

    def __repr__(self) -> str:
        shown = (f"{name}={_short(value)}" for name, value in self._headlines().items())
        return f"{type(self).__name__}({', '.join(shown)})"

    def __str__(self) -> str:
        return str(_rendering().as_text(self))

    def __rich__(self) -> Any:
        return _rendering().for_terminal(self.blocks())

    def _repr_html_(self) -> str:
        return str(_rendering().for_notebook(self))


def _rendering() -> ModuleType:
    """The one import that points up the layers: Python asks an object itself how it prints."""
    from shotgap.report import rendering

    return rendering


def _short(value: object) -> str:
    if isinstance(value, Estimate):
        return f"{value.mean:.3f} ({value.low:.3f} to {value.high:.3f})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_short(item)}" for key, item in value.items()) + "}"
    return f"{value:.3g}" if isinstance(value, float) else repr(value)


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
    def of(cls, data: Dataset, split: str | None = None) -> "DataSummary":
        return cls(len(data.classes), len(data), split, data.fingerprint)
