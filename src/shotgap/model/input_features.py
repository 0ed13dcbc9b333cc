"""From whatever a model is asked about to its features, a batch at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import note, require, warn
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset
from shotgap.encoders.batches import DecodedInputs, embed_batches
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.extract import extract_features
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureKey, FeatureSet, keys_of
from shotgap.encoders.patch_backbone import patch_backbone_of
from shotgap.encoders.pooling import HEAT
from shotgap.inference.inputs import batch_rows, check_takes, read_inputs


@dataclass(frozen=True)
class InputBatch:
    data: Dataset
    features: FeatureSet  # of the rows of `data` that could be read
    failures: dict[int, str]  # row to cause
    heat: Tensor | None = None  # what the `mapping_encoder` gives for a heat map


def input_batches(
    inputs: Any,
    encoders: Sequence[Encoder],
    width: int,
    reading: ReadOptions,
    device: torch.device,
    with_heat: bool = False,
) -> Iterator[InputBatch]:
    """`width` is that of the first encoder's output."""
    for data in read_inputs(inputs, encoders[0].resize_settings, width, reading):
        if data.images is None:
            yield from in_batches(*cached_features(data, encoders, device))
        else:
            yield from (
                embedded_batch(data.select(rows), encoders, width, device, with_heat) for rows in batch_rows(data)
            )


def mapping_encoder(encoders: Sequence[Encoder]) -> int:
    """The place of the one that heat maps come from."""
    return len(encoders) - 1 if patch_backbone_of(encoders[-1]) else 0


def cached_features(
    data: Dataset, encoders: Sequence[Encoder], device: torch.device, skip_bad: bool = False
) -> tuple[Dataset, FeatureSet]:
    """As `extract_features`, for images that are likely to come again, and for the rows of a feature file."""
    require(
        data.images is not None or not patch_backbone_of(encoders[0]),
        "This model looks at photos patch by patch, which no feature file holds. Give the images.",
    )
    data, features = extract_features(check_takes(data, encoders[0].resize_settings), encoders, device, skip_bad)
    if features.keys != keys_of(encoders) and patch_backbone_of(encoders[-1]):
        warn("Features have no patches, so the last layer answers alone, and misses small defects. Give the images.")
    elif features.keys != keys_of(encoders):
        note("These features lack some of the model's layers, so its last layer answers alone.")
    return data, features


def in_batches(data: Dataset, features: FeatureSet) -> Iterator[InputBatch]:
    return (InputBatch(data.select(rows), features.select(rows), {}) for rows in batch_rows(data))


def embedded_batch(
    data: Dataset, encoders: Sequence[Encoder], width: int, device: torch.device, with_heat: bool
) -> InputBatch:
    """The feature cache is left out: images are seldom predicted twice, and it would grow without limit."""
    parts: dict[FeatureKey, list[Tensor]] = defaultdict(list)
    failures: dict[int, str] = {}
    for place, encoder in enumerate(encoders):
        assert encoder.resize_settings is not None
        encoder.place_on(device)
        inputs = DecodedInputs(data, encoder.resize_settings, device)
        extract = partial(encoder.extract, with_heat=with_heat and place == mapping_encoder(encoders))
        for batch in embed_batches(extract, inputs, np.arange(len(data))):
            failures |= batch.failures
            for name, vectors in batch.features.items():
                parts[FeatureKey(place, name)].append(vectors.to("cpu", copy=True))  # a view would keep its whole layer
    pooled = {key: torch.cat(own) for key, own in parts.items()} or {OUTPUT_KEY: torch.zeros(0, width)}
    heat = pooled.pop(FeatureKey(mapping_encoder(encoders), HEAT), None)
    return InputBatch(data, FeatureSet.of(pooled), failures, heat)
