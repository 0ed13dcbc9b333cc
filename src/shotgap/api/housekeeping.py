"""demo, download and cache."""

import os
from pathlib import Path

from shotgap._utils.messages import collected_warnings, command, count, note, warn
from shotgap._utils.options.checked import Options
from shotgap._utils.storage.atomic import check_unused, check_writable, naming_full_disk, write_text
from shotgap._utils.storage.cache import cache_root, clear_shelves, shelf_sizes, size_limit
from shotgap.api.arguments import Device, PathLike, documents_shared_options
from shotgap.api.diagnosing import diagnose
from shotgap.api.training import train
from shotgap.data.download import download_benchmark
from shotgap.results.measuring import Diagnosis
from shotgap.results.outcomes import Cache, Download

_DEMO_IMAGES = 40  # of each class
_DEMO_NOTE = "DEMO.txt"


@documents_shared_options
def demo(*, out: PathLike = "shotgap-demo", seed: int = 0, device: Device = None) -> Diagnosis:
    """Draw a small data set, train ConvNet-64 on some of its classes with RCD, and diagnose the others.

    Args:
        out: Folder for the data, the run and the report.

    Example:
        >>> shotgap.demo(out="demo").report
        'demo/report.html'
    """
    Options.among(locals())
    from shotgap.data.glyphs import CHARACTERS, draw_glyphs

    folder = Path(out)
    check_writable(folder, folder=True)
    if not (folder / _DEMO_NOTE).exists():
        check_unused(folder)
    about = (
        f"The data is synthetic: {len(CHARACTERS)} Latin, Greek and Cyrillic characters, "
        f"each drawn {_DEMO_IMAGES} times "
        "in the fonts that Matplotlib ships, with random bends, blur and noise."
    )
    note(about)
    write_text(folder / _DEMO_NOTE, f"Made by {command('demo')}, which replaces it all when run again.\n{about}\n")
    with naming_full_disk(folder):
        draw_glyphs(folder / "characters", _DEMO_IMAGES, seed)
    run = train(
        folder / "characters",
        out=folder / "run",
        encoder="convnet64",
        config="demo",
        overwrite=True,
        seed=seed,
        device=device,
    )
    return diagnose(
        folder / "characters",
        encoder=run.path,
        split="test",
        way=5,
        shot=(1, 5),
        episodes=1000,
        report=folder / "report.html",
        seed=seed,
        device=device,
    )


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


@documents_shared_options
def cache(*, clear: bool = False, seed: int = 0, device: Device = None) -> Cache:
    """Show the size of the cached features, decoded pixels, unpacked archives and tunings.

    Args:
        clear: Remove them all, except what a running command uses.

    Example:
        >>> sorted(shotgap.cache().bytes)
        ['archives', 'features', 'pixels', 'tunings']
    """
    Options.among(locals())
    sizes = shelf_sizes()
    with collected_warnings() as warnings:
        if not clear:
            note(f"The cache keeps to {size_limit() / 1e9:g} GB. SHOTGAP_CACHE_GB sets another limit.")
        elif in_use := clear_shelves():
            warn(f"Kept {count(len(in_use), 'item')} that a running command uses. Clear the cache again when it ends.")
            sizes = {name: max(0, sizes[name] - left) for name, left in shelf_sizes().items()}
    return Cache(path=str(cache_root()), bytes=sizes, cleared=clear, warnings=warnings)
