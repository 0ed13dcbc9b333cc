"""Few-shot image classification: find the cause of the error, fix it, and deploy the classifier.

The names in `__all__` are the public surface. They load on first use, so that `shotgap --help` imports no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shotgap.api.deploying import export, fit, load, predict
    from shotgap.api.housekeeping import cache, demo, download
    from shotgap.api.measuring import bound, compare, diagnose, evaluate
    from shotgap.api.reproducing import reproduce
    from shotgap.api.suggesting import suggest
    from shotgap.api.training import embed, train
    from shotgap.classifier.estimator import FewShotClassifier
    from shotgap.learners.base import Learner, Linear, Support
    from shotgap.messages import InputError
    from shotgap.training.losses import Answers, Discrepancy

__all__ = [
    "Answers",
    "Discrepancy",
    "FewShotClassifier",
    "InputError",
    "Learner",
    "Linear",
    "Support",
    "bound",
    "cache",
    "compare",
    "demo",
    "diagnose",
    "download",
    "embed",
    "evaluate",
    "export",
    "fit",
    "load",
    "predict",
    "reproduce",
    "suggest",
    "train",
]

_HOMES = {
    "api.deploying": ("export", "fit", "load", "predict"),
    "api.housekeeping": ("cache", "demo", "download"),
    "api.measuring": ("bound", "compare", "diagnose", "evaluate"),
    "api.reproducing": ("reproduce",),
    "api.suggesting": ("suggest",),
    "api.training": ("embed", "train"),
    "classifier.estimator": ("FewShotClassifier",),
    "learners.base": ("Learner", "Linear", "Support"),
    "messages": ("InputError",),
    "training.losses": ("Answers", "Discrepancy"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"shotgap.{home}"), name)
    raise AttributeError(f"module 'shotgap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
