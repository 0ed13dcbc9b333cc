"""A folder of photos with their heat maps drawn on them. Nothing that is there is ever changed."""

import io
from collections.abc import Sequence
from pathlib import Path, PurePath

from shotgap._utils.storage.atomic import naming_full_disk
from shotgap.data.dataset import Dataset
from shotgap.data.photo_files import file_of
from shotgap.inference.heat_maps import HeatMap
from shotgap.inference.sorter import place_file, safe_name


class HeatMapFolder:
    def __init__(self, folder: Path, inputs: Sequence[Path]) -> None:
        self._folder, self._roots = folder, [one.absolute() for one in inputs if one.is_dir()]

    def add(self, data: Dataset, row: int, heat_map: HeatMap) -> Path:
        """A PNG of the photo's own size. It has the photo's name, and its folders below the input, or else its last."""
        assert data.images is not None
        image, buffer = (
            data.images.open(int(data.source_rows[row]), None, heat_map.resize_settings.value_range),
            io.BytesIO(),
        )
        heat_map.drawn_on(image).save(buffer, "PNG", compress_level=1)
        file = file_of(data, row) or Path(Path(data.paths[row]).name)
        roots = (root for root in self._roots if file.absolute().is_relative_to(root))
        below = next(
            (file.absolute().parent.relative_to(root) for root in roots),
            PurePath(PurePath(data.paths[row]).parent.name),
        )
        folder = self._folder.joinpath(*map(safe_name, below.parts))
        with naming_full_disk(self._folder):
            return place_file(buffer.getvalue(), f"{safe_name(file.stem)}.png", folder, self._folder)[0]
