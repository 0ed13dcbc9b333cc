"""From an image of any shape to the pixels that an encoder takes, and where those lie in the image."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from shotgap._utils.messages import InputError, warn
from shotgap._utils.options.bands import Bands, checked_bands
from shotgap._utils.options.images import ImageOptions, Region
from shotgap.data.depth import ValueRange
from shotgap.data.images import Decoding, UnreadableImageError

PAD_COLOUR = (128, 128, 128)

_JUST_BEFORE_THE_CENTRE = (0.4999, 0.4999)  # an odd margin then always has its extra pixel last


@dataclass(frozen=True)
class ResizeSettings:
    """How an image of any shape becomes a square of `size` pixels, or a canvas for tiles of that size."""

    size: int
    resize: str = "squash"
    interpolation: str = "bicubic"
    crop_from: int | None = None  # under "crop", the shorter side before the centre is cut out
    crop_rounds_down: bool = False  # transformers floors an odd margin, and torchvision rounds it
    value_range: ValueRange | None = None  # of images of more than eight bits; without it, each is scaled alone
    decoding: Decoding = 1  # as in every stored file that names none; a new encoder gets DECODING
    region: Region | None = None  # the part that stands for the whole image
    region_of: tuple[int, int] | None = None  # the width and height of the images that it was chosen in
    canvas: tuple[int, int] | None = None  # the width and height to squash to, in place of the square
    bands: Bands | None = field(default=None, repr=False)  # of a TIFF; cache keys that have none were made of the repr

    def __post_init__(self) -> None:
        ImageOptions(self.size, self.resize, self.region)  # refuses bad values
        checked_bands(self.bands)
        if self.interpolation.upper() not in Image.Resampling.__members__:
            raise InputError(f"Pillow has no interpolation named {self.interpolation}.")

    @property
    def shape(self) -> tuple[int, int, int]:
        width, height = self.canvas or (self.size, self.size)
        return height, width, 3

    @property
    def decode_size(self) -> int | None:
        """Decoding at one and a half times the target leaves the resampling filter something to average."""
        return None if self.region else max(*self.shape[:2], self.crop_from or 0) * 3 // 2  # a region counts own pixels

    def box_in(self, size: tuple[int, int]) -> tuple[int, int, int, int]:
        """The left, top, right and bottom of what is looked at, in an image of that width and height."""
        left, top, width, height = self.region or (0, 0, *size)
        if left + width > size[0] or top + height > size[1]:
            region = ",".join(map(str, self.region or ()))
            raise UnreadableImageError(f"the region {region} reaches outside its {size[0]} by {size[1]} pixels")
        return left, top, left + width, top + height

    def frame_in(self, size: tuple[int, int]) -> tuple[float, float, float, float]:
        """Likewise for the edges of what `apply` makes. Padding reaches past the box, and a crop falls short."""
        left, top, right, bottom = self.box_in(size)
        if self.resize == "squash":
            return left, top, right, bottom
        sides, across, down = (right - left, bottom - top), (left + right) / 2, (top + bottom) / 2
        half = (max(sides) if self.resize == "pad" else min(sides) * self.size / (self.crop_from or self.size)) / 2
        return across - half, down - half, across + half, down + half

    def apply(self, image: Image.Image) -> NDArray[np.uint8]:
        square, resample = (self.size, self.size), Image.Resampling[self.interpolation.upper()]
        if self.region_of and self.region_of != image.size:
            width, height = self.region_of
            warn(f"The region was chosen in images of {width} by {height} pixels. In others, it may be another place.")
        if self.region:
            image = image.crop(self.box_in(image.size))
        if self.resize == "squash":
            return np.asarray(image.resize(self.canvas or square, resample))
        if self.resize == "pad":
            # ImageOps.pad alone would round some sizes the other way, and stored models must keep their pixels.
            width, height = (max(1, round(side * self.size / max(image.size))) for side in image.size)
            fitted = image.resize((width, height), resample)
            return np.asarray(ImageOps.pad(fitted, square, color=PAD_COLOUR, centering=_JUST_BEFORE_THE_CENTRE))
        width, height = (side * (self.crop_from or self.size) // min(image.size) for side in image.size)
        left, top = (
            (side - self.size) // 2 if self.crop_rounds_down else round((side - self.size) / 2)
            for side in (width, height)
        )
        return np.asarray(image.resize((width, height), resample).crop((left, top, left + self.size, top + self.size)))
