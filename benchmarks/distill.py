"""`distill` from 10 labels a class and the rest of a training half, scored on the other half by its ONNX file.

`field` is what is published, `development` has the sets that chose the settings, and `time` needs an idle machine.
Figures are kept in --work, so the same command goes on. Two may run side by side, and share the sets.
"""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import arguments, kept, publish
from development_sets import development_tasks
from field_sets import CPU, Task, tasks_in
from filelock import FileLock, Timeout

import shotgap
from shotgap._utils.messages import percent
from shotgap.cli.allocator import keep_freed_memory
from shotgap.data.dataset import Dataset, rows_by
from shotgap.data.decode import decode_batches
from shotgap.distillation.checkpoints import Checkpoints
from shotgap.distillation.student import steps_for, untrained_student
from shotgap.distillation.training import TrainingSet, train
from shotgap.learners.base import unit_length
from shotgap.report.blocks import Table

SHOT, STRANGERS, TIMED = 10, 100, 500
RATE = """
import os, sys, time, shotgap
os.sched_setaffinity(0, [0])
model, *photos = shotgap.load(sys.argv[1]), *sys.argv[2:]
shotgap.predict(model, photos[:4])
started = time.perf_counter()
shotgap.predict(model, photos)
print(len(photos) / (time.perf_counter() - started))
"""


def parts_of(data: Dataset) -> list[Dataset]:
    """The labelled, the unlabelled and the scored."""
    rng = np.random.default_rng(0)
    by_class = [np.split(rng.permutation(rows), [SHOT, len(rows) // 2]) for rows in rows_by(data.targets)]
    return [data.select(np.concatenate(rows)) for rows in zip(*by_class, strict=True)]


def answers(model: object, data: Dataset) -> dict[str, np.ndarray]:
    rows = shotgap.predict(model, data.paths.tolist()).predictions
    return {key: np.array([getattr(row, key) for row in rows]) for key in ("label", "confidence", "unfamiliar")}


def from_labels_alone(teacher: shotgap.Model, labelled: Dataset, scored: Dataset) -> float:
    """The same network and training, with no teacher."""
    backbone = untrained_student(None, teacher, labelled, None, 0).backbone
    settings = backbone.preprocessing.resize_settings
    pixels, unseen = (
        torch.from_numpy(next(decode_batches(one, np.arange(len(one)), settings, len(one))).pixels)
        for one in (labelled, scored)
    )
    targets = torch.eye(len(labelled.classes))[labelled.targets]
    with tempfile.TemporaryDirectory() as scratch:
        photos = TrainingSet(pixels, targets, 0.5, [], targets[:0])
        head = train(backbone, photos, False, steps_for(len(labelled)), 0, CPU, Checkpoints(Path(scratch)))
    with torch.no_grad():
        features = unit_length(torch.cat([backbone(part) for part in unseen.split(32)]))
    return float(np.mean(head.predict(features[None])[0].numpy() == scored.targets))


def measure(task: Task, strangers: Dataset, folder: Path) -> dict:
    labelled, unlabelled, scored = parts_of(task.data)
    teacher = shotgap.fit(
        labelled.paths.tolist(), labels=labelled.labels.tolist(), out=folder / "teacher", overwrite=True
    )
    made = shotgap.distill(teacher, unlabelled.paths.tolist(), out=folder / "student", overwrite=True)
    files = {"student": Path(shotgap.export(made, out=folder / "student.onnx").path)}
    try:
        files["int8"] = Path(shotgap.export(made, out=folder / "int8.onnx", int8=True).path)
    except shotgap.InputError as refusal:
        print(f"{task.name}: {refusal}")
    given = {name: answers(model, scored) for name, model in {"teacher": teacher.model, **files}.items()}
    own, agreement = given["student"], np.mean(given["student"]["label"] == given["teacher"]["label"])
    return {
        **{name: np.mean(one["label"] == scored.labels) for name, one in given.items()},
        "alone": from_labels_alone(teacher.model, labelled, scored),
        **{f"{name} MB": file.stat().st_size / 1e6 for name, file in files.items()},
        "stated accuracy": vars(made.student.accuracy),
        "stated agreement": vars(made.agreement),
        "agreement": agreement,
        "confidence": own["confidence"].mean(),
        "warned": any("under its teacher" in one for one in made.warnings),
        "false alarms": {name: one["unfamiliar"].mean() for name, one in given.items()},
        "strangers": {
            name: answers(model, strangers)["unfamiliar"].mean()
            for name, model in (("teacher", teacher.model), ("student", files["student"]))
        },
    }


def measured(tasks: list[Task], work: Path) -> dict[str, dict]:
    """A set's strangers are photos of the set before it."""
    results = {}
    for patience in (0, -1):  # first the sets that no other process has taken
        for before, task in zip([tasks[-1], *tasks], tasks, strict=False):
            strangers = before.data.select(np.random.default_rng(0).permutation(len(before.data))[:STRANGERS])
            try:
                with FileLock(work / f"{task.name}.lock", timeout=patience):
                    results[task.name] = kept(
                        work / f"{task.name}.json", partial(measure, task, strangers, work / task.name)
                    )
            except Timeout:
                continue
    return dict(sorted(results.items()))


def accuracy_table(results: dict[str, dict]) -> Table:
    def cells(own: list[dict]) -> list[str]:
        means = {key: np.mean([one.get(key, np.nan) for one in own]) for key in (*rates, *sizes)}
        return [f"{mean * (100 if key in rates else 1):.1f}".replace("nan", "n/a") for key, mean in means.items()]

    rates, sizes = ("teacher", "student", "int8", "alone"), ("student MB", "int8 MB")
    rows = [[name + " (warned)" * own["warned"], *cells([own])] for name, own in results.items()]
    header = ["set", "teacher", "student", "under int8", "from the labels alone", "ONNX file, MB", "under int8"]
    return Table(
        f"Accuracy in %, from {SHOT} labels a class; one draw", header, [*rows, ["mean", *cells([*results.values()])]]
    )


def claims_table(results: list[dict]) -> Table:
    def claim(stated: str, true: str) -> str:
        bias = np.mean([one[stated]["mean"] - one[true] for one in results])
        held = sum(one[stated]["low"] <= one[true] <= one[stated]["high"] for one in results)
        width = np.mean([one[stated]["high"] - one[stated]["low"] for one in results])
        interval = f"the interval held in {held} of {len(results)}, and is {percent(width)} wide"
        return f"off by {100 * bias:+.1f} points; {interval}"

    def flagged(key: str) -> str:
        student, teacher = (percent(np.mean([one[key][name] for one in results])) for name in ("student", "teacher"))
        return f"{student}%; by the teacher, {teacher}%"

    rows = [
        ["Stated accuracy", claim("stated accuracy", "student")],
        ["Stated agreement", claim("stated agreement", "agreement")],
        ["Confidence", f"off by {100 * np.mean([one['confidence'] - one['student'] for one in results]):+.1f} points"],
        ["Known classes flagged unfamiliar", flagged("false alarms")],
        ["Another set's photos flagged", flagged("strangers")],
    ]
    return Table("What the student says, against the scored half; means over the sets", ["claim", "outcome"], rows)


def time_table(task: Task, folder: Path) -> Table:
    """The whole command on two cores, with nothing cached; then `predict` on one core, from files."""
    labelled = parts_of(task.data)[0]
    others = np.random.default_rng(0).permutation(np.setdiff1d(task.data.paths, labelled.paths))
    photos, teacher = others[: TIMED - len(labelled)].tolist(), folder / "teacher"
    shutil.rmtree(folder, ignore_errors=True)
    shotgap.fit(labelled.paths.tolist(), labels=labelled.labels.tolist(), out=teacher).model.export(f"{teacher}.onnx")
    (folder / "labels.csv").write_text(
        "path,label\n" + "".join(f"{Path(one).absolute()},{Path(one).parent.name}\n" for one in labelled.paths)
    )
    words = [
        "-m",
        "shotgap",
        "distill",
        teacher,
        *photos,
        "--labelled",
        folder / "labels.csv",
        "--out",
        folder / "student",
    ]
    fresh = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    started = time.perf_counter()
    subprocess.run([sys.executable, *words], env=fresh | {"SHOTGAP_CACHE": str(folder / "cache")}, check=True)
    seconds = time.perf_counter() - started
    shotgap.export(folder / "student", out=folder / "student.onnx")
    shotgap.export(folder / "student", out=folder / "student in int8.onnx", int8=True, data=folder / "labels.csv")
    rates = {}
    for name in ("teacher", "student", "student in int8"):
        words = ["-c", RATE, folder / f"{name}.onnx", *(photos[:100] if name == "teacher" else 4 * photos)]
        rates[name] = float(subprocess.check_output([sys.executable, *words], env=fresh | {"OMP_NUM_THREADS": "1"}))
    rows = [
        [
            name,
            f"{(folder / f'{name}.onnx').stat().st_size / 1e6:.1f}",
            f"{rate:.0f}",
            f"{rate / rates['teacher']:.0f}x",
        ]
        for name, rate in rates.items()
    ]
    title = f"On one core, with decoding. Distilling from {TIMED} photos of {task.name} took {seconds:.0f} s on two"
    return Table(title, ["ONNX file", "MB", "photos a second", "against the teacher"], rows)


def main() -> None:
    inputs = arguments(__doc__, "sets", "work")
    inputs.work.mkdir(parents=True, exist_ok=True)
    logging.getLogger("shotgap").addHandler(logging.NullHandler())  # a higher level would empty `warnings`
    keep_freed_memory()  # as the command does
    field = tasks_in(inputs.sets / "field")
    for part in inputs.parts or ["field", "time"]:
        if part == "time":
            publish(
                "distill-time", time_table(next(one for one in field if one.name == "textures"), inputs.work / "time")
            )
            continue
        results = measured(field if part == "field" else list(development_tasks(inputs.sets)), inputs.work)
        publish(f"distill-{part}", accuracy_table(results))
        if part == "field":
            publish("distill-claims", claims_table(list(results.values())))


if __name__ == "__main__":
    main()
