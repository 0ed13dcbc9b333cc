"""How commands fare beside other work, under each way for idle threads to wait. Run it on an idle machine."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import arguments, publish

from shotgap.report.blocks import Table
from shotgap.research.glyphs import draw_glyphs

CORES = os.cpu_count() or 1
BUSY = 2 * CORES
REPEATS = 3  # the median is reported

# The command leaves the waiting alone once any of its settings is made. These repeat a library's own default.
WAITING = {
    "shotgap's": {},
    "the libraries' own": {"GOMP_SPINCOUNT": "300000"},
    "no spinning": {"OMP_WAIT_POLICY": "PASSIVE"},
}
COMMANDS = {
    "train": "train characters --encoder convnet64 --config demo --epochs 2 --steps 20 --out run --overwrite",
    "predict": "predict model letters --out labels.csv",
}


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def seconds(command: str, folder: str, settings: dict[str, str]) -> float:
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_", "OPENBLAS"))
    }
    environment = inherited | settings | {"SHOTGAP_CACHE": str(Path(folder, "cache"))}
    started = time.perf_counter()
    words = [sys.executable, "-m", "shotgap", *command.split()]
    subprocess.run(words, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - started


def median_seconds(command: str, folder: str, settings: dict[str, str], busy: int) -> float:
    with busy_processes(busy):
        return sorted(seconds(command, folder, settings) for _ in range(REPEATS))[REPEATS // 2]


def sharing(names: list[str]) -> Table:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        draw_glyphs(Path(folder, "characters"), 20, 0)
        for letter in sorted(Path(folder, "characters").iterdir())[:10]:
            shutil.copytree(letter, Path(folder, "letters", letter.name))
        seconds("fit letters --effort quick --learner pn --image-size 112 --out model", folder, {})
        for name in names:
            seconds(COMMANDS[name], folder, {})  # fills the caches
            for waiting, settings in WAITING.items():
                alone, beside = (median_seconds(COMMANDS[name], folder, settings, busy) for busy in (0, BUSY))
                rows.append([name, waiting, f"{alone:.1f}", f"{beside:.1f}", f"{beside / alone:.1f}"])
    title = (
        f"Whole commands beside {BUSY} busy processes on {CORES} cores, from benchmarks/sharing.py. "
        f"A fair share is {(BUSY + CORES) / CORES:.1f} times as slow"
    )
    return Table(title, ["command", "waiting", "alone, s", "beside them, s", "times as slow"], rows)


if __name__ == "__main__":
    publish("sharing", sharing(arguments(__doc__).parts or list(COMMANDS)))
