"""The accuracy, time and memory of `fit` from 5 images a class to 20,000 images. Run it on an idle machine.

Each size is a whole command with an empty cache. It is kept in --work, so the script goes on after an interruption.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from common import ROOT, arguments, publish
from matplotlib.figure import Figure
from scale import peak_gb, start

import shotgap
from shotgap._utils.messages import percent
from shotgap.report.blocks import Table
from shotgap.report.figures import render

CLASSES, SCORED = 40, 50  # the first classes of CIFAR-100, and the last images of each
SHOTS = (5, 8, 12, 13, 20, 21, 35, 70, 140, 250, 251, 500)  # with a pair astride each budget of work
IMAGE_SIZE = 56  # which CIFAR's 32 px need no more than, and which keeps the whole run under an hour


def write_table(cifar: Path, images: slice, table: Path) -> Path:
    classes = sorted((cifar / "data").iterdir())[:CLASSES]
    rows = [f"{file.resolve()},{kind.name}\n" for kind in classes for file in sorted(kind.iterdir())[images]]
    table.write_text("".join(["path,label\n", *rows]), encoding="utf-8")
    return table


def measure(cifar: Path, shots: int, folder: Path) -> list[float]:
    labelled, started = write_table(cifar, slice(shots), folder / "labelled.csv"), time.perf_counter()
    if start(folder, "fit", labelled, "--image-size", IMAGE_SIZE, "--out", "model", stderr=subprocess.DEVNULL).wait():
        raise SystemExit(f"fit failed at {shots} images a class.")
    seconds = time.perf_counter() - started
    rows = shotgap.predict(folder / "model", write_table(cifar, slice(-SCORED, None), folder / "new.csv")).predictions
    return [float(np.mean([row.label == Path(row.path).parent.name for row in rows])), seconds, peak_gb(folder)]


def kept_result(cifar: Path, shots: int, work: Path) -> list[float]:
    file = work / f"growth {shots}.json"
    if not file.exists():
        with tempfile.TemporaryDirectory(dir=work) as folder:
            file.write_text(json.dumps(measure(cifar, shots, Path(folder))))
    return json.loads(file.read_text())


def plot(results: np.ndarray) -> None:
    figure, images = Figure(figsize=(9, 2.9), layout="constrained"), CLASSES * np.array(SHOTS)
    titles = ("accuracy on new images, %", "seconds", "peak memory, GB")
    for axes, values, title in zip(figure.subplots(1, 3), (results * [100, 1, 1]).T, titles, strict=True):
        axes.plot(images, values, color="#0072B2", marker="o", markersize=3)
        axes.set(xscale="log", xlabel=f"labelled images, in {CLASSES} classes", ylabel=title, ylim=(0, None))
        axes.set_xticks([200, 1000, 5000, 20000], ["200", "1,000", "5,000", "20,000"])
        axes.spines[["top", "right"]].set_visible(False)
    (ROOT / "docs" / "figures" / "growth.png").write_bytes(render(figure, "png"))


def main() -> None:
    inputs = arguments(__doc__, "cifar", "work")
    inputs.work.mkdir(parents=True, exist_ok=True)
    results = [kept_result(inputs.cifar, shots, inputs.work.resolve()) for shots in SHOTS]
    rows = [
        [f"{CLASSES * shots:,}", str(shots), percent(accuracy), f"{seconds:.0f}", f"{gigabytes:.1f}"]
        for shots, (accuracy, seconds, gigabytes) in zip(SHOTS, results, strict=True)
    ]
    title = f"fit on {CLASSES} classes of CIFAR-100, under DINOv2-small at {IMAGE_SIZE} px"
    publish("growth", Table(title, ["images", "a class", "accuracy, %", "seconds", "peak GB"], rows))
    plot(np.array(results))


if __name__ == "__main__":
    main()
