"""A whole model as one ONNX file, from resized uint8 pixels to its answers."""

import contextlib
import copy
import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from shotgap._utils.messages import InputError, count, note, option, percent, quiet_loggers, require, warn
from shotgap._utils.storage.atomic import draft_beside, link_followed, put_in_place
from shotgap._utils.storage.outputs import check_output
from shotgap.data.images import ResizeSettings
from shotgap.inference.checksum import CHECKSUM, append_checksum
from shotgap.inference.description import (
    FURTHER_OUTPUTS,
    PROBABILITIES,
    Description,
    digests_as_text,
    numbered,
    signatures_as_text,
)
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.inference.exemplars import Exemplar
from shotgap.inference.exported import ExportedModel
from shotgap.inference.session import require_libraries, weights_beside
from shotgap.model.encoder_names import public_name
from shotgap.model.inputs import resize_settings_of
from shotgap.model.quantization import with_int8_arithmetic, with_int8_weights
from shotgap.model.quantization_cost import EvaluationSet, QuantizationCost

if TYPE_CHECKING:
    from shotgap.model.model import Model

_TOLERANCE = 1e-3  # far past rounding, so the graph is wrong
_MOST_BYTES_IN_ONE_FILE = 2**31 - 2**26  # protobuf's limit, less room for the graph and its metadata


@dataclass(frozen=True)
class Written:
    description: Description
    largest_difference: float  # between its probabilities and the model's
    weights_file: Path | None  # if they are too many for the file itself
    int8: QuantizationCost | None


class _Deployed(nn.Module):
    """It takes one input for each resize_settings that the encoders have."""

    def __init__(self, model: "Model") -> None:
        super().__init__()
        # Only pixels can give more than the first encoder's output, which `unfamiliar` reads even without a blend.
        self.takes_pixels = model.resize_settings is not None
        encoders = model.encoders if self.takes_pixels else model.encoders[:1]
        self.encoders: Any = nn.ModuleList(copy.deepcopy(encoders)).cpu().to(memory_format=torch.contiguous_format)
        self.input_of_encoder = [_resize_by_input(model).index(resize_settings_of(encoder)) for encoder in encoders]
        self.answering = _Answering(model)

    def forward(self, inputs: list[Tensor]) -> Any:
        blocks: list[Tensor] = []
        for encoder, place in zip(self.encoders, self.input_of_encoder, strict=True):
            blocks += encoder.extract(inputs[place]).values() if self.takes_pixels else [encoder(inputs[place])]
        return self.answering(blocks)


class _Answering(nn.Module):
    """A module of its own, so that int8 can tell its nodes from the networks'."""

    def __init__(self, model: "Model") -> None:
        super().__init__()
        self.model = model
        self.limits = {is_whole: model.alarm(is_whole).usual_distance for is_whole in (False, True)}

    def forward(self, blocks: list[Tensor]) -> tuple[Tensor, ...]:
        logits, distance = self.model.logits(blocks), self.model.unfamiliarity(blocks)
        further = {"logits": logits, "distance": distance, "nearest": self.model.nearest(blocks)}
        further["unfamiliar"] = distance > self.limits[len(blocks) > 1]
        return logits.softmax(dim=1), *(further[name] for name in FURTHER_OUTPUTS)


def export_onnx(
    model: "Model",
    path: Path,
    exemplar_photos: ExemplarPhotos,
    *,
    int8_measured_on: EvaluationSet | None = None,
    thumbnails: bool = False,
    all_outputs: bool = False,
) -> Written:
    """Nothing is written unless onnxruntime gives the model's own answers, or under int8 nearly as good ones."""
    path = link_followed(path)
    if model.resize_settings is None and model.blend is not None:
        warn(
            "The file takes the features of the last layer, which then answers alone, where the model blends "
            "several read-outs. To export the whole blend, fit on the images."
        )
    trial, described = _trial_inputs(model), _description_of(model, _album_of(model, exemplar_photos, thumbnails))
    own_answers = _own_answers(model, trial)  # first, so that whatever is made on first use is made outside the trace
    graph, kept_exact = _traced(model, trial)
    cost = None
    with draft_beside(path) as folder:  # the drafts in it have their final names, by which a graph finds its weights
        draft = _saved(graph, described, folder / "float" / path.name, all_outputs or int8_measured_on is not None)
        exact = ExportedModel(draft)
        gap = _checked_gap(exact, trial, *own_answers)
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


def check_onnx_path(path: Path, overwrite: bool, keyword: str = "out") -> None:
    require(path.suffix == ".onnx", f"{option(keyword, path)} must end in .onnx.")
    check_output(path, overwrite, keyword)
    require_libraries("onnx", "onnxscript", "onnxruntime")


def _deliver(draft: Path, path: Path) -> Path | None:
    """Returns the file of its weights, if it has one."""
    weights = weights_beside(path) if weights_beside(draft).exists() else None
    if weights is not None:
        if weights.exists():  # an old graph would run on the new weights, under its own class names
            path.unlink(missing_ok=True)
        put_in_place(weights_beside(draft), weights)
    put_in_place(draft, path)
    return weights


def _resize_by_input(model: "Model") -> list[ResizeSettings | None]:
    return list(dict.fromkeys(map(resize_settings_of, model.encoders)))


def _album_of(model: "Model", exemplar_photos: ExemplarPhotos, thumbnails: bool) -> list[Exemplar]:
    if not thumbnails:
        return [Exemplar(picture.label) for picture in model.album]
    album = list(exemplar_photos.pictures(range(len(model.album))).values())
    if missing := sum(not picture.thumbnail for picture in album):
        way_out = f"Give the photos that the model was fitted on as {option('data')}."
        warn(f"The file has no thumbnail of {count(missing, 'labelled photo')}. {way_out}")
    return album


def _description_of(model: "Model", album: list[Exemplar]) -> Description:
    alarm = model.alarm(has_read_outs=model.resize_settings is not None)
    learned = np.concatenate([history.learned for history in model.histories])
    chosen_on = np.concatenate([history.chosen_on for history in model.histories])
    return Description(
        classes=model.classes,
        calibrated=model.calibrated,
        resize_by_input=[resize_settings for resize_settings in _resize_by_input(model) if resize_settings],
        encoder=" + ".join(public_name(encoder.name) for encoder in model.encoders),
        learner=model.learner,
        width=model.width,
        fingerprints=[] if model.resize_settings else model.encoder.input_fingerprints(),
        unfamiliar_distance=alarm.usual_distance,
        held_out_distances=None if alarm.held_out is None else alarm.held_out.tolist(),
        album=album,
        album_digests=digests_as_text(model.album_digests),
        learned=digests_as_text(np.unique(learned)),
        chosen_on=digests_as_text(np.unique(chosen_on)),
        signatures=signatures_as_text(model.signatures),
    )


def _trial_inputs(model: "Model") -> dict[str, Tensor]:
    rng, inputs = np.random.default_rng(0), {}
    for place, resize_settings in enumerate(_resize_by_input(model)):
        if resize_settings is None:
            width = len(model.encoder.adapter.centre) if model.encoder.adapter else model.width
            return {"features": torch.from_numpy(rng.random((3, width), dtype=np.float32))}
        pixels = rng.integers(0, 256, (3, resize_settings.size, resize_settings.size, 3), dtype=np.uint8)
        inputs[numbered("pixels", place)] = torch.from_numpy(pixels)
    return inputs


@torch.no_grad()
def _own_answers(model: "Model", trial: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Probabilities and distances by the model's own path, so that a fault in `_Deployed` shows too."""
    blocks: list[Tensor] = []
    for encoder in model.encoders:
        encoder.place_on(torch.device("cpu"))
        blocks += encoder.extract(
            list(trial.values())[_resize_by_input(model).index(resize_settings_of(encoder))]
        ).values()
    model.nearest(blocks)
    return model.classify(blocks), model.unfamiliarity(blocks)


def _traced(model: "Model", trial: dict[str, Tensor]) -> tuple[Any, list[str]]:
    """The graph, and the names of the nodes that come after its networks."""
    try:
        with (
            torch.no_grad(),  # with gradients, the attention of Swin and BEiT is traced into steps that ONNX lacks
            quiet_loggers("torch.onnx", "onnxscript", "onnx_ir"),
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            batch = torch.export.Dim("batch")
            program = torch.onnx.export(
                _Deployed(model).eval(),
                ([values[:2] for values in trial.values()],),
                input_names=list(trial),
                output_names=[PROBABILITIES, *FURTHER_OUTPUTS],
                dynamic_shapes=([{0: batch} for _ in trial],),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"{model.encoder_name} cannot be exported to ONNX: {str(error.__cause__ or error)[:300]}"
        ) from error
    assert program is not None
    after_networks = []
    for node in program.model.graph.all_nodes():
        if any(part in node.metadata_props.get("namespace", "") for part in ("._Answering", "encoder.Adapter")):
            after_networks.append(str(node.name))
        node.metadata_props.clear()  # stack traces, with the paths of the machine that exported it
    return program.model, after_networks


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


def _checked_gap(exported: ExportedModel, trial: dict[str, Tensor], probabilities: Tensor, distances: Tensor) -> float:
    given = exported.run({name: values.numpy() for name, values in trial.items()})
    gap = float(np.abs(given[PROBABILITIES] - probabilities.numpy()).max())
    worst = max(gap, float((np.abs(given["distance"] - distances.numpy()) / (1 + distances.numpy())).max()))
    require(
        worst < _TOLERANCE,
        f"The ONNX graph differs from the model by {worst:.2g}, so nothing was written. Try another encoder.",
    )
    return gap
