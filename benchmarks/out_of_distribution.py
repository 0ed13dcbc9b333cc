"""The `unfamiliar` flag beside kNN and Mahalanobis distances on the same features, for classes that have no labels."""

import logging
from pathlib import Path

import numpy as np
from cause_sets import photo_sets
from cause_tasks import rows_of
from common import arguments, publish
from deploy_accuracy import HELD_OUT_PRODUCTS, SHOT, chose_the_score, product_photos, rotations
from field_sets import CPU
from sklearn.covariance import LedoitWolf
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import cosine_distances

from shotgap._utils.messages import percent
from shotgap._utils.options.checked import Options
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset
from shotgap.data.load import load
from shotgap.encoders.extract import extract_features
from shotgap.encoders.feature_set import FeatureSet
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.inference.answers import DEFAULT_FALSE_POSITIVE_RATE
from shotgap.model.feature_groups import shares_of_all
from shotgap.model.mahalanobis import MahalanobisDetector, small_folds
from shotgap.pipeline.search_space import search_space_for
from shotgap.report.blocks import Table

NEIGHBOURS = (1, 5)


def peers(known: FeatureSet, targets: np.ndarray, asked: FeatureSet) -> dict[str, np.ndarray]:
    last = known.output.numpy(), asked.output.numpy()
    scaled = [
        [
            ((one.pooled[key] - rows.mean(dim=0)) * (share / rows.var(dim=0).sum()) ** 0.5).numpy()
            for one in (known, asked)
        ]
        for (key, rows), share in zip(known.pooled.items(), shares_of_all(len(known.keys)), strict=True)
    ]
    every = [np.hstack(side) for side in zip(*scaled, strict=True)]
    scores = {
        f"kNN, k = {count}, {name}": np.sort(cosine_distances(new, old), axis=1)[:, count - 1]
        for name, (old, new) in (("last layer", last), ("all layers", every))
        for count in NEIGHBOURS
    }
    means = np.stack([last[0][targets == target].mean(axis=0) for target in np.unique(targets)])
    covariance = LedoitWolf(assume_centered=True).fit(last[0] - means[targets])
    return scores | {
        "Mahalanobis, last layer": np.min([covariance.mahalanobis(last[1] - one) for one in means], axis=0)
    }


def judged(labelled: Dataset, new: Dataset) -> tuple[dict[str, list[float]], list[float]]:
    """Each score's AUROC, and what it finds at the default rate; and what the flag finds, at its own threshold."""
    encoder = use_intermediate_layers(
        search_space_for(labelled, Options.among({}), "normal", None).encoders[0], labelled
    )
    known, asked = (extract_features(one, [encoder], CPU)[1] for one in (labelled, new))
    detector = MahalanobisDetector.fit(known, labelled.targets, small_folds(labelled, 0), np.ones(len(labelled), bool))
    scores = peers(known, labelled.targets, asked) | {"Mahalanobis, all layers": detector.terms(asked)[:, 1].numpy()}
    scores["shotgap"], is_unknown = detector.distances(asked).numpy(), ~np.isin(new.labels, labelled.classes)

    def found(own: np.ndarray) -> float:
        return np.mean(own[is_unknown] > np.quantile(own[~is_unknown], 1 - DEFAULT_FALSE_POSITIVE_RATE))

    is_flagged = scores["shotgap"] > detector.threshold(known.keys).default_distance
    by_score = {name: [roc_auc_score(is_unknown, own), found(own)] for name, own in scores.items()}
    return by_score, [is_flagged[is_unknown].mean(), is_flagged[~is_unknown].mean()]


def main(folder: Path) -> None:
    turns: dict[str, list] = {"field sets": [], "inspection sets": [], "PACS": []}
    for one in photo_sets(folder).values():
        homes = {"field sets": folder / "field", "inspection sets": folder / "inspection", "PACS": folder / "pacs"}
        rows = sorted(rows_of(one.pool) + rows_of(one.scored), key=lambda row: row[1])
        for name in (name for name, home in homes.items() if rows[0][0].is_relative_to(home) and len(one.pool) > 3):
            turns[name] += rotations(load([(str(path), label) for path, label in rows], ReadOptions()), SHOT, SHOT)
    products = product_photos(folder / "grocery")
    products = products.select(~chose_the_score(products))
    turns["58 products"] = list(rotations(products, SHOT, SHOT, parts=len(products.classes) // HELD_OUT_PRODUCTS))

    results = [[judged(*pair) for pair in own] for own in turns.values()]
    means = {name: [np.mean([one[name] for one, _ in own], axis=0) for own in results] for name in results[0][0][0]}
    rows = [[name, *(f"{auroc:.3f}, {percent(found)}" for auroc, found in own)] for name, own in means.items()]
    flags = (np.mean([flag for _, flag in own], axis=0) for own in results)
    rows.append(["the flag, by its own threshold", *(f"{percent(found)} at {percent(rate)}" for found, rate in flags)])
    title = f"AUROC, and % found at {DEFAULT_FALSE_POSITIVE_RATE:.1%} false positives; {SHOT} labels a class"
    publish("out-of-distribution", Table(title, ["score", *turns], rows))


if __name__ == "__main__":
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    main(arguments(__doc__, "sets").sets)
