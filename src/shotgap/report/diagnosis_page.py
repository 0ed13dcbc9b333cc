"""The diagnosis as one HTML file that loads nothing."""

import base64
import io
from collections.abc import Sequence
from functools import partial

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup
from matplotlib.figure import Figure
from PIL import Image
from sklearn.preprocessing import normalize

from shotgap._utils.messages import percent
from shotgap._utils.storage.documents import Json
from shotgap.advice.findings import ModelSummary
from shotgap.data.dataset import Array, Dataset
from shotgap.data.decode import decode_batches
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders.encoder import Encoder
from shotgap.report import figures
from shotgap.report.blocks import Block, as_html, naming_part, pictures_as_html
from shotgap.report.diagnose import (
    NOTHING_WRONG,
    BaseDiagnosis,
    accuracy_sentence,
    basis_sentence,
    cause_sentence,
    forecast_sentences,
    model_blocks,
    new_photo_sentences,
    notes_on,
    scope_sentences,
    split_sentences,
    worth_of,
)
from shotgap.report.result import plain

_MAP_IMAGES = 60  # of each class
_THUMBNAIL = 160
_PICTURED_CONFUSIONS = 8


def diagnosis_page(
    template: str,
    parts: dict[str, object],
    diagnosis: BaseDiagnosis,
    data: Dataset,
    encoder: Encoder,
    settings: Json,
) -> str:
    """`template` is a path below the package, and `parts` are what it needs besides those of diagnosis.html."""
    facts = {"encoder": encoder.name} | plain(diagnosis.data) | settings
    return _template(template, diagnosis, encoder).render(
        **parts,
        confusions=diagnosis.confusions[:_PICTURED_CONFUSIONS],
        thumbnails=_thumbnails(diagnosis, data, encoder.resize_settings),
        typical=_typical_paths(diagnosis, data),
        feature_map=_feature_map(diagnosis, data, settings["seed"]),
        facts={name.replace("_", " "): _in_words(value) for name, value in facts.items() if value not in (None, [])},
    )


def page_of_blocks(diagnosis: BaseDiagnosis, encoder: Encoder) -> str:
    """What the terminal shows, with each cause's photos."""
    headline = diagnosis.causes[0].title if diagnosis.causes else NOTHING_WRONG
    return _template("report/templates/labels.html", diagnosis, encoder).render(headline=headline)


def _template(name: str, diagnosis: BaseDiagnosis, encoder: Encoder) -> Template:
    environment = Environment(loader=PackageLoader("shotgap", ""), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {
        "percent": percent,
        "blocks": lambda blocks: _blocks(naming_part(blocks, diagnosis.data.split)),
        "svg": _inline,
        "pictures": lambda pictures: Markup(pictures_as_html(pictures)),  # which escapes every caption
    }
    colours = {"floor": figures.FLOOR_COLOUR, "recoverable": figures.RECOVERABLE_COLOUR}
    return environment.get_template(name, globals={"diagnosis": diagnosis, "encoder": encoder.name, "colours": colours})


def model_page_parts(diagnosis: BaseDiagnosis, model: ModelSummary) -> dict[str, object]:
    """What model.html shows."""
    accuracy, nothing_found = accuracy_sentence(model), NOTHING_WRONG if model.accuracy else accuracy_sentence(model)
    return {
        "headline": diagnosis.causes[0].title if diagnosis.causes else nothing_found,
        "accuracy": [accuracy, *new_photo_sentences(diagnosis)] if model.accuracy else [],
        "pictured_suspects": sum(len(one.examples) for one in diagnosis.causes if one.kind == "wrong-labels"),
        "basis": basis_sentence(diagnosis, model) if model.accuracy else "",
        "cause_sentence": cause_sentence,
        "worth_of": worth_of,
        "notes_on": partial(notes_on, diagnosis),
        "split": split_sentences(diagnosis, model),
        "scope": scope_sentences(diagnosis, model),
        "forecast": forecast_sentences(diagnosis, model),
        "tables": model_blocks(diagnosis, model),
        "curve": figures.error_by_shots(diagnosis.curve, diagnosis.forecast, model.floor) if diagnosis.curve else None,
    }


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _blocks(blocks: Sequence[Block]) -> Markup:
    return Markup(as_html(blocks))  # which escapes every cell


def _inline(figure: Figure) -> Markup:
    svg = figures.render(figure, "svg").decode()
    return Markup(svg[svg.index("<svg") :])  # Matplotlib escapes its text


def _feature_map(diagnosis: BaseDiagnosis, data: Dataset, seed: int) -> Figure:
    """Of the most confused classes: past eight, colours cannot be told apart."""
    confused = [name for pair in diagnosis.confusions for name in (pair.label, pair.predicted)]
    names = list(dict.fromkeys(confused + data.classes))[: figures.MOST_CLASSES]
    rng = np.random.default_rng(seed)
    rows = np.concatenate([rng.permutation(np.flatnonzero(data.labels == name))[:_MAP_IMAGES] for name in names])
    return figures.feature_maps({"": data.matrix[rows]}, data.labels[rows], seed)


def _typical_paths(diagnosis: BaseDiagnosis, data: Dataset) -> dict[str, str]:
    """For each class that others are taken for, its image nearest to the middle."""
    typical = {}
    for name in {pair.predicted for pair in diagnosis.confusions[:_PICTURED_CONFUSIONS]}:
        rows = np.flatnonzero(data.labels == name)
        unit = normalize(data.matrix[rows])
        typical[name] = str(data.paths[rows[(unit @ unit.mean(axis=0)).argmax()]])
    return typical


def _thumbnails(diagnosis: BaseDiagnosis, data: Dataset, resize_settings: ResizeSettings | None) -> dict[str, str]:
    """The label issues and the confused images as the encoder sees them, by path."""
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
