"""What `cache` returns and prints."""

from dataclasses import dataclass

from shotgap.report.blocks import Block, Table
from shotgap.report.result import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Cache(Result):
    """What `cache` returns: the bytes of each kind that it held."""

    path: str
    bytes: dict[str, int]
    cleared: bool

    def _headlines(self) -> dict[str, object]:
        return {"path": self.path, "bytes": sum(self.bytes.values()), "cleared": self.cleared}

    def _blocks(self) -> list[Block]:
        rows = [[name, f"{size / 1e6:,.1f}"] for name, size in self.bytes.items()]
        return [Table(f"{'Cleared from' if self.cleared else 'Cached in'} {self.path}", ["kind", "MB"], rows)]
