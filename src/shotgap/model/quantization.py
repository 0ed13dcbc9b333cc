"""Two ways to give an ONNX graph weights of eight bits: the quick one, and the one that keeps more accuracy."""

import itertools
import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from shotgap._utils.messages import option, quiet_loggers, require
from shotgap.data.dataset import Array
from shotgap.inference.session import weights_beside

_PHOTOS_FOR_RANGES = 32
_EXACT_SHARE = 0.05  # of the weights, which the smallest layers may keep in float32


def with_int8_arithmetic(graph: Any, saved: Path, kept_exact: Sequence[str], feeds: Iterator[dict[str, Array]]) -> Any:
    """`graph` is at `saved` too. A transformer's ranges are found for each image, and a ConvNet's from `feeds`."""
    import onnx
    from onnxruntime import quantization
    from onnxscript import ir

    layers = _layers(graph, kept_exact)
    is_convolutional = 2 * sum(_size(one) for one in layers if one.op_type == "Conv") > sum(map(_size, layers))
    small = saved.with_name(f"int8-{saved.name}")
    settings = {
        "per_channel": True,
        "reduce_range": True,  # without VNNI, x86's sums of eight-bit products overflow, and the file may run anywhere
        "nodes_to_exclude": list(kept_exact),
        "use_external_data_format": weights_beside(saved).exists(),
    }
    root = logging.getLogger()  # where the library writes, and which it would configure if it had no handler
    root.addHandler(placeholder := logging.NullHandler())
    try:
        with quiet_loggers(root), warnings.catch_warnings(action="ignore"):
            if is_convolutional:  # onnxruntime has quick convolutions only for fixed ranges
                photos = itertools.islice(feeds, _PHOTOS_FOR_RANGES)
                reader = SimpleNamespace(get_next=lambda: next(photos, None))
                settings |= {"op_types_to_quantize": ["Conv"], "activation_type": quantization.QuantType.QUInt8}
                quantization.quantize_static(saved, small, reader, **settings)
            else:
                # Before 1.32, onnxruntime transposes a Gemm's weights and then trips over their recorded shape.
                unshaped = onnx.load(saved)
                del unshaped.graph.value_info[:]
                quantization.quantize_dynamic(unshaped, small, op_types_to_quantize=["MatMul"], **settings)
    finally:
        root.removeHandler(placeholder)
    quantised = ir.external_data.load_to_model(ir.load(small))
    if not is_convolutional:  # its ranges would be those of the whole batch, and each answer would depend on the others
        for value in (*quantised.graph.inputs, *quantised.graph.outputs):
            assert value.shape is not None
            value.shape = ir.Shape([1, *value.shape[1:]])
    return quantised


def with_int8_weights(graph: Any, kept_exact: Sequence[str]) -> Any:
    """The graph itself, changed. onnxruntime turns the weights back as it opens the file, and computes in float32.

    The smallest layers stay exact. They are the first and the depthwise ones, which lose most by rounding.
    """
    from onnxscript import ir

    layers = sorted(_layers(graph, kept_exact), key=_size)
    sizes = np.cumsum(list(map(_size, layers)))
    for layer in itertools.compress(layers, sizes > _EXACT_SHARE * sizes[-1]):
        if not (weights := layer.inputs[1]).is_initializer():  # it shares them with a layer that is done
            continue
        values = weights.const_value.numpy()
        output_axis = 0 if layer.op_type == "Conv" or layer.attributes.get_int("transB") else values.ndim - 1
        others = tuple(axis for axis in range(values.ndim) if axis != output_axis)
        scales = np.abs(values).max(axis=others, keepdims=True).clip(min=1e-30) / np.float32(127)
        stored = {f"{weights.name}.int8": np.rint(values / scales).astype(np.int8), f"{weights.name}.scales": scales}
        levels, steps = (ir.val(name, const_value=ir.tensor(array, name=name)) for name, array in stored.items())
        cast = ir.node("Cast", [levels], {"to": ir.DataType.FLOAT})
        scaled = ir.node("Mul", [cast.outputs[0], steps])
        graph.graph.insert_before(graph.graph[0], [cast, scaled])
        ir.convenience.replace_all_uses_with(weights, scaled.outputs[0])
        del graph.graph.initializers[weights.name]
        graph.graph.register_initializer(levels)
        graph.graph.register_initializer(steps)
    return graph


def _layers(graph: Any, kept_exact: Sequence[str]) -> list[Any]:
    """The networks' nodes that multiply by weights."""
    products = (node for node in graph.graph if node.op_type in ("MatMul", "Gemm", "Conv"))
    layers = [node for node in products if node.name not in kept_exact and node.inputs[1].is_initializer()]
    require(layers, f"This encoder has no weights to make smaller. Leave out {option('int8')}.")
    return layers


def _size(layer: Any) -> int:
    return int(layer.inputs[1].const_value.size)
