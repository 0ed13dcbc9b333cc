"""Few-shot image classification: find the cause of the error, fix it, and deploy the classifier.

The public names are listed in `__init__.pyi`. They load on first use, so that `shotgap --help` imports no torch.
"""

import random
from importlib.metadata import version
from typing import Any

import lazy_loader

__version__ = version("shotgap")
_import_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    # Rich draws from Python's generator as it is imported, which here is after the host may have seeded it.
    state = random.getstate()
    try:
        from shotgap._utils.extras import needing_full_install

        with needing_full_install(f"shotgap's `{name}`"):
            return _import_public(name)
    finally:
        random.setstate(state)
