"""`fit --classes` on the field sets: names alone, beside a plain transformers script; and with one label a class."""

import logging

import numpy as np
import torch
from common import arguments, publish
from field_sets import CPU, FEW_SCORED, Task, tasks_in
from sklearn.metrics import balanced_accuracy_score
from transformers import AutoModel, AutoTokenizer

import shotgap
from shotgap._utils.messages import percent
from shotgap.data.dataset import Dataset
from shotgap.encoders.model_files import ModelFiles
from shotgap.model.input_features import cached_features
from shotgap.pipeline.search_space import SECOND_ENCODER
from shotgap.report.blocks import Table

DRAWS = 5
TEMPLATE = "This is a photo of {}."  # that of transformers' zero-shot pipeline


def accuracy(model: shotgap.Model, new: Dataset) -> float:
    predicted = model.logits(cached_features(new, model.encoders, CPU)[1]).argmax(dim=1)
    return balanced_accuracy_score(new.targets, predicted)


@torch.no_grad()
def by_transformers(named: shotgap.Model, new: Dataset) -> float:
    """The photos' features come from the cache. The tests show that they are transformers' own."""
    folder = ModelFiles.of(SECOND_ENCODER).folder
    captions = [TEMPLATE.format(name) for name in new.classes]
    tokens = AutoTokenizer.from_pretrained(folder)(captions, padding="max_length", return_tensors="pt")
    texts = torch.nn.functional.normalize(AutoModel.from_pretrained(folder).get_text_features(**tokens).pooler_output)
    return balanced_accuracy_score(
        new.targets, (cached_features(new, named.encoders, CPU)[1].output @ texts.T).argmax(1)
    )


def figures(task: Task) -> list[float]:
    new = task.first_scored()
    named = shotgap.fit(classes=task.data.classes).model
    labelled = [task.data.select(task.labelled(1, draw)) for draw in range(DRAWS)]
    with_one = [
        np.mean([accuracy(fit(own).model, new) for own in labelled])
        for fit in (
            shotgap.fit,
            lambda own: shotgap.fit(own, encoder=SECOND_ENCODER),
            lambda own: shotgap.fit(named, own),
        )
    ]
    row = [by_transformers(named, new), accuracy(named, new), *with_one]
    print(task.name, np.round(row, 3), flush=True)
    return row


def main() -> None:
    tasks = tasks_in(arguments(__doc__, "field").field)
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    by_set = {task.name: figures(task) for task in tasks}
    by_set["mean"] = np.mean(list(by_set.values()), axis=0)
    header = ["set", "transformers", "names alone", "one label", "one label, SigLIP", "names and one label"]
    rows = [[name, *map(percent, own)] for name, own in by_set.items()]
    title = f"Accuracy in % on up to {FEW_SCORED} unseen photos a class; {DRAWS} draws of labels"
    publish("names", Table(title, header, rows))


if __name__ == "__main__":
    main()
