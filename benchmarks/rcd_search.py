"""Search phase 2's settings on CIFAR-FS validation classes, with the same effort for each loss and for no loss.

From the paper's recipe, each change is tried in turn and kept if it validates better. No test class is touched.
"""

from common import arguments, publish
from search import table_of, tune_phase_2

from shotgap._utils.options.read import ReadOptions
from shotgap.cli.allocator import keep_freed_memory
from shotgap.data.load import load

START = {
    "steps": 250,
    "way": 5,
    "shot": 1,
    "query": 11,
    "tuning_rate": 0.003,
    "kl_beta": 0.1,
    "mse_beta": 1.0,
    "temperature": 4.0,
    "reverse_kl": False,
    "supervised_weight": 0.0,
    "freeze_batch_norm": False,
    "refit_head": False,
    "with_control": False,
    "validations": 2,
    "tuning_weight_decay": 1e-3,
    "tuning_shift": 0.1,
    "h_star": "head",
}
SHARED = [
    {"tuning_rate": 0.0005},
    {"tuning_rate": 0.0001},
    {"way": 20, "query": 2},
    {"supervised_weight": 0.5},
    {"way": 10, "shot": 3, "query": 3},
    {"freeze_batch_norm": True},
    {"tuning_shift": 0.0},
]
OWN = {
    "none": [{"supervised_weight": 1.0}, {"tuning_weight_decay": 0.005}, {"episodes_per_step": 2}, {"query": 6}],
    "kl": [{"refit_head": True}, {"h_star": "learner"}, {"temperature": 1.0}, {"kl_beta": 0.5}],
    "mse": [{"refit_head": True}, {"h_star": "learner"}, {"mse_beta": 0.3}, {"mse_beta": 4.0}],
}
LAST = [{"steps": 1000}]


def main() -> None:
    inputs = arguments(__doc__, "cifar", "run", "work")
    keep_freed_memory()  # as the command does
    data = load(inputs.cifar, ReadOptions())
    searches = [
        tune_phase_2(data, inputs.run, inputs.work, discrepancy, START, SHARED + OWN[discrepancy] + LAST)
        for discrepancy in inputs.parts or OWN
    ]
    if not inputs.parts:
        publish("rcd-search", table_of(searches, "the paper's recipe"))


if __name__ == "__main__":
    main()
