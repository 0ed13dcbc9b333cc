"""A result says what was run, and not only what was asked for."""

import numpy as np
import pytest
from samples import clusters, dataset_of

import shotgap
from shotgap._utils.options.episodes import EpisodeOptions
from shotgap.report.blocks import Table
from shotgap.research.episodes.plan import make_plan
from shotgap.research.episodes.sampler import Sampler
from shotgap.research.episodes.shuffle import NO_ROW

DATA = clusters([20] * 10, noise=2)
ASKED = {"way": 5, "shot": 1, "episodes": 200}


@pytest.mark.parametrize(
    ("command", "options", "drawn", "warning"),
    [
        (shotgap.evaluate, {"query": 15}, 15, ""),
        (shotgap.evaluate, {"query": 25}, 19, "no more images beside its shots"),
        (shotgap.evaluate, {}, 4, ""),
        (shotgap.evaluate, {"query": 15, "groups": np.arange(200) // 2}, 4, "one fold"),
        (shotgap.diagnose, {"query": 15}, 4, "one fold"),
    ],
)
def test_the_queries_that_are_reported_were_drawn(command, options, drawn, warning):
    result = command(DATA, **ASKED, **options)
    assert result.to_dict()["settings"]["query"] == result.settings.mean_queries == drawn
    assert f"{drawn} queries a class" in result.blocks()[0].title
    assert warning in result.warnings[0] if warning else not result.warnings


@pytest.mark.parametrize("dirichlet", [None, 2.0])
@pytest.mark.parametrize("with_floor", [False, True])
def test_queries_are_of_their_class_and_never_shots(with_floor, dirichlet):
    data = dataset_of([20, 20, 30, 12, 8])
    asked = EpisodeOptions(way=3, shot=5, query=15, episodes=1000, reuse=1, dirichlet=dirichlet)
    sampler = Sampler(plan := make_plan(data, asked, with_floor=with_floor))
    (block,), (with_spares,) = sampler.blocks(5), sampler.blocks(9)
    np.testing.assert_array_equal(with_spares.queries, block.queries)
    np.testing.assert_array_equal(with_spares.support[..., :5], block.support)
    assert (block.support != NO_ROW).all()
    assert (block.queries != NO_ROW).sum(axis=2).mean() == pytest.approx(plan.mean_queries, rel=0.03)
    rows = np.concatenate([with_spares.support, block.queries], axis=2)
    assert ((data.targets[rows] == sampler.classes[block.tasks][..., None]) | (rows == NO_ROW)).all()
    ordered = np.sort(rows, axis=2)
    assert ((np.diff(ordered, axis=2) > 0) | (ordered[..., 1:] == NO_ROW)).all()


def test_more_queries_measure_the_same_accuracy():
    few, many = (shotgap.evaluate(DATA, way=5, shot=1, query=query).results[0].accuracy.mean for query in (4, 15))
    assert many == pytest.approx(few, abs=0.015)


def test_every_table_names_its_part(tmp_path):
    data = {"features": DATA[0], "labels": DATA[1], "split": np.tile(["train", "val"], 100)}
    for result in (
        shotgap.evaluate(data, split="val", **ASKED),
        shotgap.diagnose(data, split="val", report=tmp_path / "report.html", **ASKED),
        shotgap.evaluate(data, split="val", model=shotgap.fit(data, split="train")),
    ):
        assert {block.title.endswith("(val part)") for block in result.blocks() if isinstance(block, Table)} == {True}
    assert "differ (val part)" in (tmp_path / "report.html").read_text(encoding="utf-8")
