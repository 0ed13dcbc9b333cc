"""What `embed` returns and prints."""

from dataclasses import dataclass, field

from shotgap._utils.messages import count
from shotgap.data.dataset import Array, Dataset
from shotgap.report.blocks import Block
from shotgap.report.phrases import saved_in
from shotgap.report.result import DataSummary, Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Embedding(Result):
    """What `embed` returns. `features`, `labels` and `paths` are arrays with one row for each image.

    It serves as data wherever its feature file would.
    """

    path: str | None
    data: DataSummary
    encoder: str
    width: int
    features: Array = field(repr=False)
    labels: Array = field(repr=False)
    paths: Array = field(repr=False)
    collection: Dataset = field(repr=False)  # what its feature file would hold

    def _headlines(self) -> dict[str, object]:
        return {"images": self.data.images, "width": self.width, "encoder": self.encoder, "path": self.path}

    def _blocks(self) -> list[Block]:
        return [f"{count(self.data.images, 'row')} of {self.width} features from {self.encoder}{saved_in(self.path)}."]
