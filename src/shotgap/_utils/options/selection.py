"""Which images are used and scored."""

from dataclasses import dataclass

from shotgap._utils.options.option_group import RESEARCH, OptionGroup, declare


@dataclass(frozen=True)
class SelectionOptions(OptionGroup):
    title = "Reading the data"

    split: str | None = declare(None, "Use only this part: train, val, test or all.")
    include_learned: bool = declare(
        False,
        "Also score images that were learned from, or that chose a checkpoint. The result is marked.",
        panel=RESEARCH,
    )
