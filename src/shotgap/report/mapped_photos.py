"""Labelled photos under their heat maps, for a report."""

import numpy as np
import torch

from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import rows_by
from shotgap.inference.pictures import MOST_PICTURES, Picture
from shotgap.model.model import Model
from shotgap.pipeline.cross_validation import CrossValidation

_MOST_BY_OCCLUSION = 4


def heat_map_pictures(model: Model, cv: CrossValidation, device: torch.device) -> list[Picture]:
    """Each class in turn, and in a class first the photos that were mistaken while they were held out."""
    if cv.data.images is None or model.encoder.backbone is None:
        return []
    is_mistaken = np.zeros(len(cv.data), dtype=bool)
    is_mistaken[cv.scored] = cv.predicted != cv.targets
    turns = np.zeros(len(cv.data), dtype=np.int64)
    for own in rows_by(cv.data.targets):
        turns[own[np.argsort(~is_mistaken[own], kind="stable")]] = np.arange(len(own))
    most = MOST_PICTURES if model.encoder.backbone.mapped_layer else _MOST_BY_OCCLUSION
    data = cv.data.select(np.sort(np.lexsort((~is_mistaken, turns))[:most]))
    pictures = []
    for batch in model.answers(data, ReadOptions(), device, with_heat=True):
        rows, maps = (
            np.delete(np.arange(len(batch.data)), list(batch.failures)),
            model.with_heat_maps(batch, device).heat_maps,
        )
        for row, heat_map in zip(rows.tolist(), maps or (), strict=True):
            pictures.append(Picture.of(batch.data, row, str(batch.data.labels[row]), heat_map))
    return pictures
