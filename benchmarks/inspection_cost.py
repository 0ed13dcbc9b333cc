"""What patches cost: time and accuracy on ordinary photos, and memory on very large ones. Use an idle machine."""

import io
import shutil
from pathlib import Path

import numpy as np
from common import arguments, publish
from field_sets import CPU, tasks_in
from field_time import SHOTS, TIMED, seconds_and_gigabytes
from PIL import Image
from sklearn.metrics import balanced_accuracy_score

import shotgap
from shotgap._utils.messages import percent
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset
from shotgap.data.load import load
from shotgap.model.input_features import cached_features
from shotgap.report.blocks import Table

ENLARGED, SCORED = 4, 150  # times, so that the resolution is searched; and new photos of a set
LARGE, MANY, FEW = (5472, 3648), 2000, 10


def copied(data: Dataset, folder: Path, times: int) -> Path:
    for path, label in zip(map(Path, data.paths), data.labels, strict=True):
        (folder / label).mkdir(parents=True, exist_ok=True)
        if times == 1:
            shutil.copy(path, folder / label)
        else:
            image = Image.open(path)
            image.resize((times * image.width, times * image.height)).save(folder / label / path.name, quality=95)
    return folder


def ordinary(field: Path, work: Path) -> None:
    rows = []
    for task in (one for one in tasks_in(field) if one.name in TIMED):
        for times in (1, ENLARGED):
            folder, rng = work / f"{task.name} {times}", np.random.default_rng(0)
            copied(task.data.select(task.labelled(SHOTS, 0)), folder / "labelled", times)
            new = load(
                copied(task.data.select(rng.permutation(task.scored)[:SCORED]), folder / "new", times), ReadOptions()
            )
            accuracies, seconds = [], []
            for flags in (["--tiles", "0"], []):
                seconds.append(
                    seconds_and_gigabytes(["fit", "labelled", "--out", "model", "--overwrite", *flags], folder)[0]
                )
                model = shotgap.load(folder / "model")
                predicted = model.logits(cached_features(new, model.encoders, CPU)[1]).argmax(dim=1)
                accuracies.append(percent(balanced_accuracy_score(new.targets, predicted)))
            times_as_long = f"{seconds[1]:.0f} ({seconds[1] / seconds[0]:.2f}x)"
            rows.append(
                [
                    task.name if times == 1 else f"the same, {times} times as large",
                    *accuracies,
                    f"{seconds[0]:.0f}",
                    times_as_long,
                ]
            )
    header = ["set", "accuracy, --tiles 0", "by default", "seconds, --tiles 0", "by default"]
    publish(
        "inspection-ordinary",
        Table(f"Whole commands on {SHOTS} photos a class that are not in the cache", header, rows),
    )


def large_photos(leaves: Path, folder: Path, count: int) -> None:
    """Enlarged leaves. Copies differ in a last byte, so that each is decoded and embedded."""
    for label in ("good", "rust"):
        (folder / label).mkdir(parents=True, exist_ok=True)
        files = sorted((leaves / label).iterdir())[: count // 2]
        for file in files:
            Image.open(file).resize(LARGE).save(buffer := io.BytesIO(), "JPEG")
            for copy in range(count // 2 // len(files)):
                (folder / label / f"{file.stem}-{copy}.jpg").write_bytes(buffer.getvalue() + bytes([copy]))


def memory(inspection: Path, work: Path) -> None:
    rows = []
    for count, tiles in ((FEW, 400), (MANY, 4)):
        large_photos(inspection / "coffee-leaf", (folder := work / f"{count} large") / "photos", count)
        words = ["fit", "photos", "--tiles", str(tiles), "--separate-copies", "--out", "model", "--overwrite"]
        rows.append([f"{count:,}", str(tiles), f"{seconds_and_gigabytes(words, folder)[1]:.1f}"])
    publish("inspection-memory", Table("fit on photos of 20 megapixels", ["photos", "--tiles", "peak GB"], rows))


if __name__ == "__main__":
    inputs = arguments(__doc__, "field", "inspection", "work")
    for part in inputs.parts or ["ordinary", "memory"]:
        ordinary(inputs.field, inputs.work) if part == "ordinary" else memory(inputs.inspection, inputs.work)
