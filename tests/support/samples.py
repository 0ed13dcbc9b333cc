"""Small data sets for the tests."""

import os
import signal
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

from shotgap._utils.hardware import Workers
from shotgap._utils.messages import collected_warnings
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset
from shotgap.data.load import load
from shotgap.encoders.batches import StoredInputs
from shotgap.research.training.examples import Examples
from shotgap.research.training.loop import Trainer
from shotgap.research.training.objectives import Setup
from shotgap.research.training.recipe import Recipe

AWKWARD_NAMES = [
    "<b>bold<b>",
    "$x^2$ [red]",
    "猫 ねこ",
    "_under",
    "<img src=x onerror=\"document.title='run'\">",
    "long" * 30,
]
QUICK = {"epochs": 3, "batch_size": 32, "steps": 4, "way": 4, "query": 3, "validations": 1, "validation_episodes": 50}


def clusters(sizes, width=16, noise=1.0, seed=0):
    """Gaussian classes of the given sizes, as (features, labels)."""
    rng = np.random.default_rng(seed)
    targets = np.repeat(np.arange(len(sizes)), sizes)
    features = rng.normal(size=(len(sizes), width))[targets] + noise * rng.normal(size=(len(targets), width))
    return features.astype(np.float32), np.array([f"c{target:04}" for target in targets])


def with_nuisance(classes, size, width=32, seed=0):
    """Classes that differ clearly, under a few loud directions that all of them share."""
    features, labels = clusters([size] * classes, width, noise=0.5, seed=seed)
    features[:, :4] += np.random.default_rng(seed + 1).normal(0, 6, (len(features), 4))
    return features, labels


def dataset_of(sizes, groups=None, **options):
    features, labels = clusters(sizes, **options)
    return Dataset.of(features, "features", labels, groups=groups)


def picture(kind, number, size=16, noise=40):
    """Each kind has its own pattern of colours."""
    pattern = np.random.default_rng(kind).uniform(40, 215, (4, 4, 3)).repeat(size // 4, 0).repeat(size // 4, 1)
    return (
        (pattern + np.random.default_rng([kind, number]).normal(0, noise, pattern.shape)).clip(0, 255).astype(np.uint8)
    )


def write_image(path, kind=0, number=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture(kind, number, **options)).save(path, "PNG")
    return path


def write_classes(root, classes, size, first=0, **options):
    names = [f"kind{kind:02}" for kind in range(classes)] if isinstance(classes, int) else classes
    for kind, name in enumerate(names):
        for number in range(first, first + size):
            write_image(root / name / f"{number:03}.png", kind, number, **options)
    return root


def write_class_split(folder):
    for part in ("train", "val", "test"):
        write_classes(folder / part, [f"{part}{kind}" for kind in range(6)], 8, first=100 * len(part))
    return folder


def write_tree(root, paths):
    for number, path in enumerate(paths):
        write_image(root / path, 0, number)
    return root


def read(data, **reading):
    """The dataset, and its warnings as one text."""
    with collected_warnings() as warnings:
        return load(data, ReadOptions(**reading)), "\n".join(warnings)


def training_setup(body, width, classes, method=None):
    """For an objective that is given its batches by hand. Its episodes have 2 shots."""
    cpu, targets = torch.device("cpu"), np.arange(classes).repeat(6)
    inputs = StoredInputs(np.zeros((len(targets), width), np.float32), cpu)
    return Setup(
        body, width, Examples(inputs, np.arange(len(targets)), targets, 0, Workers(cpu)), Recipe(shot=2), method
    )


@contextmanager
def ctrl_c_in_the_second_step():
    """The training inside must end with KeyboardInterrupt."""
    seed_dropout = Trainer._dropout_seed

    def interrupting(trainer):
        if trainer.state.step == 1:
            os.kill(os.getpid(), signal.SIGINT)
        return seed_dropout(trainer)

    with mock.patch.object(Trainer, "_dropout_seed", interrupting), pytest.raises(KeyboardInterrupt):
        yield
