"""A quick check that ResNet-12 learns in both phases."""

import logging

import numpy as np
from common import arguments, first_of_each_class, publish

import shotgap
from shotgap.data.load import load
from shotgap.messages import percent
from shotgap.options.reading import ReadOptions
from shotgap.report.blocks import Table


def resnet12(inputs) -> None:
    data = load(inputs.cifar, ReadOptions(benchmark="cifar-fs"))
    rows = np.flatnonzero(np.isin(data.labels, np.unique(data.labels[data.splits == "train"])[:5]))
    rows = rows[first_of_each_class(data.labels[rows], 100)]
    subset = [data.images.open(row) for row in data.source_rows[rows]], data.labels[rows]
    config = {
        "batch_size": 20,
        "rate": 0.01,
        "way": 5,
        "query": 3,
        "tuning_rate": 0.003,
        "validations": 1,
        "validation_images": 20,
        "with_control": False,
    }
    table = []
    for name, epochs, steps in (("phase 1 alone, 5 epochs", 5, 0), ("phase 2 alone, 75 steps", 0, 75)):
        run = shotgap.train(
            subset,
            out=inputs.work / "resnet12",
            encoder="resnet12",
            image_size=16,
            epochs=epochs,
            steps=steps,
            config=config,
            overwrite=True,
        )
        table.append([name, *(percent(entry["validation_accuracy"]) for entry in run.candidates)])
    title = "ResNet-12 on 300 images of 5 CIFAR-FS base classes at 16 px: few-shot accuracy on 100 others, in %"
    publish("resnet12-subset", Table(title, ["training", "before", "after"], table))


if __name__ == "__main__":
    inputs = arguments(__doc__, "cifar", "work")
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    resnet12(inputs)
