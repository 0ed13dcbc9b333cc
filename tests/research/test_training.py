import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import QUICK, clusters, ctrl_c_in_the_second_step, training_setup, with_nuisance, write_classes
from scipy.special import rel_entr, softmax
from sklearn.preprocessing import normalize

import shotgap
from shotgap import InputError
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.storage.tensor_files import read_tensors
from shotgap.data.leakage import History
from shotgap.data.load import load
from shotgap.encoders.backbones.convnet64 import convnet64
from shotgap.encoders.backbones.resnet12 import resnet12
from shotgap.learners.registry import LEARNERS
from shotgap.research.training import run_writer
from shotgap.research.training.examples import shift_and_flip
from shotgap.research.training.holdout import hold_out
from shotgap.research.training.losses import Answers, dis_kl, dis_mse
from shotgap.research.training.objectives import Method
from shotgap.research.training.objectives.episodic import Episodic
from shotgap.research.training.recipe import RECIPES, Recipe, read_recipe


def weights(run, file="weights.safetensors"):
    return read_tensors(Path(run) / file)[0]


def progress_of(run):
    return read_tensors(run / "checkpoint.safetensors")[1]


def test_the_backbones_have_their_published_sizes():
    assert sum(parameter.numel() for parameter in resnet12(84).parameters()) == 12_424_320
    assert resnet12(32)(torch.zeros(2, 3, 32, 32)).shape == (2, 640)
    assert convnet64()(torch.zeros(2, 3, 84, 84)).shape == (2, 64)


def test_the_losses_equal_their_formulas():
    torch.manual_seed(0)
    h, full_data = (Answers(torch.randn(2, 4, 6), torch.randn(2, 9, 4)) for _ in range(2))
    p, p_full_data = (softmax(answers.logits.numpy() / 3, axis=-1) for answers in (h, full_data))
    assert dis_kl(h, full_data, 3).item() == pytest.approx(9 * rel_entr(p_full_data, p).sum(axis=-1).mean(), rel=1e-5)
    assert dis_kl(h, full_data, 3, reverse=True).item() == pytest.approx(
        9 * rel_entr(p, p_full_data).sum(axis=-1).mean(), rel=1e-5
    )
    assert dis_mse(h, full_data).item() == pytest.approx(
        (2 - 2 * torch.cosine_similarity(h.weight, full_data.weight, dim=-1)).mean().item(), rel=1e-5
    )


@pytest.mark.parametrize("loss", [dis_kl, dis_mse])
@pytest.mark.parametrize("learner", ["pn", "rr", "lr"])
def test_relabelling_an_episode_leaves_the_loss_unchanged(learner, loss):
    torch.manual_seed(0)
    objective = Episodic(training_setup(torch.nn.Identity(), 8, 10, Method(LEARNERS[learner], loss)), beta=5.0)
    features, targets = torch.randn(1, 4, 6, 8), torch.tensor([7, 2, 9, 4])[None, :, None].expand(1, 4, 6)
    order = [2, 0, 3, 1]
    before = objective(features.flatten(0, 2), targets)
    torch.testing.assert_close(objective(features[:, order].flatten(0, 2), targets[:, order]), before)
    assert not torch.isclose(objective(features.flatten(0, 2), targets[:, order]), before)  # h*'s rows do matter


def test_augmentation_equals_pad_crop_and_flip():
    pixels = torch.randint(256, (2, 8, 8, 3), dtype=torch.uint8)
    padded = np.pad(pixels, [(0, 0), (2, 2), (2, 2), (0, 0)], "reflect")
    result = shift_and_flip(pixels, np.array([[-2, 1], [1, 2]]), np.array([False, True]))
    np.testing.assert_array_equal(result, [padded[0, 0:8, 3:11], padded[1, 3:11, 4:12][:, ::-1]])


@pytest.mark.slow
@pytest.mark.parametrize(("learner", "discrepancy"), [("pn", "kl"), ("rr", "mse"), ("lr", "kl"), ("lr", "none")])
def test_phase_2_moves_the_backbone_and_never_h_star(photos, run, tmp_path, monkeypatch, learner, discrepancy):
    saved = []
    monkeypatch.setattr(run_writer, "save_checkpoint", lambda folder, body, state: saved.append(dict(state.network)))
    config = QUICK | {"refit_head": False}
    shotgap.train(photos, out=tmp_path, init=run, learner=learner, discrepancy=discrepancy, beta=1.0, config=config)
    start = weights(run, "phase1.safetensors")
    assert torch.equal(saved[-1]["head"], start["head"])
    assert not torch.equal(saved[-1]["body.network.0.0.weight"], start["body.network.0.0.weight"])


def test_training_learns_and_validation_chooses(run):
    accuracies = [entry["validation_accuracy"] for entry in run.candidates]
    assert run.chosen["validation_accuracy"] == max(accuracies)
    assert {entry.get("beta") for entry in run.candidates} >= {None, 0.0}
    logged = [json.loads(line) for line in (Path(run) / "metrics.jsonl").read_text().splitlines()]
    assert [entry for entry in logged if entry["phase"] == 1][-1]["loss"] < np.log(12) / 2


@pytest.mark.slow
def test_init_equals_training_in_one_go(photos, run, tmp_path):
    first = shotgap.train(photos, out=tmp_path / "one", encoder="convnet64", config=QUICK, steps=0, device="cpu")
    second = shotgap.train(photos, out=tmp_path / "two", init=first, config=QUICK, device="cpu")
    assert [entry for entry in second.candidates if entry["phase"] == 2] == [
        entry for entry in run.candidates if entry["phase"] == 2
    ]


def test_test_classes_choose_nothing(tmp_path):
    features, labels = with_nuisance(20, 15)
    split = np.repeat(["train", "val", "test"], [180, 60, 60])
    other = np.where((split == "test")[:, None], -features[::-1], features)
    runs = [
        shotgap.train({"features": one, "labels": labels, "split": split}, out=tmp_path / name, config=QUICK)
        for name, one in (("a", features), ("b", other))
    ]
    assert runs[0].candidates == runs[1].candidates
    torch.testing.assert_close(weights(runs[0]), weights(runs[1]), rtol=0, atol=0)


KILLED = """
import os, sys, json, shotgap
from shotgap.research.training import loop
from shotgap.research.training.objectives.episodic import Episodic
loop.SECONDS_BETWEEN_CHECKPOINTS = 0
batch = Episodic.batch
Episodic.batch = lambda self, step: os.kill(os.getpid(), 9) if step == 2 else batch(self, step)
shotgap.train(sys.argv[1], out=sys.argv[2], encoder="convnet64", config=json.loads(sys.argv[3]), device="cpu")
"""


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(photos, run, tmp_path):
    assert (
        subprocess.run([sys.executable, "-c", KILLED, photos, tmp_path, json.dumps(QUICK)], check=False).returncode
        == -9
    )
    assert progress_of(tmp_path).items() >= {"stage": 1, "step": 2}.items()
    with pytest.raises(InputError, match="unfinished run"):
        shotgap.evaluate(photos, encoder=tmp_path)
    with pytest.raises(InputError, match=r"other settings \(steps\)"):
        shotgap.train(photos, out=tmp_path, encoder="convnet64", config=QUICK, steps=9)
    resumed = shotgap.train(photos, out=tmp_path, encoder="convnet64", config=QUICK, device="cpu")
    assert resumed.candidates == run.candidates
    torch.testing.assert_close(weights(resumed), weights(run), rtol=0, atol=0)


@pytest.mark.slow
def test_ctrl_c_saves_and_resumes_through_dropblock(tmp_path):
    data = write_classes(tmp_path / "data", 3, 6)
    options = {
        "encoder": "resnet12",
        "config": QUICK | {"epochs": 2, "batch_size": 6, "steps": 1, "with_control": False},
        "device": "cpu",
    }
    whole = shotgap.train(data, out=tmp_path / "whole", **options)
    with ctrl_c_in_the_second_step():
        shotgap.train(data, out=tmp_path / "broken", **options)
    assert progress_of(tmp_path / "broken")["step"] == 2
    resumed = shotgap.train(data, out=tmp_path / "broken", **options)
    torch.testing.assert_close(
        weights(resumed, "phase1.safetensors"), weights(whole, "phase1.safetensors"), rtol=0, atol=0
    )


def test_nan_stops_the_run_and_keeps_a_good_checkpoint(tmp_path):
    with pytest.raises(InputError, match="NaN"):
        shotgap.train(
            clusters([10] * 20), out=tmp_path, discrepancy=lambda h, full_data: h.logits.sum() * np.nan, config=QUICK
        )
    assert progress_of(tmp_path)["stage"] == 1
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path, "checkpoint.safetensors").values())


def test_nothing_is_overwritten_unasked(tmp_path):
    data = clusters([10] * 20)
    shotgap.train(data, out=tmp_path / "run", config=QUICK)
    (tmp_path / "run" / "notes.txt").write_text("mine")
    for folder, cause in ((tmp_path / "run", "finished run"), (tmp_path, "other files")):
        with pytest.raises(InputError, match=cause):
            shotgap.train(data, out=folder, config=QUICK)
    assert shotgap.train(data, out=tmp_path / "run", config=QUICK, steps=1, overwrite=True).recipe["steps"] == 1
    assert (tmp_path / "run" / "notes.txt").read_text() == "mine"


@pytest.mark.slow
def test_learned_images_are_never_scored_unless_the_user_insists(photos, run, tmp_path):
    split = json.loads((Path(run) / "run.json").read_text())["encoder"]["class_split"]
    assert [len(split[part]) for part in ("train", "val", "test")] == [12, 3, 5]
    shotgap.embed(photos, encoder=run, out=tmp_path / "features.npz")
    for data, encoder in ((photos, run), (tmp_path / "features.npz", None)):
        options = {"encoder": encoder, "episodes": 10}
        assert shotgap.evaluate(data, **options).data.classes == 5
        assert sorted(row.name for row in shotgap.diagnose(data, split="test", **options).classes) == split["test"]
        with pytest.raises(InputError, match="include_learned=True"):
            shotgap.evaluate(data, split="train", **options)
        assert shotgap.evaluate(data, split="train", include_learned=True, **options).settings.includes_learned
        assert shotgap.fit(data, encoder=encoder, learner="pn").scored_images == 5 * 12


@pytest.mark.slow
def test_the_adapter_helps_novel_classes(tmp_path):
    data, options = with_nuisance(40, 25), {"split": "test", "shot": 1, "episodes": 50}
    run = shotgap.train(data, out=tmp_path, steps=20, epochs=2)
    (difference,) = shotgap.compare(data, encoder=["features", run], **options).differences
    assert difference.accuracy.low > 0.1


def test_the_features_are_left_alone_where_nothing_helps(tmp_path):
    data = clusters([10] * 20, noise=0.01)
    run = shotgap.train(data, out=tmp_path, config=QUICK)
    assert run.chosen["start"] == "unchanged"
    np.testing.assert_allclose(
        shotgap.embed(data, encoder=run).features, data[0] / np.linalg.norm(data[0], axis=1, keepdims=True), atol=1e-6
    )


def test_with_few_classes_whole_groups_are_held_out(tmp_path):
    data, groups = with_nuisance(6, 40), np.arange(240) // 4
    run = shotgap.train(data, groups=groups, out=tmp_path, config=QUICK)
    assert run.held_out == "images"
    assert "only for" in run.warnings[0]
    rows = shotgap.embed(data, encoder=run, split="test").paths.astype(int)
    assert len(rows) == 48
    assert set(np.bincount(groups[rows])) == {0, 4}
    assert shotgap.fit(data, groups=groups, encoder=run).scored_images == 48


@pytest.mark.parametrize("name", [file.stem for file in RECIPES.glob("*.toml")])
def test_packaged_recipes_load(name):
    for discrepancy in ("kl", "mse", "none"):
        assert read_recipe(name, Recipe(), discrepancy).steps > 0


def test_a_config_layers_base_settings_and_tables(tmp_path):
    (tmp_path / "own.toml").write_text('base = "adapter"\nway = 7\n[mse]\nway = 9\n')
    recipes = [read_recipe(tmp_path / "own.toml", Recipe(), name) for name in ("kl", "mse")]
    assert [(recipe.optimizer, recipe.way) for recipe in recipes] == [("adam", 7), ("adam", 9)]


@pytest.mark.parametrize("centre", [False, True])
def test_the_learners_own_h_star_is_the_prototypes_of_all_the_images(centre):
    seen = []
    setup = training_setup(torch.nn.Identity(), 8, 10, Method(LEARNERS["pn"], lambda _, star: seen.append(star) or 0))
    stored = setup.examples.inputs.values
    stored[:] = np.random.default_rng(0).random(stored.shape)
    objective = Episodic(replace(setup, recipe=Recipe(shot=2, h_star="learner", centre=centre)), beta=1.0)
    objective.start()
    inputs, targets = objective.batch(0)
    objective(inputs, targets)
    unit = normalize(normalize(stored) - centre * normalize(stored).mean(axis=0))
    prototypes = unit.reshape(10, 6, 8).mean(axis=1)[targets[0, :, 0]]
    np.testing.assert_allclose(normalize(seen[0].weight[0]), normalize(prototypes), atol=1e-5)


@pytest.mark.slow
def test_a_centred_run_subtracts_the_mean_of_what_it_learned_from(photos, run, tmp_path):
    config = QUICK | {"steps": 0}
    centred = shotgap.train(photos, out=tmp_path / "centred", init=run, config=config | {"centre": True})
    plain = shotgap.train(photos, out=tmp_path / "plain", init=centred, config=config | {"centre": False})
    before, after = (shotgap.embed(photos, encoder=one) for one in (plain, centred))
    learned = load(photos, ReadOptions())
    unit = normalize(before.features)
    mean = unit[hold_out(learned, 0, History()).part("train")].mean(axis=0)
    np.testing.assert_allclose(after.features, normalize(unit - mean), atol=1e-4)

    further = shotgap.train(write_classes(tmp_path / "other", 4, 8, first=50), encoder=centred, epochs=1, steps=0)
    assert further.candidates[0]["start"] == "unchanged"
