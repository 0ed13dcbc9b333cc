"""The time that `reproduce --dry-run` foretells, on a clock that gives each timed task one second."""

import itertools
from types import SimpleNamespace

import pytest
from samples import ctrl_c_in_the_second_step, write_class_split

import shotgap

# 48 training images make four steps. A batch of 32 is timed, so the images take 3 seconds and the optimiser 4.
RECIPE = 'epochs = 2\nbatch_size = 24\nsmall_share = 0.0\noptimizer = "muon"\nvalidation_episodes = 20\n'


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "shotgap.research.paper.estimate.time", SimpleNamespace(perf_counter=itertools.count().__next__)
    )
    data = write_class_split(tmp_path / "data")

    def run(additions="", **options):
        (tmp_path / "recipe.toml").write_text(RECIPE + additions)
        options = {"config": tmp_path / "recipe.toml", "learner": "pn", "variant": "phase1", "episodes": 10} | options
        return shotgap.reproduce(data, out=tmp_path / "grid", **options)

    return run


@pytest.mark.parametrize("additions, seconds", [("", 7), ("averaging = 0.5\ndistillation = 1.0", 8)])
def test_phase_1_costs_its_images_its_optimiser_and_its_teacher(reproduce, additions, seconds):
    assert reproduce(additions, dry_run=True).remaining[0] == {"name": "phase 1", "seconds": pytest.approx(seconds)}


def test_an_interrupted_phase_1_costs_only_its_rest(reproduce):
    with ctrl_c_in_the_second_step():  # after two of the four steps
        reproduce()
    assert reproduce(dry_run=True).remaining[0] == {"name": "phase 1", "seconds": pytest.approx(3.5)}


@pytest.mark.slow
def test_an_interrupted_phase_2_costs_only_its_rest(reproduce):
    phase_2 = "steps = 5\nepisodes_per_step = 1\nway = 4\nshot = 1\nquery = 3\n"  # 16 images a step: half a second
    reproduce(phase_2)
    [whole] = reproduce(phase_2, variant="kl", dry_run=True).remaining
    with ctrl_c_in_the_second_step():
        reproduce(phase_2, variant="kl")
    [rest] = reproduce(phase_2, variant="kl", dry_run=True).remaining
    assert whole["seconds"] - rest["seconds"] == pytest.approx(1)
