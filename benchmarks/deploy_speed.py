"""The `speed` part of deploy.py: whole processes, in turns, beside a plain transformers script."""

import argparse
import json
import os
import subprocess
import sys
import timeit
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from common import ROOT

import shotgap
from shotgap.report.blocks import Table

LABELS, PHOTOS = 3, 200
FIRST_ANSWER_RUNS, THROUGHPUT_RUNS = 3, 2

# A child's peak memory starts at its parent's, so a small process must stand between.
LAUNCHER = """
import json, resource, subprocess, sys, time
started = time.perf_counter()
ran = subprocess.run(sys.argv[1:], capture_output=True, text=True)
seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps([seconds, peak * 1024 / 1e6, ran.stdout.count(".jpg,")]))
sys.exit(ran.returncode and ran.stderr)
"""
BARE_ONNXRUNTIME = """
import sys, numpy, onnxruntime
onnxruntime.InferenceSession(sys.argv[1]).run(None, {"pixels": numpy.zeros((1, 224, 224, 3), numpy.uint8)})
"""


@dataclass(frozen=True, order=True)
class Timing:
    seconds: float
    megabytes: float


def timed(words: list, photos: list[Path]) -> Timing:
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *words, *photos]
    # The script is spared its requests to the hub, and a source tree is compiled once, as an installed package is.
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": ""}
    seconds, megabytes, answers = json.loads(
        subprocess.run(command, stdout=subprocess.PIPE, env=offline, check=True).stdout
    )
    assert answers == len(photos), words
    return Timing(seconds, megabytes)


def best_in_turns(commands: dict[str, list], photos: list[Path], runs: int) -> dict[str, Timing]:
    rounds = [{name: timed(words, photos) for name, words in commands.items()} for _ in range(runs)]
    return {name: min(one[name] for one in rounds) for name in commands}


def matrix_rate(is_int8: bool, side: int = 1536) -> float:
    """Operations a second in one large product by onnxruntime, on every core."""
    operator, kind, result = ("MatMulInteger", "uint8", "int32") if is_int8 else ("MatMul", "float", "float")
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 20]> product ({kind}[{side},{side}] x) => ({result}[{side},{side}] y)'
        f"{{ y = {operator}(x, w) }}"
    )
    values = np.random.default_rng(0).integers(0, 60, (side, side))
    model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.int8 if is_int8 else np.float32), "w"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feed = {"x": values.astype(np.uint8 if is_int8 else np.float32)}
    return 2 * side**3 / min(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=20))


def least_seconds(size: int, weights_rate: float, float_rate: float) -> float:
    """For one image in DINOv2-small, if its matrix products ran at those rates and nothing else took time."""
    tokens, width, layers = 1 + (size // 14) ** 2, 384, 12
    with_weights = layers * 24 * tokens * width**2
    attention_and_patches = layers * 4 * tokens**2 * width + 2 * (tokens - 1) * 3 * 14**2 * width
    return with_weights / weights_rate + attention_and_patches / float_rate


def prepared(field: Path, folder: Path) -> list[Path]:
    """Make the models, and return new photos."""
    by_class = [sorted(place.iterdir()) for place in sorted((field / "products").iterdir()) if place.is_dir()]
    labelled = [(path, path.parent.name) for paths in by_class for path in paths[:LABELS]]
    shotgap.fit(labelled, effort="quick", out=folder / "quick", overwrite=True)
    model = shotgap.fit(labelled, out=folder / "model", overwrite=True).model
    shotgap.export(model, out=folder / "model.onnx")
    shotgap.export(model, out=folder / "int8.onnx", int8=True)
    last_layer = model.heads[-1].linear
    np.savez(folder / "head.npz", weight=last_layer.weight[0], bias=last_layer.bias[0], classes=model.classes)
    return [path for paths in by_class for path in paths[LABELS:]][:PHOTOS]


def speed(inputs: argparse.Namespace) -> Table:
    folder = inputs.work / "deploy-speed"
    photos = prepared(inputs.field, folder)
    files = {"MODEL": "model", "ONNX file": "model.onnx", "int8 file": "int8.onnx", "quick MODEL": "quick"}
    commands = {"plain script": [ROOT / "benchmarks" / "plain_transformers.py", folder / "head.npz"]}
    commands |= {name: ["-m", "shotgap", "predict", folder / file] for name, file in files.items()}
    first = best_in_turns(commands, photos[:1], FIRST_ANSWER_RUNS)
    many = best_in_turns(commands, photos, THROUGHPUT_RUNS)
    rates = {name: (len(photos) - 1) / (many[name].seconds - first[name].seconds) for name in commands}

    float_rate, int8_rate = matrix_rate(is_int8=False), matrix_rate(is_int8=True)
    least = dict.fromkeys(commands, least_seconds(224, float_rate, float_rate))
    least["int8 file"] = least_seconds(224, int8_rate, float_rate)
    least["quick MODEL"] = least_seconds(112, float_rate, float_rate)
    bare = {name: ["-c", BARE_ONNXRUNTIME, folder / files[name]] for name in ("ONNX file", "int8 file")}
    floors = best_in_turns(bare | {"torch": ["-c", "import torch"]}, [], FIRST_ANSWER_RUNS)

    rows = []
    for name, timing in first.items():
        floor = floors[name].seconds if name in bare else floors["torch"].seconds + least[name]
        ratio = first["plain script"].seconds / timing.seconds
        rows.append(_row("first answer", name, f"{timing.seconds:.2f} s", ratio, timing, floor / timing.seconds))
    for name, rate in rates.items():
        ratio = rate / rates["plain script"]
        rows.append(_row("photos a second", name, f"{rate:.1f}", ratio, many[name], rate * least[name]))
    title = (
        f"DINOv2-small, whole processes; the rate is over {len(photos)} photos, less the start. "
        f"The machine multiplies at {float_rate / 1e9:.0f} GFLOP/s, and {int8_rate / 1e9:.0f} GOP/s in int8"
    )
    return Table(title, ["work", "by", "measured", "against the script", "peak MB", "% of the limit"], rows)


def _row(work: str, name: str, measured: str, ratio: float, timing: Timing, share: float) -> list[str]:
    return [work, name, measured, f"{ratio:.1f}x", f"{timing.megabytes:.0f}", f"{100 * share:.0f}"]
