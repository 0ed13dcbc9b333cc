"""Tune ResNet-12's phase 2 after another phase 1, starting from what rcd_retune.py chose after CIFAR-FS's strong one.

It is for a GPU. No test class is touched.
"""

from pathlib import Path

from common import arguments, publish
from search import Tuned, phase_2_of, table_of, tune_phase_2

from shotgap._utils.options.read import ReadOptions
from shotgap._utils.storage.documents import Json
from shotgap.data.dataset import Dataset
from shotgap.data.load import load
from shotgap.encoders.run_folder import read_run
from shotgap.research.paper.published import benchmark_of

LOSSES = ("kl", "mse")
STEPS = 500
BETAS = {"kl": (2.0, 0.1), "mse": (12.0, 1.0)}
PAPERS_H_STAR = {"h_star": "head", "refit_head": False}
PAPERS_EPISODES = {"way": 5, "shot": 1, "query": 11}


def is_plain(base: Path) -> bool:
    return read_run(base).recipe["optimizer"] == "sgd"


def changes_to(start: Json, loss: str, after_plain: bool) -> list[Json]:
    """The paper's own starting point gets more trials, among them ConvNet-64's phase 2 after its plain phase 1."""
    betas = [{f"{loss}_beta": beta} for beta in BETAS[loss]]
    rate, no_labels, longer = {"tuning_rate": 0.002}, {"supervised_weight": 0.0}, {"steps": 2 * STEPS}
    if not after_plain:
        return [rate, betas[0], no_labels, PAPERS_H_STAR, longer]
    narrow = phase_2_of("cifar-fs-convnet64-plain", loss) | {"steps": STEPS}
    as_convnet = {name: value for name, value in narrow.items() if value != start[name]}
    rates = [rate, {"tuning_rate": 0.008}]
    return [as_convnet, {"freeze_batch_norm": False}, *rates, no_labels, PAPERS_H_STAR, *betas, PAPERS_EPISODES, longer]


def tune(data: Dataset, base: Path, work: Path, loss: str) -> Tuned:
    start = phase_2_of("cifar-fs-resnet12", loss) | {"steps": STEPS}
    return tune_phase_2(data, base, work, loss, start, changes_to(start, loss, is_plain(base)))


def main() -> None:
    inputs = arguments(__doc__, "data", "base", "work")
    data = load(inputs.data, ReadOptions())
    searches = [tune(data, inputs.base, inputs.work, loss) for loss in inputs.parts or LOSSES]
    if not inputs.parts:
        name = f"rcd-retune-{benchmark_of(data)}-resnet12{'-plain' if is_plain(inputs.base) else ''}"
        publish(name, table_of(searches, f"CIFAR-FS's recipe, for {STEPS} steps"))


if __name__ == "__main__":
    main()
