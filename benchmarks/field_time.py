"""The time and memory of each effort: whole commands, each with an empty cache. Run it on an idle machine."""

import shutil
import tempfile
import time
from pathlib import Path

from common import arguments, publish
from field_sets import Task, tasks_in
from scale import peak_gb, start

import shotgap
from shotgap.data.dataset import rows_by
from shotgap.report.blocks import Table

SHOTS, PHOTOS = 10, 100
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
    """The call alone, once Python has started and the photos are embedded."""
    chosen = [task.data for task in tasks if len(task.data.classes) == 10 and len(task.data) >= 500][:2]
    paths = [Path(path) for data in chosen for rows in rows_by(data.targets) for path in data.paths[rows[-50:]]]
    photos, rows = (paths, [path.parent.name for path in paths]), []
    with tempfile.TemporaryDirectory() as folder:
        file = shotgap.embed(photos, out=Path(folder, "features.npz")).path
        for name, data in (("a feature file", file), ("photos whose features are cached", photos)):
            started = time.perf_counter()
            shotgap.diagnose(data)
            rows.append([name, f"{time.perf_counter() - started:.1f}"])
    title = "diagnose on 20 classes of 50 photos, from benchmarks/field_time.py"
    publish("diagnose-time", Table(title, ["from", "seconds"], rows))


if __name__ == "__main__":
    inputs = arguments(__doc__, "field")
    for part in inputs.parts or ["efforts", "diagnosis"]:
        {"efforts": efforts, "diagnosis": diagnosis}[part](tasks_in(inputs.field))
