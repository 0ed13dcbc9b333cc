"""Choose each constant of `fit` without one data set, and score the choice on that set.

If that does as well as the value that is shipped, the figures of field.py do not owe themselves to these sets.
"""

import logging
from unittest.mock import patch

import numpy as np
from common import DINO, arguments, publish
from field_sets import CPU, Task, tasks_in
from sklearn.metrics import balanced_accuracy_score

from shotgap._utils.messages import percent
from shotgap._utils.options.images import ImageOptions
from shotgap.encoders.choose import choose_encoder
from shotgap.encoders.extract import extract_features
from shotgap.encoders.feature_set import FeatureSet
from shotgap.encoders.pooling import POOLINGS
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.model import feature_groups
from shotgap.pipeline import candidates, ensemble
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.search_space import SearchSpace
from shotgap.report.blocks import Table

SHOTS, DRAWS = (5, 10), 2

SHIPPED = {
    "trust": ensemble.TRUST,
    "output's share": feature_groups.OUTPUT_SHARE,
    "heads": candidates.LEARNERS_TRIED,
    "poolings": tuple(POOLINGS),
    "layers": (3, 6, 9, 11, 12),
}
OTHERS = {
    "trust": [0.1, 1.0],
    "output's share": [0.0, 0.4],
    "heads": [("lda",), ("lda@0.1", "rr@0.1")],
    "poolings": [("token", "mean", "spread"), ("token", "mean", "spread", "centre")],
    "layers": [(11, 12), (6, 9, 12)],
}


def accuracy(task: Task, features: FeatureSet, constants: dict) -> float:
    wanted = {"output"} | {f"{pooling}@{layer}" for pooling in constants["poolings"] for layer in constants["layers"]}
    features = features.only(key for key in features.keys if key.name in wanted)
    new, scores = features.select(task.scored), []
    with (
        patch.object(ensemble, "TRUST", constants["trust"]),
        patch.object(feature_groups, "OUTPUT_SHARE", constants["output's share"]),
        patch.object(candidates, "LEARNERS_TRIED", constants["heads"]),
    ):
        for shot in SHOTS:
            for draw in range(DRAWS):
                rows = task.labelled(shot, draw)
                cv = CrossValidation(task.data.select(rows), features.select(rows), SearchSpace(), draw)
                predicted = cv.refit_roughly().logits(new).argmax(dim=1)
                scores.append(balanced_accuracy_score(task.data.targets[task.scored], predicted))
    return float(np.mean(scores))


def main() -> None:
    tasks = tasks_in(arguments(__doc__, "field").field)
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    encoder = use_intermediate_layers(choose_encoder(DINO, tasks[0].data, ImageOptions()), tasks[0].data)
    by_set = {name: [] for name in OTHERS}
    for task in tasks:
        _, features = extract_features(task.data, [encoder], CPU)
        shipped = accuracy(task, features, SHIPPED)
        for name, values in OTHERS.items():
            by_set[name].append([shipped, *(accuracy(task, features, SHIPPED | {name: value}) for value in values)])

    def spelled(value: object) -> str:
        return " ".join(map(str, value)) if isinstance(value, tuple) else str(value)

    rows = []
    for name, table in by_set.items():
        table = np.array(table)  # (sets, values)
        choices = (table.sum(axis=0) - table).argmax(axis=1)
        values = zip([SHIPPED[name], *OTHERS[name]], table.mean(axis=0), strict=True)
        shipped, *others = (f"{spelled(value)}: {percent(mean)}" for value, mean in values)
        rows.append([name, shipped, "; ".join(others), percent(table[np.arange(len(tasks)), choices].mean())])
    title = f"Mean accuracy at {' and '.join(map(str, SHOTS))} labels a class, without augmentation, in %"
    publish("field-constants", Table(title, ["constant", "shipped", "others", "chosen without the scored set"], rows))


if __name__ == "__main__":
    main()
