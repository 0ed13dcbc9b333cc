"""The parts of deploy.py that need no idle machine: int8's cost, the choice of the `unfamiliar` score, and updates."""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from common import first_of_each_class
from field_sets import CPU, POOL, Task, tasks_in
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import shotgap
from shotgap._utils.messages import percent
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset, rows_by
from shotgap.data.load import load
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.extract import extract_features
from shotgap.encoders.feature_set import OUTPUT_KEY
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.inference.exported import feed_of
from shotgap.model.mahalanobis import MahalanobisDetector, small_folds
from shotgap.model.ood import nearest_distance
from shotgap.report.blocks import Table

SHOT, DRAWS = 10, 3
SCORED_IN_INT8 = 30  # of each class
HELD_OUT_PRODUCTS, NEW_OF_A_PRODUCT = 11, 6
SHELVES_TO_CHOOSE_ON = {"Juice", "Milk", "Pepper", "Potato"}  # folders of the grocery photos


def field_tasks(inputs: argparse.Namespace) -> list[Task]:
    return [Task(task.name, embedded(task.data)) for task in tasks_in(inputs.field)]


def embedded(data: Dataset) -> Dataset:
    """With every pooled feature, which `embed` gives when it writes a file."""
    with tempfile.TemporaryDirectory() as folder:
        return shotgap.embed(_photos(data), out=Path(folder) / "features.npz").collection


def with_mean(rows: dict[str, list[float]], name: str = "mean") -> dict[str, list[float]]:
    return rows | {name: np.mean(list(rows.values()), axis=0).tolist()}


def accuracy(model: shotgap.Model, new: Dataset) -> float:
    return balanced_accuracy_score(new.labels, model.predict(new))


def int8(inputs: argparse.Namespace) -> Table:
    """int8 changes only the network, which all these models share. So one file embeds, and each model answers."""
    tasks, rows = field_tasks(inputs), {}
    session = _int8_features(tasks[0], inputs.work / "deploy-int8.onnx")
    for task in tasks:
        new = task.data.select(np.concatenate([own[POOL:][:SCORED_IN_INT8] for own in rows_by(task.data.targets)]))
        photos = load(new.paths.tolist(), ReadOptions(), "ignored")
        pixels = feed_of(photos, [ResizeSettings(**new.encoder["preprocessing"]["framing"])])[0]["pixels"]
        features = np.concatenate([session.run(None, {"pixels": one[None]})[-1] for one in pixels])
        output, *further = np.split(features, 1 + len(new.pooled), axis=1)
        in_int8 = replace(new, features=output, pooled=dict(zip(new.pooled, further, strict=True)))
        draws = []
        for draw in range(DRAWS):
            model = shotgap.fit(task.data.select(task.labelled(SHOT, draw))).model
            before, after = (accuracy(model, one) for one in (new, in_int8))
            changed = np.mean(np.array(model.predict(new)) != model.predict(in_int8))
            flagged = [shotgap.predict(model, one).unfamiliar / len(new) for one in (new, in_int8)]
            draws.append([before, after, after - before, changed, *flagged])
        rows[task.name] = np.mean(draws, axis=0).tolist()
    header = ["set", "float32", "int8", "change", "labels that differ", "false positives: float32", "int8"]
    title = f"Accuracy on up to {SCORED_IN_INT8} new photos a class, in %; {SHOT} labels a class, {DRAWS} draws"
    return Table(title, header, [[name, *map(percent, row)] for name, row in with_mean(rows).items()])


def _int8_features(task: Task, file: Path) -> onnxruntime.InferenceSession:
    """An exported file, with what its classifier takes as a last output."""
    few = task.data.select(task.labelled(2, 0))
    fitted = shotgap.fit(few.paths.tolist(), few.labels, effort="quick", image_size=224)
    graph = onnx.load(shotgap.export(fitted, out=file, int8=True).path)
    joined = next(node for node in graph.graph.node if len(node.input) == 1 + len(few.pooled))
    graph.graph.output.append(onnx.ValueInfoProto(name=joined.output[0]))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)


def rotations(data: Dataset, shot: int, new_from: int, parts: int = 3) -> Iterator[tuple[Dataset, Dataset]]:
    """The labelled and the new images, with each part of the classes left unlabelled in turn."""
    is_labelled, is_early = (
        np.isin(np.arange(len(data)), first_of_each_class(data.labels, n)) for n in (shot, new_from)
    )
    order = np.random.default_rng(0).permutation(len(data.classes))
    for unknown in np.array_split(order, parts):
        yield data.select(is_labelled & ~np.isin(data.targets, unknown)), data.select(~is_early)


def choice(inputs: argparse.Namespace) -> Table:
    """On the sets that the score was chosen on. None of their classes is in a field set."""
    scores: dict[str, dict[str, list[float]]] = {}
    for name, data in _sets_to_choose_on(inputs):
        for labelled, new in (pair for shot in (5, SHOT) for pair in rotations(data, shot, SHOT)):
            known, asked = (
                extract_features(one, [use_intermediate_layers(Encoder("features", None), one)], CPU)[1]
                for one in (labelled, new)
            )
            folds = small_folds(labelled, 0)
            shipped = MahalanobisDetector.fit(known, labelled.targets, folds, np.ones(len(labelled), dtype=bool))
            angle, distance, between = shipped.terms(asked).T
            for score, distances in {
                "nearest labelled image": nearest_distance(asked.output, known.output),
                "angle in the output": angle,
                "distance in all layers": distance,
                "distance between the classes": between,
                "all three": shipped.distances(asked),
                "all three, from the output alone": shipped.distances(asked.only([OUTPUT_KEY])),
            }.items():
                auroc = roc_auc_score(~np.isin(new.labels, labelled.classes), distances)
                scores.setdefault(score, {}).setdefault(name, []).append(auroc)
    means = {score: [np.mean(own) for own in by_set.values()] for score, by_set in scores.items()}
    rows = [[score, *(f"{one:.3f}" for one in (*own, np.mean(own)))] for score, own in means.items()]
    return Table(
        "AUROC for unlabelled classes, where the score was chosen", ["score", *scores["all three"], "mean"], rows
    )


def _sets_to_choose_on(inputs: argparse.Namespace) -> Iterator[tuple[str, Dataset]]:
    in_field = {place.name for place in (inputs.field / "objects").iterdir()}
    training = sorted(set((inputs.cifar / "splits" / "bertinetto" / "train.txt").read_text().split()) - in_field)
    from_cifar = {
        "animals": (["beaver", "camel", "cattle", "crab", "crocodile", "flatfish", "otter", "shark"], 30),
        "trees and people": (["boy", "girl", "maple_tree", "oak_tree", "palm_tree", "pine_tree"], 30),
        "30 CIFAR classes": (training[:30], 20),
    }
    sets = {name: ([inputs.cifar / "data" / one for one in own], size) for name, (own, size) in from_cifar.items()}
    sets["Greek letters"] = sorted((inputs.omniglot / "images_background" / "Greek").iterdir())[:20], 20
    for name, (places, size) in sets.items():
        pairs = [(str(path), place.name) for place in places for path in sorted(place.iterdir())[:size]]
        yield name, embedded(load(pairs, ReadOptions()))
    products = embedded(product_photos(inputs.grocery))
    yield "23 products", products.select(chose_the_score(products))


def chose_the_score(products: Dataset) -> np.ndarray:
    return np.array([Path(path).parent.parent.name in SHELVES_TO_CHOOSE_ON for path in products.paths])


def product_photos(grocery: Path) -> Dataset:
    """The photos of walkthrough.py."""
    photos, rng = load(grocery, ReadOptions()), np.random.default_rng(0)
    rng.choice(photos.classes, HELD_OUT_PRODUCTS, replace=False)  # its first draw
    rows = np.concatenate([rng.permutation(own)[: SHOT + NEW_OF_A_PRODUCT] for own in rows_by(photos.targets)])
    return photos.select(rows)


def update(inputs: argparse.Namespace, before: int = 3, after: int = 5) -> Table:
    """Fitted on the photos, so that augmentation counts. Each update starts from a saved folder."""
    rows, folder = {}, inputs.work / "deploy-update"
    for task in field_tasks(inputs):
        labelled, new = task.data.select(task.labelled(after, 0)), task.data.select(task.scored)
        is_early = np.isin(np.arange(len(labelled)), first_of_each_class(labelled.labels, before))
        models = []
        for is_old in (is_early, labelled.targets > 0):
            old = shotgap.fit(_photos(labelled.select(is_old)), out=folder, overwrite=True).model
            models += [old, shotgap.fit(folder, _photos(labelled.select(~is_old))).model]
        fewer, more_photos, _, new_class = models
        scratch = shotgap.fit(_photos(labelled)).model
        rows[task.name] = [accuracy(model, new) for model in (fewer, more_photos, new_class, scratch)]
    header = [
        "set",
        f"{before} labels a class",
        f"updated to {after}",
        f"{after}, updated with a class",
        f"{after}, from scratch",
    ]
    return Table(
        "Accuracy on new photos, in %", header, [[name, *map(percent, row)] for name, row in with_mean(rows).items()]
    )


def _photos(data: Dataset) -> tuple[list[str], list[str]]:
    return data.paths.tolist(), data.labels.tolist()
