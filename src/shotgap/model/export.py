"""A whole model as one ONNX file, from resized uint8 pixels to its answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import InputError, count, note, option, percent, require, warn
from shotgap._utils.storage.atomic import draft_beside, link_followed, put_in_place
from shotgap._utils.storage.outputs import check_output
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders.feature_set import FeatureKey, FeatureSet
from shotgap.encoders.patch_backbone import names_of
from shotgap.encoders.pooling import HEAT
from shotgap.inference.checksum import CHECKSUM, append_checksum
from shotgap.inference.description import (
    PROBABILITIES,
    Description,
    digests_as_text,
    signatures_as_text,
)
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.inference.exemplars import Exemplar
from shotgap.inference.exported import ExportedModel
from shotgap.inference.session import require_libraries, weights_beside
from shotgap.model.classifier import Classifier
from shotgap.model.encoder_names import public_name
from shotgap.model.input_features import mapping_encoder
from shotgap.model.onnx_graph import for_opencv, keys_in_graph, resize_by_input, traced, trial_inputs
from shotgap.model.quantization import with_int8_arithmetic, with_int8_weights
from shotgap.model.quantization_cost import EvaluationSet, QuantizationCost

_TOLERANCE = 1e-3  # far past rounding, so the graph is wrong
_MOST_BYTES_IN_ONE_FILE = 2**31 - 2**26  # protobuf's limit, less room for the graph and its metadata


@dataclass(frozen=True)
class Written:
    description: Description
    largest_difference: float  # between its probabilities and the model's
    weights_file: Path | None  # if they are too many for the file itself
    int8: QuantizationCost | None


def export_onnx(
    model: Classifier,
    path: Path,
    exemplar_photos: ExemplarPhotos,
    *,
    int8_measured_on: EvaluationSet | None = None,
    thumbnails: bool = False,
    all_outputs: bool = False,
    opencv: bool = False,
) -> Written:
    """Nothing is written unless onnxruntime gives the model's own answers, or under int8 nearly as good ones."""
    path = link_followed(path)
    if model.resize_settings is None and len(model.heads) > 1:
        warn(
            "The file takes the features of the last layer, which then answers alone, where the model reads "
            "several layers. To export the whole ensemble, fit on the images."
        )
    exemplars = [Exemplar(one.label) for one in model.exemplars]
    if thumbnails:
        way_out = f"Give the photos that the model was fitted on as {option('data')}."
        exemplars = exemplar_photos.all_with_thumbnails(way_out)
    trial, described = trial_inputs(model), _description_of(model, exemplars)
    own_answers = _own_answers(model, trial)  # first, so that whatever is made on first use is made outside the trace
    graph, kept_exact = traced(model, trial, own_answers, one_at_a_time=opencv)
    if opencv:
        for_opencv(graph)
    cost = None
    with draft_beside(path) as folder:  # the drafts in it have their final names, by which a graph finds its weights
        draft = _saved(graph, described, folder / "float" / path.name, all_outputs or int8_measured_on is not None)
        exact = ExportedModel(draft)
        gap = _checked_gap(exact, trial, own_answers)
        if int8_measured_on is not None:
            described = described.model_copy(update={"int8": True})
            draft, cost, gap = _in_int8(graph, kept_exact, exact, described, int8_measured_on, all_outputs)
        del exact  # Windows moves no file that is open
        weights_file = _deliver(draft, path)
    exemplar_photos.keep_record()  # for the file's galleries, where it lacks thumbnails that the model holds
    return Written(described, gap, weights_file, cost)


def _in_int8(
    graph: Any,
    kept_exact: Sequence[str],
    exact: ExportedModel,
    described: Description,
    evaluation_set: EvaluationSet,
    all_outputs: bool,
) -> tuple[Path, QuantizationCost, float]:
    """The draft of the quickest form that keeps the accuracy; its cost; and its largest gap in probability."""
    note("Making the weights int8, and measuring what that costs.")
    for weights_only in (False, True):
        if weights_only:
            small = with_int8_weights(graph, kept_exact)
        else:
            small = with_int8_arithmetic(graph, exact.path, kept_exact, evaluation_set.feeds(described.resize_by_input))
        folder = exact.path.parent / ("int8-weights" if weights_only else "int8")
        draft = _saved(small, described, folder / exact.path.name, all_outputs)
        cost, gap = evaluation_set.compare(exact, ExportedModel(draft))
        if cost.is_acceptable:
            return draft, replace(cost, weights_only=weights_only), gap
        points, flags = percent(max(0, cost.loss)), percent(cost.flags_changed)
        harm = f"{points} points and changes {flags}% of the `unfamiliar` flags"
        if not weights_only:
            note(f"Arithmetic in int8 costs {harm}, so the weights alone are tried.")
    raise InputError(
        f"Even for the weights alone, int8 costs {harm} on {count(cost.images, 'labelled photo')}, so nothing was "
        f"written. Leave out {option('int8')}, or measure it on more photos with {option('data')}."
    )


EXPORT_LIBRARIES = ("onnx", "onnxscript", "onnxruntime")


def check_onnx_path(path: Path, overwrite: bool, keyword: str = "out") -> None:
    require(path.suffix == ".onnx", f"{option(keyword, path)} must end in .onnx.")
    check_output(path, overwrite, keyword)
    require_libraries(*EXPORT_LIBRARIES)


def _deliver(draft: Path, path: Path) -> Path | None:
    """Returns the file of its weights, if it has one."""
    weights = weights_beside(path) if weights_beside(draft).exists() else None
    if weights is not None:
        if weights.exists():  # an old graph would run on the new weights, under its own class names
            path.unlink(missing_ok=True)
        put_in_place(weights_beside(draft), weights)
    put_in_place(draft, path)
    return weights


def _description_of(model: Classifier, exemplars: list[Exemplar]) -> Description:
    threshold = model.detector.threshold(keys_in_graph(model))
    learned = np.concatenate([history.learned for history in model.histories])
    chosen_on = np.concatenate([history.chosen_on for history in model.histories])
    return Description(
        classes=model.classes,
        calibrated=model.calibrated,
        resize_by_input=[_as_described(one) for one in resize_by_input(model) if one],
        encoder=" + ".join(map(public_name, names_of(model.encoders))),
        learner=model.learner,
        width=model.width,
        fingerprints=[] if model.resize_settings else model.encoder.input_fingerprints(),
        unfamiliar_distance=threshold.default_distance,
        held_out_distances=None if threshold.held_out is None else threshold.held_out.tolist(),
        normal=model.normal,
        thresholds=model.thresholds,
        heat_map_input=resize_by_input(model).index(model.encoders[mapping_encoder(model.encoders)].resize_settings),
        album=exemplars,
        album_digests=digests_as_text(model.exemplar_digests),
        learned=digests_as_text(np.unique(learned)),
        chosen_on=digests_as_text(np.unique(chosen_on)),
        signatures=signatures_as_text(model.history.signatures),
    )


def _as_described(settings: ResizeSettings) -> ResizeSettings:
    """Other programs need to know of a canvas only where it is no square."""
    height, width, _ = settings.shape
    return replace(settings, size=width, canvas=None) if height == width else settings


@torch.no_grad()
def _own_answers(model: Classifier, trial: dict[str, Tensor]) -> dict[str, Tensor]:
    """Its outputs by the model's own path, so that a fault in the traced module shows too."""
    inputs = dict(zip(resize_by_input(model), trial.values(), strict=True))
    mapped = mapping_encoder(model.encoders)
    vectors: dict[FeatureKey, Tensor] = {}
    for place, encoder in enumerate(model.encoders):
        encoder.place_on(torch.device("cpu"))
        by_name = encoder.extract(inputs[encoder.resize_settings], with_heat=place == mapped)
        vectors |= {FeatureKey(place, name): rows for name, rows in by_name.items()}
    heat = vectors.pop(FeatureKey(mapped, HEAT), None)
    return model.outputs(FeatureSet.of(vectors), heat)


def _saved(graph: Any, described: Description, path: Path, all_outputs: bool) -> Path:
    from onnxscript import ir

    if not all_outputs:  # the others stay in the graph, where a `Session` finds them
        while len(graph.graph.outputs) > 1:
            graph.graph.outputs.pop()
    metadata = described.as_metadata()
    graph.metadata_props.pop(CHECKSUM, None)  # int8 starts from a saved file
    graph.metadata_props.update(metadata)
    size = sum(value.const_value.nbytes for value in graph.graph.initializers.values())
    weights = weights_beside(path).name if size > _MOST_BYTES_IN_ONE_FILE else None
    path.parent.mkdir(parents=True)
    ir.save(graph, path, external_data=weights)
    append_checksum(path, metadata, weights)
    return path


def _checked_gap(exported: ExportedModel, trial: dict[str, Tensor], own: dict[str, Tensor]) -> float:
    given = exported.run({name: values.numpy() for name, values in trial.items()})
    gap = float(np.abs(given[PROBABILITIES] - own[PROBABILITIES].numpy()).max())
    scores = {name: own[name].numpy() for name in ("distance", "anomaly_score") if name in own}
    worst = max(gap, *(float((np.abs(given[name] - one) / (1 + one)).max()) for name, one in scores.items()))
    require(
        worst < _TOLERANCE,
        f"The ONNX graph differs from the model by {worst:.2g}, so nothing was written. Try another encoder.",
    )
    return gap
