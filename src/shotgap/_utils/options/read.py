"""What the user can say about how to read their data."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from shotgap._utils.messages import InputError, option, require
from shotgap._utils.options.option_group import RESEARCH, OptionGroup, declare


@dataclass(frozen=True)
class ReadOptions(OptionGroup):
    title = "Reading the data"

    labels: Any = declare(None, "One label for each image or row, where the data has none.", is_flag=False)
    groups: Any = declare(None, "One group name for each image or row. A group is never parted.", is_flag=False)
    benchmark: str | None = declare(
        None,
        "Apply a class split: cifar-fs, fc100, mini-imagenet, tiered-imagenet, omniglot, or a folder of lists. "
        "omniglot-rotated also makes each quarter turn a class, at 28 pixels.",
        panel=RESEARCH,
    )
    class_level: int | None = declare(None, "Which level of folders is the class; the first is 1.")
    group_by: str | None = declare(
        None, "Keep related photos together: `folder`, or a regular expression on the file name."
    )
    path_column: str | None = declare(None, "The label table's path column.")
    label_column: str | None = declare(None, "The label table's label column; or `keywords`, for those of the photos.")
    images: str | os.PathLike[str] | None = declare(
        None, "The folder of the images that a label file names, if they are not beside it.", flag_type=str | None
    )
    encoding: str | None = declare(
        None, "The encoding of a label file, or of an archive's names, such as gbk, shift_jis or cp1251."
    )
    value_range: str | tuple[float, float] | None = declare(
        None,
        "LOW,HIGH: the values of 16-bit and floating-point images that become black and white.",
        flag_type=str | None,
    )
    bands: str | Sequence[int] | None = declare(
        None,
        "The bands of a TIFF to show as red, green and blue, such as 4,1,2; or one, as grey. The first is 1.",
        flag_type=str | None,
    )
    separate_copies: bool = declare(False, "Do not group the copies of a photo. Scores may then be too good.")
    min_images: int | None = declare(None, "Leave out classes with fewer images.")
    skip_bad: bool = declare(False, "Go on without unreadable images, and images with several labels.")
    multi_label: bool = False  # which only some commands take, each with its own help
    known_labels: tuple[str, ...] = ()  # a multi-label model's: a cell that spells one is not split

    def __post_init__(self) -> None:
        self.black_and_white()
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise InputError(
                f"{option('encoding', self.encoding)} is unknown. Use a name such as utf-8, gbk, shift_jis or cp1251."
            ) from error

    def black_and_white(self) -> tuple[float, float] | None:
        """`value_range`, as two numbers."""
        if self.value_range is None:
            return None
        refusal = f"{option('value_range', self.value_range)} is no range. Give two numbers, the lower first."
        ends = self.value_range.split(",") if isinstance(self.value_range, str) else self.value_range
        try:
            black, white = map(float, ends)
        except (TypeError, ValueError) as error:
            raise InputError(refusal) from error
        require(-math.inf < black < white < math.inf, refusal)
        return black, white
