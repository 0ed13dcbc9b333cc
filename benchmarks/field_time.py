"""The time and memory of each effort: whole commands, each with an empty cache. Run it on an idle machine."""

import shutil
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from common import arguments, publish
from field_sets import POOL, Task, tasks_in
from scale import peak_gb, start

import shotgap
from shotgap.data.dataset import rows_by
from shotgap.report.blocks import Table

SHOTS, PHOTOS = 10, 100
TIMED = ("blood-cells", "hand-signs", "waste")
COMMANDS = {
    "start-up alone: fit on two photos": ["fit", "two.csv", "--effort", "quick", "--out", "start"],
    "embed: one pass at full size": ["embed", "all.csv", "--out", "features.npz"],
    "fit --effort quick": ["fit", "all.csv", "--effort", "quick", "--out", "quick"],
    "fit": ["fit", "all.csv", "--out", "normal"],
    "fit --effort thorough": ["fit", "all.csv", "--effort", "thorough", "--out", "thorough"],
}


def seconds_and_gigabytes(words: list[str], folder: Path) -> tuple[float, float]:
    shutil.rmtree(folder / "cache", ignore_errors=True)
    started = time.perf_counter()
    if start(folder, *words).wait():
        raise SystemExit(f"shotgap {' '.join(words)} failed.")
    return time.perf_counter() - started, peak_gb(folder)


def efforts(tasks: list[Task]) -> None:
    task = next(one for one in tasks if len(one.data.classes) * SHOTS == PHOTOS)
    photos, rows = task.data.select(task.labelled(SHOTS, 0)), []
    with tempfile.TemporaryDirectory() as folder:
        lines = [f"{Path(path).resolve()},{label}\n" for path, label in zip(photos.paths, photos.labels, strict=True)]
        Path(folder, "all.csv").write_text("".join(["path,label\n", *lines]))
        Path(folder, "two.csv").write_text("".join(["path,label\n", lines[0], lines[-1]]))
        for name, words in COMMANDS.items():
            seconds, gigabytes = seconds_and_gigabytes(words, Path(folder))
            rows.append([name, f"{seconds:.1f}", f"{gigabytes:.1f}"])
    title = f"Whole commands on {PHOTOS} photos of {task.name} that are not in the cache"
    publish("field-time", Table(title, ["command", "seconds", "peak GB"], rows))


def diagnosis(tasks: list[Task]) -> None:
    """The calls alone, once Python has started and the photos are embedded: the best of three."""
    rows = []
    for task, shots in zip((one for one in tasks if one.name in TIMED), (15, 10, 5), strict=True):
        photos = task.data.select(task.labelled(shots, 0))
        new = task.data.select(np.concatenate([own[POOL:][:10] for own in rows_by(task.data.targets)]))
        calls = (
            partial(shotgap.fit, photos),
            partial(shotgap.diagnose, photos),
            partial(shotgap.diagnose, photos, new=new),
        )
        fit, *others = (min(timeit.repeat(call, number=1, repeat=3)) for call in calls)
        rows.append(
            [f"{task.name}, {shots} labels a class", f"{fit:.1f}", *(f"{one:.1f} ({one / fit:.2f}x)" for one in others)]
        )
    header = ["set", "fit", "diagnose", "diagnose with 10 new photos a class"]
    publish("diagnose-time", Table("Seconds, where the features are cached", header, rows))


if __name__ == "__main__":
    inputs = arguments(__doc__, "field")
    for part in inputs.parts or ["efforts", "diagnosis"]:
        {"efforts": efforts, "diagnosis": diagnosis}[part](tasks_in(inputs.field))
