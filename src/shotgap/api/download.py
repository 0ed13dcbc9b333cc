"""download."""

import os
from pathlib import Path

from shotgap._utils.options.checked import Options
from shotgap.api.arguments import PathLike, documents_shared_options
from shotgap.inference.predictor import Device
from shotgap.research.download import download_benchmark
from shotgap.research.report.download import Download


@documents_shared_options
def download(
    benchmark: str, *, out: PathLike, mirror_url: str | None = None, seed: int = 0, device: Device = None
) -> Download:
    """Fetch a benchmark, check it against its checksum, and put its class split beside it.

    Args:
        benchmark: cifar-fs, fc100 or omniglot.
        out: A new folder.
        mirror_url: Another address that holds the same files.

    Example:
        >>> shotgap.download("omniglot", out="omniglot")
        Download(benchmark='omniglot', path='omniglot')
    """
    Options.among(locals())
    download_benchmark(benchmark, Path(out), mirror_url)
    return Download(path=os.fspath(out), benchmark=benchmark, warnings=[])
