"""What is the same for every command: shared flags, the call, the output and the exit status."""

import inspect
import json
import logging
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer
from rich.console import Console

import shotgap
from shotgap._utils.messages import InputError, logger, printable, spelling_flags
from shotgap._utils.options.episodes import as_range
from shotgap._utils.options.general import GeneralOptions
from shotgap._utils.options.option_group import OptionGroup
from shotgap._utils.storage.atomic import naming_full_disk
from shotgap.cli.flags import by_panel, flag, shared_flags

BAD_INPUT, INTERRUPTED = 2, 130

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_NUMBER_LISTS = ("shot", "forecast", "seeds")
_JSON = flag(
    "json", bool, False, "Print one JSON document, and nothing else, on standard output.", GeneralOptions.title
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(shotgap.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Few-shot image classification: find the cause of the error, fix it, and deploy the classifier."""


def command(group: str, *shared: type[OptionGroup] | str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Make a command that calls the public function of the same name. The decorated one only declares flags."""

    def register(declaration: Callable[..., None]) -> Callable[..., None]:
        def run(**flags: Any) -> None:
            with spelling_flags():
                _call(declaration.__name__, flags)

        own = inspect.signature(declaration).parameters.values()
        parameters = by_panel([*own, *shared_flags(*shared, GeneralOptions), _JSON])
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(declaration.__name__, help=declaration.__doc__, rich_help_panel=group)(run)
        return declaration

    return register


def _call(name: str, flags: dict[str, Any]) -> None:
    as_json = flags.pop("json")
    speaks = os.environ.get("RANK", "0") == "0"  # under torchrun, one process speaks for all
    logger.handlers, logger.propagate = [_StandardError()], False
    logger.setLevel(logging.INFO if speaks else logging.ERROR)
    if name == "predict" and flags["out"] in (None, "-"):
        flags["out"] = None if as_json else "-"
    if name == "predict":
        flags["distributed"] = {"RANK", "MASTER_ADDR"} <= os.environ.keys() and os.environ.get("WORLD_SIZE", "1") != "1"
    streams_rows = name == "predict" and flags["out"] == "-"
    if "" not in sys.path:
        sys.path.append("")  # so that a plug-in in the working folder is found
    try:
        flags |= {key: _numbers(key, flags[key]) for key in _NUMBER_LISTS if flags.get(key) is not None}
        with redirect_stdout(sys.stdout if streams_rows else sys.stderr):  # whatever a library or plug-in prints
            result = getattr(shotgap, name)(**flags)
        if speaks and (as_json or not streams_rows):
            _show(result, as_json)
    except (InputError, OSError) as error:
        if not isinstance(error, BrokenPipeError):
            typer.echo(f"Error: {printable(str(error))}", err=True)
        raise typer.Exit(BAD_INPUT) from error
    except KeyboardInterrupt as error:
        raise typer.Exit(INTERRUPTED) from error


def _show(result: Any, as_json: bool) -> None:
    with naming_full_disk("standard output"):
        if as_json:
            typer.echo(json.dumps(result.to_dict(), indent=1, allow_nan=False))
        else:
            Console(width=None if sys.stdout.isatty() else 160).print(result, crop=False)
        sys.stdout.flush()


def _numbers(name: str, text: str) -> list[int] | str:
    if name == "shot" and as_range(text):
        return text
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--{name} {text} is not a list of whole numbers. Write it like 1,5.") from None


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)
