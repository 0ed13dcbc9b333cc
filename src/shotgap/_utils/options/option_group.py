"""How a shared option is declared."""

from collections.abc import Mapping
from dataclasses import field, fields
from typing import Any, ClassVar, Self

RESEARCH = "Research"  # the last panel of a --help


def declare(default: Any, help: str, *, flag_type: Any = None, is_flag: bool = True, panel: str | None = None) -> Any:
    """`flag_type` is what the command line takes, where Python takes more. `panel` overrules its group's title."""
    return field(default=default, metadata={"help": help, "flag_type": flag_type, "is_flag": is_flag, "panel": panel})


class OptionGroup:
    """A frozen dataclass of options that one layer needs together."""

    title: ClassVar[str]  # of its panel in --help
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """This group's share of a function's arguments. Those that the function lacks keep their defaults."""
        return cls(**{option.name: arguments[option.name] for option in fields(cls) if option.name in arguments})
