"""A model's whole forward pass as an ONNX graph."""

import contextlib
import copy
import io
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shotgap._utils.messages import InputError, quiet_loggers
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders.encoder import Adapter
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureKey, FeatureSet, keys_of
from shotgap.encoders.patch_gaussian import PatchGaussian
from shotgap.encoders.pooling import HEAT
from shotgap.inference.description import FURTHER_OUTPUTS, PROBABILITIES, numbered
from shotgap.model.classifier import Classifier
from shotgap.model.input_features import mapping_encoder

OPENCV_OUTPUTS = (PROBABILITIES, "logits", "distance", "anomaly_score")

_ANY_SIZE = 2**31


class _Deployed(nn.Module):
    """It has one input for each of `resize_by_input`."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.keys = keys_in_graph(model)
        encoders = model.encoders[: 1 + self.keys[-1].encoder]
        self.encoders: Any = nn.ModuleList(copy.deepcopy(encoders)).cpu().to(memory_format=torch.contiguous_format)
        self.input_of_encoder = [resize_by_input(model).index(encoder.resize_settings) for encoder in encoders]
        self.answering, self.mapped = _Answering(model), mapping_encoder(encoders)

    def forward(self, inputs: list[Tensor]) -> Any:
        by_encoder = [
            one.extract(inputs[self.input_of_encoder[place]], with_heat=place == self.mapped)
            for place, one in enumerate(self.encoders)
        ]
        return self.answering(
            [by_encoder[key.encoder][key.name] for key in self.keys], by_encoder[self.mapped].get(HEAT)
        )


class _Answering(nn.Module):
    """A module of its own, so that quantization can tell its nodes from the networks'."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model, self.keys = model, keys_in_graph(model)
        self.threshold = model.detector.threshold(self.keys).default_distance

    def forward(self, vectors: list[Tensor], heat: Tensor | None) -> tuple[Tensor, ...]:
        outputs = self.model.outputs(FeatureSet.of(dict(zip(self.keys, vectors, strict=True))), heat)
        flags, normal = outputs["distance"] > self.threshold, self.model.normal
        if normal is not None and normal.threshold is not None and not normal.is_alone:
            is_called_normal = outputs["logits"].argmax(dim=1) == self.model.classes.index(normal.name)
            flags = flags | (is_called_normal & (outputs["anomaly_score"] > normal.threshold))
        outputs["unfamiliar"] = flags
        return tuple(outputs[name] for name in (PROBABILITIES, *FURTHER_OUTPUTS) if name in outputs)


def for_opencv(graph: Any) -> None:
    """Leave what OpenCV 4's `dnn` can load: fixed shapes, and no booleans, sorting or arithmetic on constants."""
    from onnxscript import ir, optimizer

    for output in [one for one in graph.graph.outputs if one.name not in OPENCV_OUTPUTS]:
        graph.graph.outputs.remove(output)
    with quiet_loggers("onnxscript", "onnx_ir"):
        optimizer.optimize(graph, input_size_limit=_ANY_SIZE, output_size_limit=_ANY_SIZE)
    for shared in list(graph.graph.initializers.values()):  # it mixes up the nodes that share a constant
        for number, (node, place) in enumerate(list(shared.uses())[1:]):
            own = ir.val(f"{shared.name}.{number}", const_value=ir.tensor(shared.const_value.numpy()))
            graph.graph.register_initializer(own)
            node.replace_input_with(place, own)


def keys_in_graph(model: Classifier) -> tuple[FeatureKey, ...]:
    """Only pixels can give more than the first encoder's output."""
    return (OUTPUT_KEY,) if model.resize_settings is None else keys_of(model.encoders)


def resize_by_input(model: Classifier) -> list[ResizeSettings | None]:
    """Encoders that resize alike share an input. None stands for features."""
    return list(dict.fromkeys(encoder.resize_settings for encoder in model.encoders))


def trial_inputs(model: Classifier) -> dict[str, Tensor]:
    rng, inputs = np.random.default_rng(0), {}
    for place, resize_settings in enumerate(resize_by_input(model)):
        if resize_settings is None:
            width = len(model.encoder.adapter.centre) if model.encoder.adapter else model.width
            return {"features": torch.from_numpy(rng.random((3, width), dtype=np.float32))}
        pixels = rng.integers(0, 256, (3, *resize_settings.shape), dtype=np.uint8)
        inputs[numbered("pixels", place)] = torch.from_numpy(pixels)
    return inputs


def traced(
    model: Classifier, trial: dict[str, Tensor], outputs: Collection[str], one_at_a_time: bool
) -> tuple[Any, list[str]]:
    """The graph with the model's `outputs` and the flag, and the names of the nodes that come after its networks."""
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
                ([values[: 1 if one_at_a_time else 2] for values in trial.values()],),
                input_names=list(trial),
                output_names=[PROBABILITIES, *(name for name in FURTHER_OUTPUTS if name in {*outputs, "unfamiliar"})],
                dynamic_shapes=None if one_at_a_time else ([{0: batch} for _ in trial],),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"{model.encoder_name} cannot be exported to ONNX: {str(error.__cause__ or error)[:300]}"
        ) from error
    assert program is not None
    after_networks, marks = [], [f"{kind.__module__}.{kind.__name__}" for kind in (_Answering, Adapter, PatchGaussian)]
    for node in program.model.graph.all_nodes():
        if any(mark in node.metadata_props.get("namespace", "") for mark in marks):
            after_networks.append(str(node.name))
        node.metadata_props.clear()  # stack traces, with the paths of the machine that exported it
    assert after_networks, "the exporter no longer says which module made a node"
    return program.model, after_networks
