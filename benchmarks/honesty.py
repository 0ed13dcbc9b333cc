"""A learner's diagnosis on real images: the forecast's miss, and finding wrong labels."""

import logging

import numpy as np
from common import DINO, RESNET, arguments, publish

import shotgap
from shotgap._utils.options.read import ReadOptions
from shotgap.data.load import load
from shotgap.report.blocks import Table

PILOTS = 12


def forecast(inputs, split: str = "test") -> list[list[str]]:
    data, rows = load(inputs.cifar, ReadOptions(benchmark="cifar-fs")), []
    for name, options in (
        ("ConvNet-64", {"encoder": inputs.run}),
        ("ResNet-18 at 64 px", {"encoder": RESNET, "image_size": 64}),
    ):
        embedded = shotgap.embed(data, split=split, **options)
        features, labels = embedded.features, embedded.labels
        truth = shotgap.evaluate((features, labels), way=5, shot=50, episodes=5000, reuse=1).results[0].error.mean
        errors = []
        for seed in range(PILOTS):
            rng = np.random.default_rng(seed)
            pilot = np.concatenate(
                [rng.choice(np.flatnonzero(labels == label), 20, replace=False) for label in np.unique(labels)]
            )
            errors.append(
                shotgap.diagnose((features[pilot], labels[pilot]), way=5, forecast=50, seed=seed).forecast[0].error
            )
        misses = 100 * np.abs([error.mean - truth for error in errors])
        covered = sum(error.low <= truth <= error.high for error in errors)
        rows.append(
            [
                name,
                f"{100 * truth:.1f}",
                f"{misses.mean():.2f}",
                f"{misses.max():.1f}",
                f"{covered} of {PILOTS}",
            ]
        )
    return rows


def wrong_labels(inputs) -> None:
    rows = []
    for encoder in (DINO, RESNET):
        embedded, shares = shotgap.embed(inputs.grocery, encoder=encoder), []
        names, targets = np.unique(embedded.labels, return_inverse=True)
        for seed in range(3):
            rng = np.random.default_rng(seed)
            changed = rng.choice(len(targets), round(0.05 * len(targets)), replace=False)
            noisy = targets.copy()
            noisy[changed] = (targets[changed] + rng.integers(1, len(names), len(changed))) % len(names)
            suspects = shotgap.diagnose(
                (embedded.features, names[noisy]), suspects=len(changed), way=10, episodes=40, seed=seed
            ).suspects
            shares.append(np.isin([int(suspect.path) for suspect in suspects], changed).mean())
        rows.append([encoder, ", ".join(f"{share:.1%}" for share in shares)])
    title = f"Grocery with {len(changed)} labels (5%) changed at random, and at most as many issues listed"
    publish("wrong-labels", Table(title, ["encoder", "listed labels that were changed, in three draws"], rows))


def main() -> None:
    inputs = arguments(__doc__, "cifar", "grocery", "run")
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    parts = inputs.parts or ["forecast", "wrong-labels"]
    if "forecast" in parts:
        title = (
            f"5-way PN error at 50 shots on CIFAR-FS test classes, forecast from {PILOTS} pilots of 20 images per class"
        )
        publish(
            "forecast",
            Table(title, ["encoder", "true error", "mean miss", "worst miss", "interval covers"], forecast(inputs)),
        )
    if "wrong-labels" in parts:
        wrong_labels(inputs)


if __name__ == "__main__":
    main()
