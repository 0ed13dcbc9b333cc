"""Does fine-tuning the backbone earn its place in `--effort thorough`? The same fit with and without it.

Each result is kept in --work as it comes. Parts name the sets to measure, for processes that share the work; the table
is made by a run without any.
"""

import logging

import numpy as np
from common import arguments, publish
from field import THOROUGH, WITH_NAMES, kept_result
from field_sets import tasks_in

from shotgap.messages import percent
from shotgap.report.blocks import Table

DRAWS, LABELS = 3, 10  # of each class


def main() -> None:
    inputs = arguments(__doc__, "field", "work")
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    tasks = [task for task in tasks_in(inputs.field) if task.name in inputs.parts or not inputs.parts]
    accuracy = np.zeros((len(tasks), DRAWS, 2))
    for draw in range(DRAWS):
        for place, task in enumerate(tasks):
            both = (kept_result(task, method, LABELS, draw, inputs.work) for method in (WITH_NAMES, THOROUGH))
            accuracy[place, draw] = [one["accuracy"] for one in both]
    if inputs.parts:
        return
    by_set = accuracy.mean(axis=1)
    named = [*zip((task.name for task in tasks), by_set, strict=True), ("mean", by_set.mean(axis=0))]
    rows = [
        [name, percent(frozen), percent(tuned), f"{100 * (tuned - frozen):+.1f}"] for name, (frozen, tuned) in named
    ]
    title = f"Accuracy of thorough from {LABELS} labels a class, in %: {DRAWS} draws"
    publish("fine-tuning", Table(title, ["set", "frozen", "with fine-tuning", "gain"], rows))


if __name__ == "__main__":
    main()
