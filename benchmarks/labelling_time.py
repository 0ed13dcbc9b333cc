"""How long the labelling page waits, in Chromium, with 20,000 embedded photos and 500 labels. Use an idle machine.

The photos are CIFAR's, embedded at 56 px, which is quick and gives features as wide as at any size.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from common import ROOT, arguments, publish

from shotgap.report.blocks import Table

sys.path.append(str(ROOT / "tests" / "support"))
from browsing import Page, chromium

POOL, LABELS, BATCHES = 20_000, 500, 10
# From a key to the first frame that shows its effect. Enter is pressed with Shift.
TIMER = """
const [key, done] = arguments, tile = document.querySelector('.current'), started = performance.now();
document.body.dispatchEvent(new KeyboardEvent('keydown', {key, shiftKey: key === 'Enter', bubbles: true}));
const look = () => (UNTIL) ? done(performance.now() - started) : requestAnimationFrame(look);
requestAnimationFrame(look);
"""


def write_tables(cifar: Path, classes: int, folder: Path) -> None:
    """A list of the pool, and a table that labels some more photos."""
    folders = sorted({file.parent for file in cifar.resolve().rglob("*.png")})[:classes]
    by_class = [sorted(one.glob("*.png")) for one in folders]
    files = [file for turn in zip(*by_class, strict=True) for file in turn][: LABELS + POOL]
    (folder / "pool.csv").write_text("path,label\n" + "".join(f"{file},\n" for file in files))
    (folder / "labels.csv").write_text("path,label\n" + "".join(f"{one},{one.parent.name}\n" for one in files[:LABELS]))


@contextmanager
def page_of(folder: Path) -> Iterator[tuple[Page, int]]:
    """Once the pool is embedded; with the server's process id."""
    words = [sys.executable, "-m", "shotgap", "label", "pool.csv", "--no-browser", "--image-size", "56"]
    with (
        subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server,
        chromium(folder / "profile") as browser,
    ):
        try:
            page = Page(browser, next(line for line in server.stderr if line.startswith("Label at")).split()[-1])
            while "embedded" in page.text("#summary"):
                time.sleep(1)
            yield page, server.pid
        finally:
            server.terminate()


def measure(folder: Path) -> list[str]:
    def seconds(key: str, until: str) -> float:
        page.settle()
        return page.browser.execute_async_script(TIMER.replace("UNTIL", until), key) / 1000

    with page_of(folder) as (page, server):
        shown, saved, batches, reviews = [], [], [], []
        for number in range(BATCHES):
            page.wait_for_batch()
            if number % 2:  # every other batch begins while the accuracy is being computed, and so does every answer
                started = time.perf_counter()
                page.standing()
                reviews.append(time.perf_counter() - started)
            shown.append(seconds("q", "tile.matches('.saving, .saved')"))
            saved.append(seconds("w", "tile.matches('.saved')"))
            pictures = "[...document.querySelectorAll('.tile img')].slice(0, 12).every(image => image.complete)"
            batches.append(seconds("Enter", f"!tile.isConnected && {pictures}"))
        peak = int(Path(f"/proc/{server}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
    waits = (f"{np.median(own):.2f} ({max(own):.2f})" for own in (shown, saved, batches, reviews))
    return [*waits, f"{peak:.1f}"]


def main() -> None:
    inputs, rows = arguments(__doc__, "cifar"), []
    for classes in (40, 100):
        with tempfile.TemporaryDirectory() as scratch:
            write_tables(inputs.cifar, classes, Path(scratch))
            rows.append([str(classes), *measure(Path(scratch))])
    header = ["classes", "an answer is shown", "and saved", "next batch", "accuracy and causes", "peak GB"]
    title = f"Seconds with {POOL:,} embedded photos, from {LABELS} labels on: the median (the slowest)"
    publish("labelling-time", Table(title, header, rows))


if __name__ == "__main__":
    main()
