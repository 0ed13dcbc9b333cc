"""The options of every command."""

from dataclasses import dataclass
from typing import Any

from shotgap._utils.messages import option, require
from shotgap._utils.options.option_group import OptionGroup, declare


@dataclass(frozen=True)
class GeneralOptions(OptionGroup):
    title = "General"

    seed: int = declare(0, "Seed of everything random.")
    device: Any = declare(None, "cpu, cuda, cuda:1 or mps. Default: the best one present.", flag_type=str | None)

    def __post_init__(self) -> None:
        check_seed(self.seed)


def check_seed(seed: int, name: str = "seed") -> None:
    require(0 <= seed < 2**32, f"{option(name, seed)} is out of range. Use 0 to {2**32 - 1}.")
