"""One ONNX file from resized uint8 pixels to class probabilities."""

import contextlib
import copy
import importlib.util
import io
import json
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from shotgap.classifier.model import Model
from shotgap.data.images import PAD_COLOUR
from shotgap.learners.base import unit_length
from shotgap.messages import InputError, require
from shotgap.storage.atomic import replacing
from shotgap.storage.documents import FORMAT

_TOLERANCE = 1e-3  # far past rounding, so the graph is wrong


class _Deployed(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.encoder = copy.deepcopy(model.encoder).cpu().to(memory_format=torch.contiguous_format)
        self.weight = nn.Parameter(model.scale * model.head.weight[0])
        self.bias = nn.Parameter(model.scale * model.head.bias[0])

    def forward(self, inputs: Tensor) -> Tensor:
        return (unit_length(self.encoder(inputs)) @ self.weight.T + self.bias).softmax(dim=1)


def metadata_of(model: Model) -> dict[str, object]:
    described: dict[str, object] = {"format": FORMAT, "classes": model.classes, "calibrated": model.calibrated}
    if model.encoder.backbone is not None:
        described["resize"] = vars(model.encoder.backbone.preprocessing.framing) | {"pad_colour": PAD_COLOUR}
    return described


def export_onnx(model: Model, path: Path) -> float:
    """Write the file, and return the largest gap between its probabilities and the model's on a trial batch."""
    missing = [name for name in ("onnx", "onnxscript", "onnxruntime") if importlib.util.find_spec(name) is None]
    require(
        not missing,
        f"Export needs {', '.join(missing)}. Install shotgap with its `export` extra: pip install '.[export]'",
    )
    import onnxruntime

    deployed, backbone = _Deployed(model).eval(), model.encoder.backbone
    rng = np.random.default_rng(0)
    if backbone is None:
        width = len(model.encoder.adapter.centre) if model.encoder.adapter else model.head.weight.shape[2]
        name, trial = "features", torch.from_numpy(rng.random((3, width), dtype=np.float32))
    else:
        size = backbone.preprocessing.framing.size
        name, trial = "pixels", torch.from_numpy(rng.integers(0, 256, (3, size, size, 3), dtype=np.uint8))

    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            shapes = ({0: torch.export.Dim("batch")},)
            program = torch.onnx.export(
                deployed,
                (trial[:2],),
                input_names=[name],
                output_names=["probabilities"],
                dynamic_shapes=shapes,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"{model.encoder.name} cannot be exported to ONNX: {str(error.__cause__ or error)[:300]}"
        ) from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of the machine that exported it
    program.model.metadata_props.update(
        {key: json.dumps(value, ensure_ascii=False) for key, value in metadata_of(model).items()}
    )

    with replacing(path) as draft, torch.no_grad():
        program.save(draft, external_data=False)
        session = onnxruntime.InferenceSession(str(draft), providers=["CPUExecutionProvider"])
        gap = float(np.abs(session.run(None, {name: trial.numpy()})[0] - deployed(trial).numpy()).max())
        require(
            gap < _TOLERANCE,
            f"The ONNX graph differs from the model by {gap:.2g}, so nothing was written. Try another encoder.",
        )
    return gap
