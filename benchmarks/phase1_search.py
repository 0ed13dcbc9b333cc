"""Try additions to phase 1 on CIFAR-FS validation classes, in short runs of ConvNet-64 that cost about the same.

Each change is tried in turn, and kept if it validates better. No test class is touched.
"""

import json
import time

from common import arguments, publish
from search import described, digest

import shotgap
from shotgap._utils.messages import percent
from shotgap._utils.options.read import ReadOptions
from shotgap.cli.allocator import keep_freed_memory
from shotgap.data.load import load
from shotgap.report.blocks import Table

START = {"epochs": 5, "steps": 0, "validations": 1, "cpu_bfloat16": True}
CHANGES = [
    {},
    {"optimizer": "muon", "rate": 0.01, "weight_decay": 0.05, "batch_size": 128},
    {"weight_decay": 0.2},
    {"shift": 0.0},
    {"small_size": 16, "small_share": 0.43, "epochs": 7},
    {"rotation": 0.25},
    {"mixup": 0.2},
    {"averaging": 0.1},
    {"averaging": 0.1, "distillation": 1.0},
    {"centre": True},
]


def main() -> None:
    inputs = arguments(__doc__, "cifar", "work")
    keep_freed_memory()  # as the command does
    data = load(inputs.cifar, ReadOptions())

    def trial(config: dict) -> tuple[float, float]:
        """Validation accuracy, and the processor's seconds."""
        kept = inputs.work / f"phase1-{digest(config)}.json"
        if not kept.exists():
            started = time.process_time()
            run = shotgap.train(data, encoder="convnet64", config=config)
            kept.write_text(json.dumps([run.candidates[-1]["validation_accuracy"], time.process_time() - started]))
        return tuple(json.loads(kept.read_text()))

    rows, config, best = [], START, 0.0
    for change in CHANGES:
        accuracy, seconds = trial(config | change)
        if is_kept := accuracy > best:
            config, best = config | change, accuracy
        rows.append([described(change), percent(accuracy), f"{seconds:.0f}", "yes" if is_kept else "no"])
        print(rows[-1], flush=True)
    title = "Five epochs of phase 1: the mean of 1-shot and 5-shot validation accuracy, in %"
    publish("phase1-search", Table(title, ["change", "accuracy", "processor seconds", "kept"], rows))


if __name__ == "__main__":
    main()
