"""The user's changes to an encoder's own preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from shotgap._utils.messages import InputError, in_a_list, option, require
from shotgap._utils.options.bands import checked_bands
from shotgap._utils.options.option_group import OptionGroup, declare

MAX_SIZE = 2048
RESIZE_RULES = ("crop", "pad", "squash")

Region = tuple[int, int, int, int]  # left, top, width and height, in pixels of the upright image


@dataclass(frozen=True)
class ImageOptions(OptionGroup):
    title = "Encoder"

    image_size: int | None = declare(None, "Pixels a side. Smaller is faster.")
    resize: str | None = declare(None, "squash (the default) and pad keep the whole frame; crop keeps the centre.")
    region: str | Sequence[int] | None = declare(
        None, "Look only at X,Y,W,H: left, top, width and height, in pixels.", flag_type=str | None
    )
    mirror: bool | None = declare(None, "Average each image with its mirror image. Not for text or digits.")
    value_range: str | tuple[float, float] | None = None  # declared and checked with the options of reading
    bands: str | Sequence[int] | None = None  # likewise declared

    def __post_init__(self) -> None:
        require(
            not self.resize or self.resize in RESIZE_RULES,
            f"{option('resize', self.resize)} is unknown. Use crop, pad or squash.",
        )
        require(
            self.image_size is None or 1 <= self.image_size <= MAX_SIZE,
            f"{option('image_size', self.image_size)} is out of range. Use 1 to {MAX_SIZE}.",
        )
        self.checked_region()
        checked_bands(self.bands)

    @classmethod
    def listed(cls) -> str:
        return in_a_list([option(declared.name) for declared in fields(cls)])

    def checked_region(self) -> Region | None:
        if self.region is None:
            return None
        way_out = "Give its left, top, width and height in whole pixels, such as 100,50,400,300."
        try:
            numbers = self.region.split(",") if isinstance(self.region, str) else self.region
            left, top, width, height = (int(str(number)) for number in numbers)
        except (TypeError, ValueError) as error:
            raise InputError(f"{option('region', self.region)} is not a region. {way_out}") from error
        require(
            min(left, top) >= 0 and min(width, height) > 0,
            f"{option('region', self.region)} is empty, or starts outside the image. {way_out}",
        )
        return left, top, width, height
