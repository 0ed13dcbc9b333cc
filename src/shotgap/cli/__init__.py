"""Flags in, one call, output out."""

from shotgap.cli import commands
from shotgap.cli.shell import app

__all__ = ["app", "commands", "main"]


def main() -> None:
    app(prog_name="shotgap")
