"""From a decoded image to what a network takes."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

from pydantic import Field

from shotgap.data.resizing import ResizeSettings


@dataclass(frozen=True)
class Preprocessing:
    resize_settings: Annotated[ResizeSettings, Field(alias="framing")]  # as it is stored
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.25, 0.25, 0.25)
    mirror: bool = False  # average the features of the image and its mirror image
    bgr: bool = False  # the network takes blue first, and so do `mean` and `std`

    def describe(self) -> dict[str, Any]:
        """Fingerprints are made of this, so a setting that came later appears only where it is used."""
        described = asdict(self)
        described = {"framing": described.pop("resize_settings"), **described}
        del described["framing"]["region_of"]  # which changes no pixel
        for name in ("value_range", "region", "canvas", "bands"):
            if described["framing"][name] is None:
                del described["framing"][name]
        if not self.bgr:
            del described["bgr"]
        if self.resize_settings.decoding == 1:
            del described["framing"]["decoding"]
        return described

    def resizing_with(self, **changes: Any) -> "Preprocessing":
        return replace(self, resize_settings=replace(self.resize_settings, **changes))


def resized_as_asked(native: ResizeSettings, image_size: int | None, resize: str) -> ResizeSettings:
    """A pretrained model's own resize_settings, at the user's size and under the user's rule."""
    size = image_size or native.size
    crop_from = (native.crop_from or native.size) * size // native.size if resize == "crop" else None
    return replace(native, size=size, resize=resize, crop_from=crop_from)
