"""From whatever a model is asked about to its read-outs, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import note
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset
from shotgap.data.images import ResizeSettings
from shotgap.encoders.batches import DecodedInputs, embed_batches
from shotgap.encoders.embed import embed
from shotgap.encoders.encoder import Encoder
from shotgap.inference.inputs import batch_rows, check_takes, read_inputs


@dataclass(frozen=True)
class InputBatch:
    data: Dataset
    blocks: list[Tensor]  # as `Model.classify` takes them, with one row for each row of `data` that could be read
    failures: dict[int, str]  # row to cause


def resize_settings_of(encoder: Encoder) -> ResizeSettings | None:
    return encoder.backbone.preprocessing.resize_settings if encoder.backbone else None


def check_input_kind(encoder: Encoder, data: Dataset) -> Dataset:
    return check_takes(data, resize_settings_of(encoder))


def embedded_blocks(
    data: Dataset, encoders: Sequence[Encoder], device: torch.device, skip_bad: bool = False
) -> tuple[Dataset, list[Tensor]]:
    """The rows that can be read, under the first encoder; and their read-outs, through the cache."""
    first = embed(check_input_kind(encoders[0], data), encoders[0], device, skip_bad)
    if data.images is None:
        return first, _stored_blocks(first, encoders)
    embedded = [first, *(embed(first, encoder, device) for encoder in encoders[1:])]
    return first, [torch.from_numpy(block) for one in embedded for block in (one.matrix, *one.pooled.values())]


def input_batches(
    inputs: Any, encoders: Sequence[Encoder], width: int, reading: ReadOptions, device: torch.device
) -> Iterator[InputBatch]:
    """`width` is that of the first encoder's output."""
    for data in read_inputs(inputs, resize_settings_of(encoders[0]), width, reading):
        if data.images is None:
            yield from in_batches(data, _stored_blocks(embed(data, encoders[0], device), encoders))
        else:
            yield from (_decoded_batch(data.select(rows), encoders, width, device) for rows in batch_rows(data))


def in_batches(data: Dataset, blocks: Sequence[Tensor]) -> Iterator[InputBatch]:
    return (InputBatch(data.select(rows), [block[rows] for block in blocks], {}) for rows in batch_rows(data))


def _stored_blocks(features: Dataset, encoders: Sequence[Encoder]) -> list[Tensor]:
    """A feature file holds one encoder's read-outs at most, and a blend needs them all."""
    further = list(features.pooled.values()) if len(encoders) == 1 else []
    if len(encoders) > 1 or (encoders[0].read_outs and not further):
        note("These features lack some of the model's read-outs, so its last layer answers alone.")
    return [torch.from_numpy(block) for block in (features.matrix, *further)]


def _decoded_batch(data: Dataset, encoders: Sequence[Encoder], width: int, device: torch.device) -> InputBatch:
    """The feature cache is left out: images are seldom predicted twice, and it would grow without limit."""
    rows = np.arange(len(data))
    blocks: list[Tensor] = []
    failures: dict[int, str] = {}
    for encoder in encoders:
        assert encoder.backbone is not None
        encoder.place_on(device)
        by_name: dict[str, list[Tensor]] = {}
        inputs = DecodedInputs(data, encoder.backbone.preprocessing.resize_settings, device)
        for batch in embed_batches(encoder.extract, inputs, rows):
            failures |= batch.failures
            for name, vectors in batch.features.items():
                by_name.setdefault(name, []).append(vectors.to("cpu", copy=True))  # a view would keep its whole layer
        blocks += [torch.cat(parts) for parts in by_name.values()]
    return InputBatch(data, blocks or [torch.zeros(0, width)], failures)
