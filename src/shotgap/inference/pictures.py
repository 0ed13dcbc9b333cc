"""Pictures that a result shows in a notebook or a report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shotgap._utils.options.bands import Bands
from shotgap.data.chosen_bands import bands_of
from shotgap.data.dataset import Dataset
from shotgap.data.depth import ValueRange
from shotgap.data.photo_files import lasting_file_of
from shotgap.data.sources import EncodedImages
from shotgap.inference.exemplars import thumbnail_of
from shotgap.inference.heat_maps import HeatMap
from shotgap.metrics.confusions import Confusion

MOST_PICTURES = 12  # of one result, or of one cause

_SIDE = 192


@dataclass(frozen=True)
class Picture:
    """Most results are never displayed, so a file is decoded only when one is."""

    path: str
    caption: str
    source: Path | str  # a file, or a JPEG in base64
    value_range: ValueRange | None = None
    bands: Bands | None = None

    @classmethod
    def of(cls, data: Dataset, row: int, caption: str, heat_map: HeatMap | None = None) -> "Picture":
        file, path = None if heat_map else lasting_file_of(data, row), str(data.paths[row])
        source = thumbnail_of(data, row, _SIDE, data.value_range, heat_map) if file is None else file.absolute()
        return cls(path, caption, source, data.value_range, bands_of(data))

    def jpeg(self) -> str:
        """In base64. Empty for a row of features, and for a file that has gone."""
        if isinstance(self.source, str):
            return self.source
        return thumbnail_of(Dataset.of(EncodedImages([self.source], self.bands), ""), 0, _SIDE, self.value_range)


def pictures_of_mistakes(data: Dataset, confusions: Sequence[Confusion]) -> list[Picture]:
    """Two of each confusion, the commonest first."""
    shown = [(path, pair) for pair in confusions for path in pair.examples[:2]][:MOST_PICTURES]
    return [
        Picture.of(data, int(np.argmax(data.paths == path)), f"{pair.label}, taken for {pair.predicted}")
        for path, pair in shown
    ]
