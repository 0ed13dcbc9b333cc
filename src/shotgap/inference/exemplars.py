"""Exemplars: the labelled images that an answer can be compared with, and their thumbnails."""

import base64
import io
from dataclasses import dataclass

from shotgap.data.dataset import Dataset
from shotgap.data.depth import ValueRange
from shotgap.data.images import UnreadableImageError
from shotgap.data.sources import size_of
from shotgap.inference.heat_maps import HeatMap

_QUALITY = 80


@dataclass(frozen=True)
class Exemplar:
    """One labelled image. A model holds more than its label only if it was asked to."""

    label: str
    name: str = ""  # of its file, without the folders
    thumbnail: str = ""  # a JPEG, in base64


def thumbnail_of(
    data: Dataset, row: int, side: int, value_range: ValueRange | None, heat_map: HeatMap | None = None
) -> str:
    """A JPEG in base64, with none of the file's metadata. Empty for features, and for an image that cannot be read."""
    if data.images is None:
        return ""
    try:
        image = data.images.open(int(data.source_rows[row]), side, value_range).copy()
    except UnreadableImageError:
        return ""
    image.thumbnail((side, side))
    if heat_map is not None:
        image = heat_map.drawn_on(image, size_of(data.images, int(data.source_rows[row])))
    image.info, buffer = {}, io.BytesIO()
    image.save(buffer, "JPEG", quality=_QUALITY, optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()
