"""Answers for many images: none twice after a kill, and shared out between the processes of torchrun."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shotgap._utils.messages import require
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Array, Dataset
from shotgap.data.photo_files import file_of
from shotgap.inference.answers import AnswerBatch
from shotgap.inference.inputs import batch_rows, read_inputs
from shotgap.inference.journal import Journal, Outputs
from shotgap.inference.predictor import Device, Predictor


@dataclass(frozen=True)
class Team:
    """This process among those that answer together. Only the first writes, and only its journal counts."""

    device: Device
    rank: int = 0
    size: int = 1
    gather: Callable[[Any], list[Any]] = lambda own: [own]  # from each process, in the order of their ranks


def long_answers(
    model: Predictor, inputs: Any, reading: ReadOptions, with_heat: bool, team: Team, journal: Journal | None
) -> Iterator[AnswerBatch]:
    """As `model.answers` gives them, in every process."""
    for data in read_inputs(inputs, model.resize_settings, model.width, reading):
        if data.images is None:  # features take no time
            yield from model.answers(data, reading, team.device, with_heat)
            continue
        batches = batch_rows(data, model.decoded_at_once)
        for start in range(0, len(batches), team.size):
            yield _answer(model, data.select(np.concatenate(batches[start:][: team.size])), with_heat, team, journal)
    _agree(None, [], team)  # or a process with more images would wait for ever


def _answer(model: Predictor, data: Dataset, with_heat: bool, team: Team, journal: Journal | None) -> AnswerBatch:
    rows = range(len(data))
    keys = {row: key for row in rows if journal and (key := journal.key_of(file_of(data, row)))}
    known = _agree(journal.find(keys) if journal else {}, data.paths.tolist(), team)
    share = np.array([row for row in rows if row not in known][team.rank :: team.size], dtype=np.int64)
    new: dict[int, Outputs] = {}
    failures: dict[int, str] = {}
    for answered, failed in team.gather(_outputs_by_row(model, data, share, team.device, with_heat)):
        new |= answered
        failures |= failed
    if journal:
        journal.keep({keys[row]: own for row, own in new.items() if row in keys})
    by_row = [own for _, own in sorted((known | new).items())]
    return model.batch_from(data, {name: _stacked(name, by_row) for name in next(iter(by_row), ())}, failures)


def _agree(known: Any, paths: list[str], team: Team) -> Any:
    """What the first process knows."""
    messages = team.gather((known, paths))
    require(
        all(own == paths for _, own in messages),
        "torchrun's processes find different images. Give every machine the same files, under the same paths.",
    )
    return messages[0][0]


def _outputs_by_row(
    model: Predictor, data: Dataset, rows: Array, device: Device, with_heat: bool
) -> tuple[dict[int, Outputs], dict[int, str]]:
    outputs, failures = model.outputs_for(data.select(rows), device, with_heat) if len(rows) else ({}, {})
    columns = {name: values.tolist() for name, values in outputs.items() if name != "logits"}
    readable = np.delete(rows, list(failures)).tolist()
    by_row = {row: {name: own[place] for name, own in columns.items()} for place, row in enumerate(readable)}
    return by_row, {int(rows[place]): cause for place, cause in failures.items()}


def _stacked(name: str, by_row: list[Outputs]) -> Array:
    values = np.array([own[name] for own in by_row])
    return values.astype(np.float32) if values.dtype.kind == "f" else values
