"""The pages of docs/reference, from the commands' declarations and the docstrings."""

import inspect
import re
import textwrap
from dataclasses import fields

import typer

import shotgap
from shotgap._utils.options.shared import SHARED
from shotgap.cli import app
from shotgap.report.result import Result

NOTICE = "<!-- Written by benchmarks/update_docs.py. Change the code, not this page. -->"
MODEL_METHODS = ("predict", "predict_proba", "save", "export")


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.replace("h*", r"h\*").split()) for cell in line) + " |" for line in lines
    )


def is_shared(name: str, meaning: str) -> bool:
    return name in SHARED and meaning == SHARED[name].help


def also(shared: list[str]) -> list[str]:
    return [f"[Shared options](#shared-options): {', '.join(shared)}."] if shared else []


def commands_page() -> str:
    commands = typer.main.get_command(app).commands
    parts = [
        f"{NOTICE}\n# Commands",
        "A command exits with 0 when it is done, 2 on bad input, and 130 when it is interrupted.",
        table(["Command", "Does"], [[f"[{name}](#{name})", command.help] for name, command in commands.items()]),
    ]
    shared_rows = {}
    for name, command in commands.items():
        usage, rows, shared = [f"shotgap {name}"], [], []
        for parameter in command.params:
            is_flag = parameter.opts[0].startswith("-")
            spelled = parameter.opts[0] if is_flag else parameter.name.upper()
            if parameter.nargs == -1:
                spelled += "..."
            if parameter.required:
                usage.append(f"{spelled} {parameter.name.upper()}" if is_flag else spelled)
            has_default = isinstance(parameter.default, str | int | float) and parameter.default is not False
            row = [f"`{spelled}`", f"`{parameter.default}`" if has_default else "", parameter.help]
            if parameter.name == "json" or is_shared(parameter.name, parameter.help):
                shared.append(row[0])
                shared_rows[parameter.name] = row
            else:
                rows.append(row)
        parts += [f"## {name}", command.help, f"```\n{' '.join(usage)}\n```", table(["", "Default", "Meaning"], rows)]
        parts += also(shared)
    in_order = [shared_rows[name] for name in (*SHARED, "json") if name in shared_rows]
    parts += ["## Shared options", table(["", "Default", "Meaning"], in_order)]
    return "\n\n".join(parts) + "\n"


def entry(title: str, documented: object) -> list[str]:
    """The summary, a table of the arguments, and the example."""
    text, _, example = inspect.getdoc(documented).partition("\n\nExample:\n")
    summary, _, arguments = text.partition("\n\nArgs:\n")
    parts = [f"### {title}", summary]
    if arguments:
        parameters, rows, shared = inspect.signature(documented).parameters, [], []
        for name, meaning in re.findall(r"^    (\w+): (.*?)(?=^    \w|\Z)", arguments, re.MULTILINE | re.DOTALL):
            default = parameters[name].default
            shown = "required" if default is inspect.Parameter.empty else f"`{default!r}`"
            if is_shared(name, " ".join(meaning.split())):
                shared.append(f"`{name}`")
            else:
                rows.append([f"`{name}`", shown, meaning])
        parts += [table(["Argument", "Default", "Meaning"], rows), *also(shared)]
    if example:
        parts.append(f"```pycon\n{textwrap.dedent(example)}\n```")
    return parts


def call_of(name: str, function: object) -> str:
    parameters = inspect.signature(function).parameters.values()
    positional = [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD and one.name != "self"]
    return f"`{name}({', '.join([*positional, '...'])})`"


def python_page() -> str:
    public = {name: getattr(shotgap, name) for name in sorted(shotgap.__all__)}
    functions = {name: value for name, value in public.items() if inspect.isfunction(value)}
    results = {name: value for name, value in public.items() if inspect.isclass(value) and issubclass(value, Result)}
    parts = [
        f"{NOTICE}\n# Python reference",
        "Every public name of `shotgap`, besides `__version__`. Arguments after those in a heading are keywords. "
        "In the examples, `photos` and `new_photos` have one folder each for bolt, nut and washer, "
        "`many_classes` has twenty classes, and `benchmark` has a class split.",
        "## The model",
        *entry("`Model`", shotgap.Model),
    ]
    for name in MODEL_METHODS:
        parts += entry(call_of(f"Model.{name}", getattr(shotgap.Model, name)), getattr(shotgap.Model, name))
    parts.append("## Functions")
    for name, function in functions.items():
        parts += entry(call_of(name, function), function)
    shared = [[f"`{one.name}`", f"`{one.default!r}`", one.help] for one in SHARED.values()]
    parts += ["## Shared options", table(["Argument", "Default", "Meaning"], shared)]
    rows = [
        [
            f"`{name}`",
            inspect.getdoc(kind),
            ", ".join(f"`{field.name}`" for field in fields(kind) if field.name != "leaks"),
        ]
        for name, kind in results.items()
    ]
    parts += ["## Results", "Each has `to_dict()`, which gives the document that `--json` prints."]
    parts += [table(["Type", "", "Fields"], rows), "## Other names"]
    for name in sorted(public.keys() - functions.keys() - results.keys() - {"Model"}):
        parts += entry(f"`{name}`", public[name])
    return "\n\n".join(parts) + "\n"


PAGES = {"commands.md": commands_page, "python.md": python_page}
