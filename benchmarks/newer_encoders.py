"""SigLIP 2 and DINOv2 with registers, each in the place of the encoder that an effort uses.

Each result is kept in --work as it comes. Parts name the sets to measure, for processes that share the work; the table
is made by a run without any.
"""

import logging
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from common import DINO, arguments, kept, publish
from field_sets import CPU, tasks_in
from inspection_sets import LABELS, as_table, draws_in
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

import shotgap
from shotgap._utils.messages import percent
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset
from shotgap.data.load import load
from shotgap.model.input_features import cached_features
from shotgap.pipeline.search_space import SECOND_ENCODER as SIGLIP
from shotgap.report.blocks import Table

REGISTERS, SIGLIP_2 = "facebook/dinov2-with-registers-small", "google/siglip2-base-patch16-224"
# The first of each effort is its default.
ENCODERS = {
    "quick": {"DINOv2": [DINO], "with registers": [REGISTERS], "SigLIP 2": [SIGLIP_2]},
    "normal": {"DINOv2": [DINO], "with registers": [REGISTERS], "SigLIP 2": [SIGLIP_2]},
    "thorough": {
        "DINOv2, SigLIP": [DINO, SIGLIP],
        "with registers, SigLIP": [REGISTERS, SIGLIP],
        "DINOv2, SigLIP 2": [DINO, SIGLIP_2],
    },
}
TILES = 4  # on the inspection sets, so that the encoders see the same detail
COLUMNS = ("field, 1 a class", "field, 5 a class", f"inspection, {LABELS} a class")


def trials(field: Path, inspection: Path, work: Path) -> Iterator[tuple[str, str, Dataset, Dataset]]:
    """The column, the set, its labelled photos and its scored ones, for the first draw."""
    for task in tasks_in(field):
        for column, shot in zip(COLUMNS, (1, 5), strict=False):
            yield column, task.name, task.data.select(task.labelled(shot, 0)), task.first_scored()
    for draw in (one for one in draws_in(inspection) if one.number == 0):
        table = work / f"{os.getpid()}.csv"
        labelled, scored = (load(as_table(own, table), ReadOptions()) for own in (draw.labelled, draw.scored))
        yield COLUMNS[-1], draw.name, labelled, scored


def accuracy(labelled: Dataset, new: Dataset, **options: object) -> float:
    model = shotgap.fit(labelled, **options).model
    predicted = model.logits(cached_features(new, model.encoders, CPU)[1]).argmax(dim=1)
    return balanced_accuracy_score(new.labels, np.array(model.classes)[predicted])


def gain(by_set: np.ndarray) -> str:
    low, high = 100 * np.array(stats.ttest_1samp(by_set, 0).confidence_interval())
    return f"{100 * by_set.mean():+.1f} ({low:+.1f} to {high:+.1f})"


def main() -> None:
    inputs = arguments(__doc__, "field", "inspection", "work")
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    inputs.work.mkdir(parents=True, exist_ok=True)
    found: dict[tuple[str, str], dict[str, dict[str, float]]] = {}  # then by column and set
    for column, name, labelled, new in trials(inputs.field, inputs.inspection, inputs.work):
        tiles = TILES if column == COLUMNS[-1] else None
        for effort, choices in ENCODERS.items() if name in inputs.parts or not inputs.parts else ():
            for choice, encoders in choices.items():
                file = inputs.work / f"{name} {len(labelled)} {effort} {choice}.json"
                own = kept(file, partial(accuracy, labelled, new, effort=effort, encoder=encoders, tiles=tiles))
                found.setdefault((effort, choice), {}).setdefault(column, {})[name] = own
    if inputs.parts:
        return

    def by_set(effort: str, choice: str, column: str) -> np.ndarray:
        return np.array(list(found[effort, choice][column].values()))

    rows = []
    for effort, (default, *others) in ENCODERS.items():
        usual = [by_set(effort, default, column) for column in COLUMNS]
        rows.append([effort, default, *(percent(own.mean()) for own in usual)])
        for choice in others:
            gains = (by_set(effort, choice, column) - own for column, own in zip(COLUMNS, usual, strict=True))
            rows.append(["", choice, *map(gain, gains)])
    title = "Mean accuracy in %, and points gained over it, with 95% intervals over the sets; the first draw"
    publish("newer-encoders", Table(title, ["effort", "encoders", *COLUMNS], rows))


if __name__ == "__main__":
    main()
