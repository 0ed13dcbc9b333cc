"""Several labels to a photo: `fit --multi-label` beside one logistic regression a label, on photos that neither saw."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import arguments, publish
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, brier_score_loss, f1_score
from sklearn.multiclass import OneVsRestClassifier

import shotgap
from shotgap._utils.messages import percent
from shotgap._utils.options.read import ReadOptions
from shotgap.data.load import load
from shotgap.model.input_features import cached_features
from shotgap.report.blocks import Table

SIZES, DRAWS, UNSEEN = (40, 100), 3, 100


def figures(truths: np.ndarray, probabilities: np.ndarray, thresholds: list[float] | float) -> list[float]:
    return [
        average_precision_score(truths, probabilities),
        *(f1_score(truths, probabilities >= np.array(one), average="macro") for one in (thresholds, 0.5)),
        brier_score_loss(truths.ravel(), probabilities.ravel()),
    ]


def one_draw(
    files: list[Path], truths: pd.DataFrame, last_layer: np.ndarray, size: int, draw: int
) -> list[list[float]]:
    order = np.random.default_rng(draw).permutation(len(files))
    labelled, unseen = order[:size], order[-UNSEEN:]
    fitted = shotgap.fit([files[row] for row in labelled], truths.iloc[labelled], multi_label=True)
    new = load([files[row] for row in unseen], ReadOptions(), "ignored")
    ours = fitted.model.logits(cached_features(new, fitted.model.encoders, torch.device("cpu"))[1]).sigmoid().numpy()
    peer = OneVsRestClassifier(LogisticRegression(max_iter=2000)).fit(last_layer[labelled], truths.iloc[labelled])
    stated, truth = fitted.multi_label, truths.to_numpy()[unseen]
    rows = [
        figures(truth, peer.predict_proba(last_layer[unseen]), 0.5),
        figures(truth, ours, fitted.model.thresholds),
        [stated.mean_average_precision.mean, stated.macro_f1.mean, np.nan, np.nan],
    ]
    print(size, draw, fitted.tiles, np.round(rows, 3).tolist(), flush=True)
    return rows


def main() -> None:
    folder = arguments(__doc__, "tags").tags
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    table = pd.read_csv(folder / "labels.csv", keep_default_na=False)
    files = [folder / name for name in table.iloc[:, 0]]
    truths = table.iloc[:, 1].str.get_dummies(";").drop(columns="", errors="ignore")
    last_layer, rows = shotgap.embed(files).features, []
    for size in SIZES:
        means = np.mean([one_draw(files, truths, last_layer, size, draw) for draw in range(DRAWS)], axis=0)
        for name, own in zip(("logistic regression", "shotgap", "as fit stated it"), means, strict=True):
            rows.append([str(size), name, *("" if np.isnan(one) else percent(one) for one in own)])
    header = ["labelled photos", "model", "mAP", "macro F1", "macro F1 at 0.5", "Brier score"]
    publish("multi-label", Table(f"On {UNSEEN} unseen photos, the mean of {DRAWS} draws, in %", header, rows))


if __name__ == "__main__":
    main()
