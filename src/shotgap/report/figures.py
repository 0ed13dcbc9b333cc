"""Figures. They use no global Matplotlib state, so they are safe in a notebook or a server."""

import io
import warnings
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize

from shotgap._utils.messages import printable
from shotgap.advice.forecast import CurvePoint
from shotgap.data.dataset import Array
from shotgap.metrics.intervals import Estimate

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
FLOOR_COLOUR, RECOVERABLE_COLOUR = "#0072B2", "#E69F00"
_COLOURS = (FLOOR_COLOUR, RECOVERABLE_COLOUR, "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
_MARKERS = "os^DvPX*"
MOST_CLASSES = len(_COLOURS)

_LONGEST_NAME = 22


def error_by_shots(curve: Sequence[CurvePoint], forecast: Sequence[CurvePoint], floor: Estimate | None) -> Figure:
    """Measured errors as bars that stand on the floor, and the forecast as a band."""
    figure = Figure(figsize=(5.2, 3.4), layout="constrained")
    axes = figure.subplots()
    measured = [(point.shot, point.error) for point in curve if point.error]
    ahead = [(point.shot, point.error) for point in forecast if point.error and point.shot > measured[-1][0]]
    means, lows, highs = 100 * np.array([(error.mean, error.low, error.high) for _, error in measured + ahead]).T
    places, bars = np.arange(len(means)), slice(len(measured))
    floors = np.minimum(means[bars], 100 * floor.mean if floor else 0)
    if floor:
        axes.bar(places[bars], floors, color=FLOOR_COLOUR, label="floor")
    axes.bar(
        places[bars],
        means[bars] - floors,
        bottom=floors,
        color=RECOVERABLE_COLOUR,
        label="discrepancy" if floor else "error",
    )
    axes.vlines(places[bars], lows[bars], highs[bars], color="black", linewidth=1)
    if ahead:
        band = slice(len(measured) - 1, None)
        axes.fill_between(places[band], lows[band], highs[band], color="#999999", alpha=0.3, linewidth=0, zorder=0)
        axes.plot(places[band], means[band], "o--", color="black", markersize=4, linewidth=1, label="forecast")
    axes.set_xticks(places, [str(shot) for shot, _ in measured + ahead])
    axes.set(xlabel="labelled images per class", ylabel="error, %", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def feature_maps(panels: dict[str, Array], labels: Array, seed: int) -> Figure:
    """t-SNE of the same images under each set of features."""
    figure = Figure(figsize=(max(5.2, 3.2 * len(panels)), 4.6 if len(panels) == 1 else 3.8), layout="constrained")
    names = np.unique(labels)
    for axes, (title, features) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        _scatter(axes, _tsne(features, seed), labels, names)
        axes.set_title(title, parse_math=False, fontsize=10)
    handles = [
        Line2D([], [], color=colour, marker=marker, linestyle="")
        for colour, marker in zip(_COLOURS, _MARKERS, strict=True)
    ]
    legend = figure.legend(
        handles[: len(names)],
        ["x"] * len(names),
        loc="outside lower center",
        ncols=2 if len(panels) == 1 else 5,
        frameon=False,
    )
    for text, name in zip(
        legend.get_texts(), names, strict=True
    ):  # set afterwards: a legend hides names that start with _
        text.set_parse_math(False)
        text.set_text(printable(name if len(name) <= _LONGEST_NAME else "…" + name[-_LONGEST_NAME:]))
    return figure


def _tsne(features: Array, seed: int) -> Array:
    unit = normalize(features)
    start = "pca" if unit.shape[1] > 1 and unit.std(axis=0).max() > 1e-6 else "random"
    return np.asarray(
        TSNE(perplexity=min(30, (len(unit) - 1) / 3), init=start, max_iter=500, random_state=seed).fit_transform(unit)
    )


def _scatter(axes: Axes, points: Array, labels: Array, names: Array) -> None:
    for name, colour, marker in zip(names, _COLOURS, _MARKERS, strict=False):
        axes.plot(*points[labels == name].T, marker, color=colour, markersize=4, alpha=0.8, markeredgewidth=0)
    axes.set(xticks=[], yticks=[])


def render(figure: Figure, kind: str) -> bytes:
    """As "png" or "svg". Text in an SVG stays text, so the browser finds a font for any script."""
    buffer = io.BytesIO()
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type") if kind == "svg" else ("Software",))
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "shotgap"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format=kind, dpi=130, metadata=metadata)
    return buffer.getvalue()
