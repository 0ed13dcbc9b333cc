"""What `serve` returns and prints when it ends."""

from dataclasses import dataclass

from shotgap._utils.messages import count
from shotgap.report.blocks import Block
from shotgap.report.result import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Serving(Result):
    """What `serve` returns: where it listened, and how many images it was given."""

    address: str
    images: int

    def _headlines(self) -> dict[str, object]:
        return {"address": self.address, "images": self.images}

    def _blocks(self) -> list[Block]:
        return [f"Was given {count(self.images, 'image')} at {self.address}."]
