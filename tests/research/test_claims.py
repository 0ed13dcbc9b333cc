"""The paper's claims, on made-up grids whose answers are known; and the controls that they rest on."""

from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats

from shotgap._utils.options.episodes import EpisodeOptions
from shotgap.data.dataset import Dataset
from shotgap.research.episodes.plan import make_plan
from shotgap.research.episodes.sampler import Sampler
from shotgap.research.paper import collect
from shotgap.research.paper.cells import CONTROLS, Cell, Finished, with_controls
from shotgap.research.paper.claims import CONFIRMED, NOT_CONFIRMED, NOT_TESTED, judge
from shotgap.research.paper.grid import Grid, within_over_between
from shotgap.research.paper.lookup import Results

CLASSES = 20
DATA = Dataset.of(np.zeros((CLASSES * 30, 2), np.float32), "features", np.arange(CLASSES).repeat(30).astype(str))
PLAN, BASE_PLAN = (make_plan(DATA, EpisodeOptions(way=5, shot=(1, 5), episodes=400, reuse=1, seed=n)) for n in (0, 1))
OF_BASE_CLASSES = ("base_discrepancy", "bound")
USUAL = {"error": 0.35, "floor": 0.1, "discrepancy": 0.3, "base_discrepancy": 0.2, "bound": 3.0, "tightness": 2.0}
BETTER = dict.fromkeys(USUAL.keys() - {"floor"}, -0.03)
ABOUT_RCD = ["gains a point", "comes from", "on novel classes", "base-class", "the bound", "tighter"]


def made_up(cell, changes, width=64):
    """A change is one number, or one for each class. Every cell has a little noise of its own."""
    rng = np.random.default_rng([cell.seed, width, *cell.variant.encode()])
    by_class = {name: usual + np.broadcast_to(changes.get(name, 0), CLASSES) for name, usual in USUAL.items()}
    by_episode = {
        name: own[Sampler(BASE_PLAN if name in OF_BASE_CLASSES else PLAN).classes].mean(axis=1)
        + 0.01 * rng.normal(size=PLAN.episodes)
        for name, own in by_class.items()
    }
    series = {name: by_episode[name] for name in OF_BASE_CLASSES}
    tightness = by_class["tightness"] + 0.005 * rng.normal(size=CLASSES)
    series["tightness"] = np.array([tightness.mean(), *(np.delete(tightness, one).mean() for one in range(CLASSES))])
    for shot in (1, 5):
        for name in ("error", "floor", "discrepancy"):
            series |= {f"{shot}.{name}.episodes": by_episode[name], f"{shot}.{name}.without_images": np.zeros(0)}

    def estimate(mean):
        return {"mean": mean, "low": mean - 0.04, "high": mean + 0.04, "interval": "classes"}

    error, floor = by_episode["error"].mean(), by_episode["floor"].mean()
    rates = {"accuracy": estimate(1 - error), "floor": estimate(floor), "recoverable": estimate(error - floor)}
    summary = asdict(cell) | {"held-out": {"1": rates, "5": rates}, "discrepancy_by_width": {str(width): 0.3}}
    return Finished(summary, {name: torch.tensor(values) for name, values in series.items()})


@pytest.fixture
def verdicts(monkeypatch):
    def of(changes_by_variant, seeds=(0, 1, 2), beside=None):
        cells = {
            (cell := Cell(variant, "pn", seed)): made_up(cell, changes(seed) if callable(changes) else changes)
            for variant, changes in ({"phase1": {}} | changes_by_variant).items()
            for seed in ([0] if variant == "phase1" else seeds)
        }
        monkeypatch.setattr(collect, "finished_cells", lambda _: cells)
        grid = SimpleNamespace(
            folder=None, plan=PLAN, seed=0, settings={}, bound_samples=[(DATA, PLAN), (DATA, BASE_PLAN)]
        )
        claims = judge(Results(collect.collect(grid, beside or {})))
        return lambda *words: {next(one.verdict for one in claims if part in one.claim) for part in words}

    return of


def test_a_real_gain_is_confirmed(verdicts):
    assert verdicts({"mse": BETTER, "mse-control": {}})(*ABOUT_RCD, "tracks") == {CONFIRMED}


def test_noise_confirms_nothing(verdicts):
    verdict = verdicts({"mse": {}, "mse-control": {}, "kl": {}, "kl-control": {}})
    assert (verdict(*ABOUT_RCD), verdict("tracks")) == ({NOT_CONFIRMED}, {NOT_TESTED})


def test_a_gain_that_one_class_makes_is_not_confirmed(verdicts):
    in_one_class = dict.fromkeys(BETTER, np.array([-0.6] + [0] * (CLASSES - 1)))  # the same mean as BETTER
    assert verdicts({"mse": in_one_class, "mse-control": {}})(*ABOUT_RCD) == {NOT_CONFIRMED}


def test_a_gain_that_the_control_has_too_is_not_the_losss(verdicts):
    verdict = verdicts({"mse": BETTER, "mse-control": BETTER, "control": {}})
    assert (verdict(ABOUT_RCD[0]), verdict(*ABOUT_RCD[1:])) == ({CONFIRMED}, {NOT_CONFIRMED})


def test_a_control_that_got_worse_shows_nothing_lowered(verdicts):
    assert verdicts({"mse": {}, "mse-control": dict.fromkeys(BETTER, 0.03)})(*ABOUT_RCD[2:]) == {NOT_CONFIRMED}


def test_another_recipe_is_no_control(verdicts):
    assert verdicts({"mse": BETTER, "control": {}, "kl-control": {}})(*ABOUT_RCD[1:], "tracks") == {NOT_TESTED}


def test_a_gain_must_exceed_the_spread_between_seeds(verdicts):
    uneven = {"mse": lambda seed: {"error": -0.06 if seed == 0 else 0}, "mse-control": {}}
    assert verdicts(uneven)("comes from") == {NOT_CONFIRMED}
    assert verdicts(uneven, seeds=[0])("comes from") == {NOT_TESTED}


def test_a_discrepancy_that_falls_while_the_floor_rises_tracks_nothing(verdicts):
    verdict = verdicts({"mse": {"discrepancy": -0.03, "floor": 0.03}, "mse-control": {}})
    assert (verdict("on novel classes"), verdict("tracks")) == ({CONFIRMED}, {NOT_CONFIRMED})


def test_a_few_cells_do_not_show_that_the_discrepancy_tracks_accuracy(verdicts):
    assert verdicts({"mse": BETTER, "mse-control": {}, "kl": {}, "kl-control": {}})("tracks") == {NOT_TESTED}


@pytest.mark.parametrize(("floor", "expected"), [(0, CONFIRMED), (0.05, NOT_CONFIRMED)])
def test_few_labels_must_clearly_outweigh_the_features(verdicts, floor, expected):
    assert verdicts({"phase1": {"floor": floor}})("1-shot error") == {expected}  # 0.2 against 0.15 is too close


@pytest.mark.parametrize(
    ("width", "change", "expected"), [(640, 0.03, CONFIRMED), (640, -0.03, NOT_CONFIRMED), (8, -0.03, CONFIRMED)]
)
def test_wider_features_are_judged_on_two_backbones(verdicts, width, change, expected):
    cell = Cell("phase1", "pn", 0)
    assert verdicts({}, beside={cell: made_up(cell, {"discrepancy": change}, width)})("Wider") == {expected}
    assert verdicts({})("Wider") == {NOT_TESTED}


@pytest.mark.parametrize("config", [None, "paper"])
@pytest.mark.parametrize("loss", CONTROLS)
def test_a_control_differs_from_its_loss_only_in_beta(tmp_path, loss, config):
    grid = Grid(DATA, tmp_path, "cifar-fs", "convnet64", config, None, 10, 0, torch.device("cpu"))
    own, control = grid.recipe(loss), grid.recipe(CONTROLS[loss])
    assert {name for name, value in asdict(own).items() if asdict(control)[name] != value} == {"mse_beta", "kl_beta"}
    assert own.betas[0] > 0 and control.betas == [0]
    assert with_controls([loss, "control"]) == ["control", CONTROLS[loss], loss]


def test_tightness_is_the_inverse_of_the_f_statistic():
    rng, targets = np.random.default_rng(0), np.arange(4).repeat(50)
    signs = np.where(rng.random(200) < 0.2 + 0.2 * targets, 1.0, -1.0)  # of unit length as they are
    kept = [range(4), *(np.delete(np.arange(4), one) for one in range(4))]
    expected = [50 / stats.f_oneway(*(signs[targets == one] for one in own)).statistic for own in kept]
    assert within_over_between(torch.tensor(signs[:, None]), targets) == pytest.approx(expected)
