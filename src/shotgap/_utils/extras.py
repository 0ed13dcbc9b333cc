"""The plain install only runs ONNX files. Whatever needs more says how to install it."""

from collections.abc import Iterator
from contextlib import contextmanager

from shotgap._utils.messages import InputError


class MissingLibraryError(InputError, ModuleNotFoundError):
    pass


def missing_library(what: str, library: str) -> MissingLibraryError:
    return MissingLibraryError(
        f"{what} needs {library}, which is not installed. In a clone of shotgap, run: pip install '.[export]'"
    )


@contextmanager
def needing_full_install(what: str) -> Iterator[None]:
    """Around an import."""
    try:
        yield
    except ModuleNotFoundError as error:
        if not error.name:  # as ours has none
            raise
        raise missing_library(what, error.name.partition(".")[0]) from error
