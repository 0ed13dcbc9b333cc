"""The flags of the shared options. Each becomes the keyword of the same name."""

from dataclasses import fields
from inspect import Parameter
from typing import Annotated, Any

import typer

from shotgap._utils.options.option_group import OptionGroup
from shotgap._utils.options.shared import SHARED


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
