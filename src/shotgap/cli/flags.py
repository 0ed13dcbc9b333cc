"""The flags of the shared options, and the order of all flags. Each becomes the keyword of the same name."""

from collections.abc import Iterable
from dataclasses import fields
from inspect import Parameter
from typing import Annotated, Any, get_args

import typer

from shotgap._utils.options.episodes import TransductiveOptions
from shotgap._utils.options.general import GeneralOptions
from shotgap._utils.options.images import ImageOptions
from shotgap._utils.options.inspection import InspectionOptions
from shotgap._utils.options.option_group import RESEARCH, OptionGroup
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.options.shared import SHARED

# In the order of a --help. A command's own flags have no panel, and come first.
_PANELS = (
    None,
    InspectionOptions.title,
    ImageOptions.title,
    ReadOptions.title,
    TransductiveOptions.title,
    GeneralOptions.title,
    RESEARCH,
)


def flag(name: str, kind: Any, default: Any, help: str, panel: str) -> Parameter:
    """Naming the flag outright spares a switch its --no- form."""
    option = typer.Option(f"--{name.replace('_', '-')}", help=help, rich_help_panel=panel)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])


def shared_flags(*sources: type[OptionGroup] | str) -> list[Parameter]:
    """The flags of whole groups, and of single options by name."""
    names = []
    for source in sources:
        names += [source] if isinstance(source, str) else [declared.name for declared in fields(source)]
    options = [shared for shared in SHARED.values() if shared.name in names and shared.flag_type is not None]
    return [flag(shared.name, shared.flag_type, shared.default, shared.help, shared.panel) for shared in options]


def by_panel(parameters: Iterable[Parameter]) -> list[Parameter]:
    """Typer shows the panels in the order in which their flags come."""
    named = (one.replace(kind=Parameter.KEYWORD_ONLY) for one in parameters)
    return sorted(named, key=lambda one: _PANELS.index(get_args(one.annotation)[1].rich_help_panel))
