"""`diagnose --new`: reading the unlabelled photos, and writing the table of those to label."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shotgap._utils.messages import InputError, count, note, option, require, warn
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.storage.outputs import check_output, keep_receipt
from shotgap.data.archives import refuse_for_table
from shotgap.data.dataset import Dataset
from shotgap.data.decode import find_unreadable, report_unreadable
from shotgap.data.label_sets import NOT_YET
from shotgap.data.load import as_paths, load
from shotgap.data.photo_files import name_in_table
from shotgap.data.text import writing_csv

MOST_NEW = 500  # a random sample of more shows the same, and only it is embedded


def check_table(table: Path, data: Any, new: Any, overwrite: bool) -> None:
    require(new is not None, f"{option('to_label')} lists some of the new photos. Give them as {option('new')}.")
    require(table.suffix.lower() == ".csv", f"{option('to_label', table)} must end in .csv.")
    require(
        as_paths(new) is not None,
        f"{option('to_label')} lists files. For photos in memory, each action's `to_label` has their row numbers.",
    )
    inputs = [path.resolve() for source in (data, new) for path in as_paths(source) or ()]
    require(table.resolve() not in inputs, f"{option('to_label', table)} is also an input. Choose another name.")
    refuse_for_table(as_paths(new) or ())
    check_output(table, overwrite, "to_label")


def read_new(source: Any, labelled: Dataset, reading: ReadOptions, seed: int) -> Dataset:
    """Whatever is wrong with them shows here, before the long work. Any labels that they have are ignored."""
    try:
        own = ReadOptions(encoding=reading.encoding, bands=reading.bands, skip_bad=reading.skip_bad)
        new = load(source, own, "ignored")
        require(
            (new.images is None) == (labelled.images is None),
            "The labelled and the new data must both be photos, or both be features.",
        )
        distinct = np.unique(new.digests, return_index=True)[1]
        rows = distinct[~np.isin(new.digests[distinct], labelled.digests)]
        require(len(rows), "All of these are among the labelled photos. Give others, from where the model will run.")
        if len(rows) > MOST_NEW:
            note(f"A random {MOST_NEW} of the {len(rows):,} new photos are looked at.")
        new = new.select(np.sort(np.random.default_rng(seed).permutation(rows)[:MOST_NEW]))
        new = replace(new, value_range=labelled.value_range or new.value_range)
        failures = {} if new.images is None else find_unreadable(new, np.arange(len(new)))
        report_unreadable(new, failures, reading.skip_bad)
    except InputError as error:
        raise InputError(f"{option('new')}: {error}") from error
    return new.select(~np.isin(np.arange(len(new)), list(failures)))


def write_table(table: Path, new: Dataset, paths: Sequence[str], reading: ReadOptions) -> bool:
    """Its columns are named as the user's own, so that one command reads both. False where nothing was picked."""
    if not paths:
        warn(f"No cause calls for labels of the new photos, so {table} is not written.")
        return False
    with writing_csv(table, [reading.path_column or "path", reading.label_column or "label"]) as write:
        for path in dict.fromkeys(paths):
            write(
                [name_in_table(new, int(np.argmax(new.paths == path)), table), NOT_YET if reading.multi_label else ""]
            )
    keep_receipt(table)
    note(f"Listed {count(len(set(paths)), 'photo')} to label in {table}.")
    return True
