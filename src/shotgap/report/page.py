"""The diagnosis as one HTML file that loads nothing."""

import base64
import io
import json
from collections.abc import Sequence

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure
from PIL import Image
from sklearn.preprocessing import normalize

from shotgap._utils.messages import percent
from shotgap.advice.findings import ModelSummary
from shotgap.data.dataset import Array, Dataset
from shotgap.data.images import ResizeSettings
from shotgap.data.store import decode_batches
from shotgap.report import advice, figures, plan
from shotgap.report.blocks import Block, as_html, naming_part
from shotgap.report.measuring import (
    decomposition_blocks,
    forecast_blocks,
    model_blocks,
    verdict_blocks,
)
from shotgap.results.base import plain
from shotgap.results.measuring import Diagnosis

_MAP_IMAGES = 60  # of each class
_THUMBNAIL = 160
_PICTURED_CONFUSIONS = 8


def diagnosis_page(diagnosis: Diagnosis, data: Dataset, encoder: str, resize_settings: ResizeSettings | None) -> str:
    facts = {"encoder": encoder} | plain(diagnosis.data) | plain(diagnosis.settings)
    environment = Environment(loader=PackageLoader("shotgap.report"), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {
        "percent": percent,
        "blocks": lambda blocks: _blocks(naming_part(blocks, diagnosis.data.split)),
    }
    model = diagnosis.model
    return environment.get_template("learner.html" if model is None else "model.html").render(
        **(_of_learner(diagnosis) if model is None else _of_model(diagnosis, model)),
        diagnosis=diagnosis,
        encoder=encoder,
        confusions=diagnosis.confusions[:_PICTURED_CONFUSIONS],
        thumbnails=_thumbnails(diagnosis, data, resize_settings),
        typical=_typical_paths(diagnosis, data),
        feature_map=_inline(_feature_map(diagnosis, data)),
        facts={
            name.replace("_", " "): value if isinstance(value, str) else json.dumps(value)
            for name, value in facts.items()
        },
        colours={"floor": figures.FLOOR_COLOUR, "recoverable": figures.RECOVERABLE_COLOUR},
    )


def _of_learner(diagnosis: Diagnosis) -> dict[str, object]:
    first = diagnosis.results[0]
    curve, forecast = (
        [point for point in points if point.learner == first.learner]
        for points in (diagnosis.curve, diagnosis.forecast)
    )
    floor = curve[-1].error if curve and first.floor is not None else None
    return {
        "first": first,
        "headline": advice.headline(diagnosis.verdict) if diagnosis.verdict else "No verdict.",
        "verdict": verdict_blocks(diagnosis),
        "tables": forecast_blocks(diagnosis) + decomposition_blocks(diagnosis),
        "curve": _inline(figures.error_by_shots(curve, forecast, floor)) if curve else None,
    }


def _of_model(diagnosis: Diagnosis, model: ModelSummary) -> dict[str, object]:
    curve = figures.error_by_shots(diagnosis.curve, diagnosis.forecast, model.floor) if diagnosis.curve else None
    return {
        "headline": plan.accuracy_sentence(model),
        "basis": plan.basis_sentence(diagnosis, model) if model.accuracy else "",
        "worth_of": plan.worth_of,
        "placeholder_notes": plan.placeholder_notes,
        "forecast": plan.forecast_sentences(diagnosis, model),
        "tables": model_blocks(diagnosis, model) + (decomposition_blocks(diagnosis) if diagnosis.results else []),
        "curve": _inline(curve) if curve else None,
    }


def _blocks(blocks: Sequence[Block]) -> Markup:
    return Markup(as_html(blocks))  # which escapes every cell


def _inline(figure: Figure) -> Markup:
    svg = figures.render(figure, "svg").decode()
    return Markup(svg[svg.index("<svg") :])  # Matplotlib escapes its text


def _feature_map(diagnosis: Diagnosis, data: Dataset) -> Figure:
    """Of the most confused classes: past eight, colours cannot be told apart."""
    confused = [name for pair in diagnosis.confusions for name in (pair.label, pair.predicted)]
    names = list(dict.fromkeys(confused + data.classes))[: figures.MOST_CLASSES]
    rng = np.random.default_rng(diagnosis.settings.seed)
    rows = np.concatenate([rng.permutation(np.flatnonzero(data.labels == name))[:_MAP_IMAGES] for name in names])
    return figures.feature_maps({"": data.matrix[rows]}, data.labels[rows], diagnosis.settings.seed)


def _typical_paths(diagnosis: Diagnosis, data: Dataset) -> dict[str, str]:
    """For each class that others are taken for, its image nearest to the middle."""
    typical = {}
    for name in {pair.predicted for pair in diagnosis.confusions[:_PICTURED_CONFUSIONS]}:
        rows = np.flatnonzero(data.labels == name)
        unit = normalize(data.matrix[rows])
        typical[name] = str(data.paths[rows[(unit @ unit.mean(axis=0)).argmax()]])
    return typical


def _thumbnails(diagnosis: Diagnosis, data: Dataset, resize_settings: ResizeSettings | None) -> dict[str, str]:
    """The suspects and the confused images as the encoder sees them, by path."""
    if data.images is None or resize_settings is None:
        return {}
    shown = [suspect.path for suspect in diagnosis.suspects]
    shown += [path for pair in diagnosis.confusions[:_PICTURED_CONFUSIONS] for path in pair.examples]
    shown += _typical_paths(diagnosis, data).values()
    rows = np.flatnonzero(np.isin(data.paths, shown))
    batches = decode_batches(data, rows, resize_settings, 32)
    return {
        str(data.paths[row]): _data_url(pixels)
        for batch in batches
        for row, pixels in zip(batch.rows, batch.pixels, strict=True)
    }


def _data_url(pixels: Array) -> str:
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    image.save(buffer, "JPEG", quality=90)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
