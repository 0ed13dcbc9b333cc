"""What `download` returns and prints."""

from dataclasses import dataclass

from shotgap.report.blocks import Block
from shotgap.report.result import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Download(Result):
    """What `download` returns. Give it, or its `path`, as the data of any other function."""

    path: str
    benchmark: str

    def __fspath__(self) -> str:
        return self.path

    def _headlines(self) -> dict[str, object]:
        return {"benchmark": self.benchmark, "path": self.path}

    def _blocks(self) -> list[Block]:
        return [f"{self.benchmark} is in {self.path}, with its class split. Give that folder as DATA."]
