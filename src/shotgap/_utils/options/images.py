"""The user's changes to an encoder's own preprocessing."""

from dataclasses import dataclass

from shotgap._utils.messages import option, require
from shotgap._utils.options.option_group import OptionGroup, declare

MAX_SIZE = 2048
RESIZE_RULES = ("crop", "pad", "squash")


@dataclass(frozen=True)
class ImageOptions(OptionGroup):
    title = "Encoder"

    image_size: int | None = declare(None, "Pixels a side. Smaller is faster.")
    resize: str | None = declare(None, "squash (the default) and pad keep the whole frame; crop keeps the centre.")
    mirror: bool | None = declare(None, "Average each image with its mirror image. Not for text or digits.")
    value_range: str | tuple[float, float] | None = None  # declared and checked with the options of reading

    def __post_init__(self) -> None:
        require(
            not self.resize or self.resize in RESIZE_RULES,
            f"{option('resize', self.resize)} is unknown. Use crop, pad or squash.",
        )
        require(
            self.image_size is None or 1 <= self.image_size <= MAX_SIZE,
            f"{option('image_size', self.image_size)} is out of range. Use 1 to {MAX_SIZE}.",
        )
