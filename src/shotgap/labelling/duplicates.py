"""Copies among the labelled photos, grouped as `fit` groups them, so that none vouches for another."""

from dataclasses import replace

import numpy as np

from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Array
from shotgap.data.near_duplicates.groups import group_duplicates, group_near_duplicates
from shotgap.data.survey import MAX_SURVEYED, Thumbnails, thumbnails_of
from shotgap.labelling.snapshot import Snapshot


class DuplicateGrouper:
    """It decodes each photo once, however often the labels change."""

    def __init__(self) -> None:
        self._thumbnails: dict[int, Array] = {}

    def grouped(self, state: Snapshot) -> Snapshot:
        if len(state.learned) < 2:
            return state
        data = replace(state.data.select(state.learned), features=state.features.output[state.learned].float().numpy())
        data = group_near_duplicates(group_duplicates(data, self._thumbnails_of(state), ReadOptions()), ReadOptions())
        groups = state.data.groups.astype(np.result_type(state.data.groups, data.groups))
        groups[state.learned] = data.groups
        return replace(state, data=replace(state.data, groups=groups))

    def _thumbnails_of(self, state: Snapshot) -> Thumbnails | None:
        if len(state.learned) > MAX_SURVEYED:
            return None
        new = np.setdiff1d(state.learned, list(self._thumbnails))
        if len(new):
            decoded = thumbnails_of(state.data.select(new))
            self._thumbnails |= zip(new[decoded.rows].tolist(), decoded.pixels, strict=True)
        rows = np.flatnonzero(np.isin(state.learned, list(self._thumbnails)))
        pixels = [self._thumbnails[photo] for photo in state.learned[rows].tolist()]
        return Thumbnails(rows, np.stack(pixels)) if pixels else None
