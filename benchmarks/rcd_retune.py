"""Tune phase 2 for another backbone or benchmark, starting from what rcd_search.py chose for ConvNet-64 on CIFAR-FS.

A trial costs several times as much here, so there are fewer. No test class is touched.
"""

from common import arguments, publish
from search import phase_2_of, table_of, tune_phase_2

from shotgap._utils.options.read import ReadOptions
from shotgap.cli.allocator import keep_freed_memory
from shotgap.data.load import load
from shotgap.encoders.run_folder import read_run
from shotgap.research.paper.published import benchmark_of

SHARED = [{"tuning_rate": 0.0004}, {"supervised_weight": 0.0}, {"way": 10, "shot": 3, "query": 3}]
OWN = {
    "kl": [{"freeze_batch_norm": False}, *SHARED, {"kl_beta": 0.5}],
    "mse": [{"freeze_batch_norm": True}, *SHARED, {"mse_beta": 4.0}],
}
LAST = [{"steps": 1000}]


def main() -> None:
    inputs = arguments(__doc__, "data", "base", "work")
    keep_freed_memory()  # as the command does
    data = load(inputs.data, ReadOptions())
    searches = [
        tune_phase_2(data, inputs.base, inputs.work, loss, phase_2_of("cifar-fs-convnet64", loss), OWN[loss] + LAST)
        for loss in inputs.parts or OWN
    ]
    if not inputs.parts:
        name = f"rcd-retune-{benchmark_of(data)}-{read_run(inputs.base).start.encoder}"
        publish(name, table_of(searches, "CIFAR-FS's recipe"))


if __name__ == "__main__":
    main()
