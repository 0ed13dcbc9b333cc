"""suggest."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shotgap._utils.messages import collected_warnings, option, require, warn
from shotgap._utils.options.checked import Options
from shotgap._utils.options.images import ImageOptions
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.storage.outputs import check_output, keep_receipt
from shotgap.advice.active_learning import most_informative
from shotgap.api.arguments import Device, ModelChoice, PathLike, as_model, documents_shared_options
from shotgap.data import archives, tables
from shotgap.data.dataset import Array, Dataset
from shotgap.data.label_sets import NOT_YET
from shotgap.data.load import as_paths, load
from shotgap.data.photo_files import name_in_table
from shotgap.data.table_paths import comparable_paths
from shotgap.data.text import writing_csv
from shotgap.encoders.choose import EncoderChoice, choose_encoder
from shotgap.encoders.feature_set import stacked
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.inference.pictures import MOST_PICTURES, Picture
from shotgap.model.input_features import cached_features
from shotgap.model.model import Model
from shotgap.report.suggest import Suggestions

_ABOUT_TABLES = ("path_column", "label_column", "images", "encoding", "skip_bad", "multi_label")
MOST_SUGGESTIONS = 5000
_CONSIDERED = 5000  # images; a random sample of a larger pool has the same crowded places, and only it is embedded


@documents_shared_options
def suggest(
    unlabelled: Any,
    *,
    count: int,
    encoder: EncoderChoice = None,
    model: ModelChoice | None = None,
    exclude: Any = None,
    random: bool = False,
    multi_label: bool = False,
    out: PathLike | None = None,
    overwrite: bool = False,
    image_size: int | None = None,
    resize: str | None = None,
    region: str | Sequence[int] | None = None,
    mirror: bool | None = None,
    labels: Any = None,
    groups: Any = None,
    benchmark: str | None = None,
    class_level: int | None = None,
    group_by: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    images: PathLike | None = None,
    encoding: str | None = None,
    value_range: str | tuple[float, float] | None = None,
    bands: str | Sequence[int] | None = None,
    separate_copies: bool = False,
    min_images: int | None = None,
    skip_bad: bool = False,
    seed: int = 0,
    device: Device = None,
) -> Suggestions:
    """Choose which images to label next: those that cover the pool best, and that a `model` is unsure of.

    Args:
        unlabelled: The pool: a folder of images, a table, a feature file, or images or features in memory.
        count: How many images to choose.
        encoder: A Hugging Face or timm model, a RUN, a .pth file, convnet64, resnet12, pixels, or your own `nn.Module`.
            Default: facebook/dinov2-small.
        model: Prefer images that this `Model`, `Fit` or MODEL folder is unsure of.
        exclude: Data that is labelled already, or a list of paths to such data.
        random: Draw an unbiased sample, for an audit.
        multi_label: An image may have several labels, or none, as under a multi-label `model`. The table then says
            (unlabelled) until you fill it in, since an empty cell would mean none.
        out: Write a CSV file to fill in and give to `fit`.
        overwrite: Replace a file that shotgap did not write, or that has changed since.

    Example:
        >>> paths = shotgap.suggest("new_photos", count=3).paths
        >>> sorted(Path(path).parent.name for path in paths)
        ['bolt', 'nut', 'washer']
    """
    options = Options.among(locals())
    require(
        count >= 1 and (random or count <= MOST_SUGGESTIONS),
        f"{option('count', count)} is out of range. Use 1 to {MOST_SUGGESTIONS:,}.",
    )
    require(
        model is None or (encoder is None and options.images == ImageOptions()),
        f"A model has its own encoder. Leave out {option('encoder')} and its options.",
    )
    if out is not None:
        check_output(Path(out), overwrite)
        archives.refuse_for_table(as_paths(unlabelled) or ())
    loaded = None if model is None else as_model(model)
    multi_label = multi_label or (loaded is not None and loaded.is_multi_label)
    options = replace(options, reading=replace(options.reading, multi_label=multi_label))
    with collected_warnings() as warnings:
        pool = load(unlabelled, options.reading, "ignored")
        done = _already_labelled(pool, exclude, options.reading)
        done = np.isin(pool.digests, pool.digests[done])  # a copy of a labelled image is labelled too
        done |= np.isin(pool.digests, [] if loaded is None else loaded.history.learned)
        rows = np.flatnonzero(~done)
        rows = np.sort(rows[np.unique(pool.digests[rows], return_index=True)[1]])  # one of each set of copies
        require(len(rows), "Every image is labelled already.")
        shuffled = np.random.default_rng(options.seed).permutation(rows)
        if random:
            picked = pool.select(shuffled[:count])
        else:
            considered = np.sort(shuffled[: max(_CONSIDERED, 2 * count)])
            picked = _most_informative(pool, considered, done, count, encoder, loaded, options)
        if len(picked) < count:
            warn(f"Only {len(picked):,} images are left to label, so all of them are listed.")
    if out is not None:
        with writing_csv(Path(out), ["path", "label"]) as write:
            for row in range(len(picked)):
                write([name_in_table(picked, row, Path(out)), NOT_YET if multi_label else ""])
        keep_receipt(Path(out))
    strategy = "chance" if random else "coverage" if loaded is None else "coverage and doubt"
    return Suggestions(
        path=None if out is None else os.fspath(out),
        strategy=strategy,
        pool=len(rows),
        paths=picked.paths.tolist(),
        pictures=[Picture.of(picked, row, f"pick {row + 1}") for row in range(min(len(picked), MOST_PICTURES))],
        warnings=warnings,
    )


def _most_informative(
    pool: Dataset,
    considered: Array,
    done: Array,
    count: int,
    encoder: EncoderChoice,
    model: Model | None,
    options: Options,
) -> Dataset:
    rng = np.random.default_rng(options.seed)
    needed = pool.select(np.union1d(considered, rng.permutation(np.flatnonzero(done))[:_CONSIDERED]))
    if model is None:
        encoders = [use_intermediate_layers(choose_encoder(encoder, needed, options.images, options.seed), needed)]
    else:
        encoders = list(model.encoders)
    needed, features = cached_features(needed, encoders, options.device, options.reading.skip_bad)
    is_open = np.isin(needed.digests, pool.digests[considered])
    require(is_open.any(), "Every image that can be read is labelled already.")
    features, logits, size = features.select(np.argsort(~is_open, kind="stable")), None, int(is_open.sum())
    if model is not None:
        if len(rows := rng.permutation(len(model.reference))[:_CONSIDERED]):
            features = stacked([features, model.reference.features_like(features, rows)])
        logits = model.logits(features)
        logits = torch.stack([logits, 0 * logits], dim=2) if model.is_multi_label else logits
    return needed.select(np.flatnonzero(is_open)[most_informative(features, size, min(count, size), logits)])


def _already_labelled(pool: Dataset, exclude: Any, reading: ReadOptions) -> Array:
    done = np.zeros(len(pool), dtype=bool)
    if not pool.from_folders and (pool.labels == "").any():  # labels on every row can only be a simulation's
        done |= pool.labels != ""
    for source in [] if exclude is None else as_paths(exclude) or [exclude]:
        own = ReadOptions.among({name: getattr(reading, name) for name in _ABOUT_TABLES})
        is_table = isinstance(source, Path) and tables.is_label_file(source)
        if is_table and pool.images is None:
            done |= np.isin(
                comparable_paths(pool.paths), [entry.path for entry in tables.read_entries(source, own) if entry.label]
            )
        else:
            if is_table:
                tables.read_entries(source, own)  # refuses a table with no label column
            labelled = load(source, own, "ignored")
            says_which = is_table or (labelled.images is None and (labelled.labels != "").any())
            done |= np.isin(pool.digests, labelled.digests[labelled.labels != ""] if says_which else labelled.digests)
    return done
