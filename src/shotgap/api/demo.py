"""demo."""

from pathlib import Path

from shotgap._utils.messages import command, note
from shotgap._utils.options.checked import Options
from shotgap._utils.storage.atomic import check_unused, check_writable, naming_full_disk, write_text
from shotgap.api.arguments import Device, PathLike, documents_shared_options
from shotgap.api.diagnose import diagnose
from shotgap.api.diagnosis import Diagnosis
from shotgap.api.train import train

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
    from shotgap.research.glyphs import CHARACTERS, draw_glyphs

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
