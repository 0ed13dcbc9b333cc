"""From the finished cells to one JSON document."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from shotgap._utils.storage.documents import Json
from shotgap.data.dataset import Array
from shotgap.metrics.intervals import Estimate
from shotgap.report.result import plain
from shotgap.research.analysis.jackknife import Jackknife, Series
from shotgap.research.episodes.sampler import Sampler
from shotgap.research.paper.cells import Cell, Finished, baselines_of, finished_cells
from shotgap.research.paper.grid import BOUND_STATISTICS, SHOTS, STATISTICS, Grid
from shotgap.research.paper.lookup import NARROWER

Pairs = Sequence[tuple[Finished, Finished]]  # a cell and its baseline, for each seed


def collect(grid: Grid, beside: Mapping[Cell, Finished]) -> Json:
    """`beside` holds the cells of another backbone on the same episodes, if there is one."""
    cells, jackknife = finished_cells(grid.folder), Jackknife(Sampler(grid.plan))
    differences = []
    for variant, learner, baseline, by_seed in _comparisons(cells, beside, grid.seed):
        pairs = list(by_seed.values())
        for shot in SHOTS:
            row = {"variant": variant, "baseline": baseline, "learner": learner, "shot": shot, "seeds": list(by_seed)}
            changes = _changes(pairs, shot, jackknife)
            if shot == 1:
                changes |= _further_changes(pairs, grid, jackknife)
            differences.append(row | plain(changes))
    return {"settings": grid.settings, "cells": [one.summary for one in cells.values()], "differences": differences}


def _comparisons(
    cells: Mapping[Cell, Finished], beside: Mapping[Cell, Finished], first_seed: int
) -> Iterator[tuple[str, str, str, dict[int, tuple[Finished, Finished]]]]:
    for variant, learner in dict.fromkeys((cell.variant, cell.learner) for cell in cells):
        own = [cell for cell in cells if (cell.variant, cell.learner) == (variant, learner)]
        for baseline in baselines_of(variant):
            others = {cell: Cell(baseline, learner, first_seed if baseline == "phase1" else cell.seed) for cell in own}
            if pairs := {cell.seed: (cells[cell], cells[other]) for cell, other in others.items() if other in cells}:
                yield variant, learner, baseline, pairs
        if variant == "phase1" and own[0] in beside:
            narrow, wide = sorted((cells, beside), key=_width)
            yield variant, learner, NARROWER, {first_seed: (wide[own[0]], narrow[own[0]])}


def _width(cells: Mapping[Cell, Finished]) -> int:
    return max(int(width) for one in cells.values() for width in one.summary["discrepancy_by_width"] or ())


def _changes(pairs: Pairs, shot: int, jackknife: Jackknife) -> dict[str, Estimate]:
    def change(name: str) -> Series:
        return Series(*(_mean_change(pairs, f"{shot}.{name}.{part}") for part in ("episodes", "without_images")))

    changes = {name: change(name) for name in STATISTICS}
    error = changes.pop("error")
    changes["accuracy"] = Series(-error.episodes, -error.without_images)
    return {name: jackknife.difference(series) for name, series in changes.items()}


def _further_changes(pairs: Pairs, grid: Grid, jackknife: Jackknife) -> dict[str, Estimate]:
    """In the bound and the tightness. They range over classes, which takes some to spare."""
    has_series = all("tightness" in one.series for pair in pairs for one in pair)  # the first release kept only means
    if not has_series:
        return {}
    novel, base = (Jackknife(Sampler(plan)) for _, plan in grid.bound_samples)
    if any(one.kind != "classes" for one in (jackknife, novel, base)):
        return {}
    in_base, in_bound = (Series(_mean_change(pairs, name), np.zeros(0)) for name in BOUND_STATISTICS)
    # The bound pairs a novel task with a base one, so either's classes move it.
    first, second = novel.difference(in_bound), base.difference(in_bound)
    half_width = math.hypot(first.high - first.mean, second.high - second.mean)
    return {
        "base_discrepancy": base.difference(in_base),
        "bound": replace(first, low=first.mean - half_width, high=first.mean + half_width),
        "tightness": jackknife.derived(_mean_change(pairs, "tightness")),
    }


def _mean_change(pairs: Pairs, name: str) -> Array:
    return np.asarray(np.mean([(own.series[name] - other.series[name]).numpy() for own, other in pairs], axis=0))
