"""The photos of a labelling job: those that came with a label, those in the table, and the pool."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shotgap._utils.messages import count, first_few, note, require, warn
from shotgap._utils.options.read import ReadOptions
from shotgap.data.chosen_bands import bands_of, with_bands
from shotgap.data.dataset import UNLABELLED, Array, Dataset, chained
from shotgap.data.photo_files import file_of
from shotgap.data.sources import EncodedImages, size_of
from shotgap.inference.predictor import Device
from shotgap.labelling.table import LabelTable, Row
from shotgap.model.model import Model

MOST_IN_POOL = 50_000  # their features take 17 kB each, and a larger random sample would give no better picks


@dataclass(frozen=True)
class Photos:
    """A photo's id is its row."""

    data: Dataset  # with the labels that the photos came with
    files: list[Path]
    keys: list[str]  # in the table
    drawn: Array  # the pool's photos, in an order that is random, and the same each time
    test_rows: dict[str, Row]  # by key: photos that are never shown or learned from, and that a rename must cover

    def picture(self, photo: int, size: int, model: Model | None = None, device: Device = None) -> bytes:
        """A JPEG that a browser shows as the encoder gets it, whatever the file's own format, depth and orientation.

        With a `model`, its heat map is drawn on it.
        """
        assert self.data.images is not None
        image = self.data.images.open(int(self.data.source_rows[photo]), size, self.data.value_range)
        image.thumbnail((size, size))
        if model is not None:
            (batch,) = model.answers([self.files[photo]], ReadOptions(), device, with_heat=True)
            (heat_map,) = model.with_heat_maps(batch, device).heat_maps or ()
            image = heat_map.drawn_on(image, size_of(self.data.images, int(self.data.source_rows[photo])))
        encoded = io.BytesIO()
        image.save(encoded, "JPEG", quality=90)
        return encoded.getvalue()


def gather_photos(
    pool: Dataset, labelled: Dataset | None, table: LabelTable, seed: int, test_part: Dataset | None = None
) -> Photos:
    """Each photo once. The pool's own labels, such as the names of its folders, count for nothing."""
    pool = replace(_nameable(pool, table), own_groups=None)
    pool = replace(pool, labels=np.full(len(pool), UNLABELLED))
    require(len(pool), "The pool holds no image file that a table can name.")
    parts = [] if labelled is None else [replace(_nameable(labelled, table), own_groups=None)]
    data = chained([*parts, pool])
    test_rows = {} if test_part is None else _as_rows(_nameable(test_part, table), table)
    data = chained([data, *_from_other_pools(table, {*_keys(data, table), *test_rows})])
    data = replace(data, splits=np.full(len(data), ""), value_range=pool.value_range or data.value_range)
    data = with_bands(replace(data, is_multi_label=table.is_multi_label), bands_of(pool))

    keys = np.array(_keys(data, table))
    has_label = (data.labels != UNLABELLED) | np.isin(keys, list(table.rows))
    is_kept = (has_label & _is_first(keys)) | (
        ~np.isin(data.digests, data.digests[has_label]) & _is_first(data.digests)
    )
    # A digest is as good as a random number, and a photo keeps its turn when others join the pool.
    turns = data.digests ^ np.random.default_rng(seed).integers(-(2**63), 2**63)
    in_pool = is_kept & (data.labels == UNLABELLED) & np.isin(data.digests, pool.digests)
    drawn = np.flatnonzero(in_pool)[np.argsort(turns[in_pool], kind="stable")]
    if len(drawn) > MOST_IN_POOL:
        note(f"Photos are offered from a random {MOST_IN_POOL:,} of the {len(drawn):,}.")
        is_kept[drawn[MOST_IN_POOL:]] = has_label[drawn[MOST_IN_POOL:]]

    data = data.select(is_kept)
    return Photos(data, _files(data), keys[is_kept].tolist(), (np.cumsum(is_kept) - 1)[drawn[:MOST_IN_POOL]], test_rows)


def _files(data: Dataset) -> list[Path]:
    files = [file for row in range(len(data)) if (file := file_of(data, row)) is not None]
    require(
        len(files) == len(data),
        "Labelling needs image files, to show them and to name them in a table. Give a folder of them.",
    )
    return files


def _keys(data: Dataset, table: LabelTable) -> list[str]:
    return [table.key_of(file) for file in _files(data)]


def _as_rows(data: Dataset, table: LabelTable) -> dict[str, Row]:
    labelled = zip(_files(data), data.labels.tolist(), strict=True)
    return {table.key_of(file): Row(table.spelling_of(file), label, was=label) for file, label in labelled}


def _is_first(values: Array) -> Array:
    return np.isin(np.arange(len(values)), np.unique(values, return_index=True)[1])


def _nameable(data: Dataset, table: LabelTable) -> Dataset:
    can_name = np.array([table.can_name(file) for file in _files(data)], dtype=bool)
    if not can_name.all():
        odd = data.paths[~can_name]
        warn(f"A table cannot hold the paths of {count(len(odd), 'photo')}. Rename them: {first_few(odd, 3)}.")
    return data.select(can_name)


def _from_other_pools(table: LabelTable, known: set[str]) -> list[Dataset]:
    """The photos that only the table names. They are learned from too."""
    files = [table.folder / row.path for key, row in table.rows.items() if key not in known and row.label]
    if missing := [file for file in files if not file.is_file()]:
        warn(f"{table.path} names {count(len(missing), 'missing photo')}, whose rows stay: {first_few(missing, 3)}.")
    files = [file for file in files if file.is_file()]
    return [Dataset.of(EncodedImages(files), "image files", paths=files)] if files else []
