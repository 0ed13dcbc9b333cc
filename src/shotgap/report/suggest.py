"""What `suggest` returns and prints."""

from dataclasses import dataclass

from shotgap._utils.messages import command, count
from shotgap.report.blocks import Block, Table
from shotgap.report.phrases import saved_in
from shotgap.report.result import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Suggestions(Result):
    """What `suggest` returns: the `paths` to label next, the most useful first."""

    path: str | None
    strategy: str
    pool: int
    paths: list[str]

    def _headlines(self) -> dict[str, object]:
        return {"count": len(self.paths), "pool": self.pool, "strategy": self.strategy, "path": self.path}

    def _blocks(self) -> list[Block]:
        summary = f"Chose {len(self.paths):,} of {count(self.pool, 'image')} by {self.strategy}{saved_in(self.path)}."
        if self.path:
            return [f"{summary} Fill in its label column, and give it to {command('fit')}."]
        return [summary, Table("Label these", ["path"], [[path] for path in self.paths])]
