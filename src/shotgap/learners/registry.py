"""Learners by name."""

import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from shotgap._utils.messages import InputError, command, first_few, option, require
from shotgap.learners.automatic import automatic
from shotgap.learners.base import Learner, Linear, Support
from shotgap.learners.discriminant import discriminant
from shotgap.learners.logistic import logistic
from shotgap.learners.prototypes import euclidean_prototypes, prototypes
from shotgap.learners.ridge import ridge

LEARNERS: dict[str, Learner] = {"pn": prototypes, "rr": ridge, "lr": logistic, "lda": discriminant, "auto": automatic}
# These take features as the encoder gives them. Models, training and h* work at unit length, and so do without.
UNSCALED_LEARNERS: dict[str, Learner] = {"euclidean": euclidean_prototypes}

# The argument that `name@value` sets, and its range.
_STRENGTHS = {"rr": ("gamma", 1e-3, 1e6), "lr": ("c", 1e-4, 1e4), "lda": ("shrinkage", 1e-2, 1.0)}

LearnerChoice = str | Learner | Sequence[str | Learner]


def find_learners(choice: LearnerChoice, known: Mapping[str, Learner] = LEARNERS) -> dict[str, Learner]:
    """`pn,rr@0.1,package.module:name`, a function, or a list of those."""
    items = choice.split(",") if isinstance(choice, str) else choice if isinstance(choice, Sequence) else [choice]
    require(len(items), "No learner is given. Use pn, rr, lr, lda or auto.")
    learners = {name_of(item): find_learner(item, known) for item in items}
    require(len(learners) == len(items), "Two learners have the same name. Give each one once.")
    return learners


def find_learner(choice: str | Learner, known: Mapping[str, Learner] = LEARNERS) -> Learner:
    if not isinstance(choice, str):
        return _checked(choice)
    if ":" in choice:
        return _checked(import_plugin(choice.strip(), "learner"))
    name, _, strength = choice.strip().partition("@")
    if name not in known:
        cause = f"only for {command('evaluate')}" if name in UNSCALED_LEARNERS else "unknown"
        raise InputError(f"{option('learner', choice)} is {cause}. Use {first_few(known)} or package.module:name.")
    if not strength:
        return known[name]
    require(name in _STRENGTHS, f"{option('learner', name)} has no strength to set. Leave out @{strength}.")
    argument, lowest, highest = _STRENGTHS[name]
    try:
        value = float(strength)
    except ValueError:
        value = -1.0
    require(
        lowest <= value <= highest, f"{option('learner', choice)}: {argument} must be from {lowest:g} to {highest:g}."
    )
    return partial(known[name], **{argument: value})


def name_of(choice: object) -> str:
    return choice.strip() if isinstance(choice, str) else str(getattr(choice, "__name__", type(choice).__name__))


def is_built_in(name: str) -> bool:
    return name.partition("@")[0] in LEARNERS and ":" not in name


def import_plugin(name: str, keyword: str) -> Callable[..., Any]:
    """Only ever called with a name that the user has just given, never with one read from a stored file."""
    module, _, attribute = name.partition(":")
    try:
        plugin = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"{option(keyword, name)} cannot be imported ({error}). Is it installed, or on PYTHONPATH?"
        ) from error
    require(callable(plugin), f"{option(keyword, name)} is not a function.")
    function: Callable[..., Any] = plugin() if isinstance(plugin, type) else plugin
    return function


def _checked(learner: Learner) -> Learner:
    try:
        inspect.signature(learner).bind(None)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The learner {name_of(learner)} must take one argument, a shotgap.Support ({error})."
        ) from error

    def run(support: Support) -> Linear:
        classifier = learner(support)
        shape = (len(support.labels), support.way, support.features.shape[2])
        require(
            isinstance(classifier, Linear) and classifier.weight.shape == shape and classifier.bias.shape == shape[:2],
            f"The learner {name_of(learner)} must return shotgap.Linear(weight, "
            f"bias) of shapes {shape} and {shape[:2]}.",
        )
        return classifier

    return run


def learner_for_any_width(choice: str | Learner, width: int) -> Learner:
    """A feature group can have any width, so LDA's shrinkage is always that for features of this one."""
    learner: Callable[..., Linear] = find_learner(choice)
    is_lda = isinstance(choice, str) and choice.strip().partition("@")[0] == "lda"
    return partial(learner, width=width) if is_lda else learner
