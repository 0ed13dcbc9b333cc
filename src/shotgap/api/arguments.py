"""What the public functions do with their arguments before any work. An ONNX file gets by without torch."""

import inspect
import os
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Union, cast

from shotgap._utils.extras import needing_full_install
from shotgap._utils.messages import command, require, warn
from shotgap._utils.options.shared import SHARED
from shotgap.inference.exported import ExportedModel
from shotgap.inference.predictor import Device as Device, Predictor

if TYPE_CHECKING:
    import torch

    from shotgap.model.model import Model
    from shotgap.report.fit import Fit

PathLike = str | os.PathLike[str]
ModelChoice = Union[PathLike, Predictor, "Fit"]

Function = TypeVar("Function", bound=Callable[..., Any])


def documents_shared_options(function: Function) -> Function:
    """Complete the docstring's `Args:` with the declared help of each shared option that it does not explain itself."""
    arguments, heading, example = (inspect.getdoc(function) or "").partition("\n\nExample:")
    for name in inspect.signature(function).parameters:
        if name in SHARED and f"\n    {name}:" not in arguments:
            entry = f"{name}: {SHARED[name].help}"
            arguments += "\n" + textwrap.fill(entry, 116, initial_indent=" " * 4, subsequent_indent=" " * 8)
    function.__doc__ = arguments + heading + example
    return function


def is_onnx(choice: object) -> bool:
    if not isinstance(choice, str | os.PathLike):
        return isinstance(choice, ExportedModel)
    return Path(choice).suffix.lower() == ".onnx" and not Path(choice).is_dir()


def as_model(choice: ModelChoice, module: "torch.nn.Module | None" = None) -> "Model":
    require(
        not is_onnx(choice), "An ONNX file can only predict and be evaluated. Give the MODEL folder that it came from."
    )
    with needing_full_install("Any model but an .onnx file"):
        from shotgap.model.folder import read_model
        from shotgap.model.model import Model

    if isinstance(choice, str | os.PathLike):
        return Model(**read_model(Path(choice), module))
    model = getattr(choice, "model", choice)  # what `fit` returns has one
    require(isinstance(model, Model), f"A {type(choice).__name__} is no model. Make one with {command('fit')}.")
    return cast(Model, model)


def as_predictor(choice: ModelChoice, needs_flag: bool) -> Predictor:
    """A model or its ONNX file. `needs_flag` is whether the caller has an option that rests on `unfamiliar`."""
    if not is_onnx(choice):
        return as_model(choice)
    model = choice if isinstance(choice, ExportedModel) else ExportedModel(Path(cast(PathLike, choice)))
    if model.threshold is None:
        cause = f"{model.path} is from the first release, whose files have no `unfamiliar` flag"
        require(not needs_flag, f"{cause}. Run {command('export')} on its MODEL again.")
        warn(f"{cause}, so it is left blank. For the flag, run {command('export')} on its MODEL again.")
    return model
