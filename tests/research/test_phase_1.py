"""What a recipe can add to phase 1."""

import logging
import re
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pytest
import timm.optim
import torch
from samples import QUICK, clusters, ctrl_c_in_the_second_step, training_setup, write_classes
from scipy.special import log_softmax, rel_entr, softmax

import shotgap
from shotgap import InputError
from shotgap._utils.storage.tensor_files import read_tensors
from shotgap.research.training.mixup import mixed_up, turned
from shotgap.research.training.muon import Muon
from shotgap.research.training.objectives.supervised import Supervised
from shotgap.research.training.recipe import Recipe
from shotgap.research.training.weight_average import RunningAverage

EVERYTHING = {
    "optimizer": "muon",
    "rate": 0.01,
    "rotation": 0.5,
    "mixup": 0.4,
    "averaging": 0.5,
    "distillation": 1.0,
    "cpu_bfloat16": True,
}


def test_each_image_is_turned_as_its_label_says():
    pixels = torch.randint(256, (400, 5, 5, 3), dtype=torch.uint8)
    images, turns = turned(pixels, 0.25, np.random.default_rng(0))
    for before, after, count in zip(pixels.numpy(), images.numpy(), turns.tolist(), strict=True):
        np.testing.assert_array_equal(after, np.rot90(before, count))
    assert set(turns.tolist()) == {0, 1, 2, 3}
    assert (turns > 0).float().mean() == pytest.approx(0.25, abs=0.06)


def test_mixup_blends_inputs_and_targets_in_the_same_shares():
    inputs = torch.randint(256, (6, 7), dtype=torch.uint8)
    blended, targets = mixed_up([inputs, torch.eye(6)], 2.0, np.random.default_rng(0))
    assert (targets > 0).sum(dim=1).tolist() == [2] * 6
    torch.testing.assert_close(blended, targets @ inputs.float())


def test_the_average_is_a_plain_mean_and_then_forgets():
    body, head = torch.nn.BatchNorm1d(1), torch.zeros(1)
    average = RunningAverage(body, head, steps_remembered=4)
    for step, value in enumerate([1.0, 2.0, 3.0, 6.0, 11.0], start=1):
        for tensor in (body.weight.data, body.running_mean, head):
            tensor.fill_(value)
        average.follow(body, head, step)
    average.replace(body, head)
    assert [body.weight.item(), body.running_mean.item(), head.item()] == pytest.approx([0.75 * 3 + 0.25 * 11] * 3)


def test_distillation_adds_the_divergence_from_the_average():
    setup = training_setup(torch.nn.Identity(), 8, 4)
    objective = Supervised(replace(setup, recipe=Recipe(averaging=0.5, distillation=0.3)))
    objective.head.data.normal_()
    features, targets = torch.randn(5, 8), torch.tensor([0, 1, 2, 3, 0])
    own, taught = ((features @ head.T).detach().numpy() for head in (objective.head, objective.average.head))
    expected = -log_softmax(own, axis=1)[range(5), targets].mean()
    expected += 0.3 * 16 * rel_entr(softmax(taught / 4, axis=1), softmax(own / 4, axis=1)).sum(axis=1).mean()
    assert objective(features, targets).item() == pytest.approx(expected, rel=1e-5)


def test_a_run_with_every_addition_resumes_to_the_same_weights(tmp_path):
    data = write_classes(tmp_path / "data", 3, 6)
    config = QUICK | EVERYTHING | {"epochs": 2, "batch_size": 6, "steps": 1, "with_control": False}
    options = {"encoder": "convnet64", "config": config, "device": "cpu"}
    shotgap.train(data, out=tmp_path / "whole", **options)
    with ctrl_c_in_the_second_step():
        shotgap.train(data, out=tmp_path / "broken", **options)
    shotgap.train(data, out=tmp_path / "broken", **options)
    whole, resumed = (read_tensors(tmp_path / name / "phase1.safetensors")[0] for name in ("whole", "broken"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    assert torch.equal(whole["head"], whole["average.head"])


def test_the_time_left_foresees_the_epochs_at_full_size(tmp_path, monkeypatch, caplog):
    times, forward = [0], Supervised.forward

    def a_second_for_each_pixel(objective, pixels, targets):
        times.append(times[-1] + pixels[..., 0].numel())
        return forward(objective, pixels, targets)

    monkeypatch.setattr(Supervised, "forward", a_second_for_each_pixel)
    monkeypatch.setattr("shotgap._utils.messages.time", SimpleNamespace(monotonic=lambda: times[-1]))
    config = QUICK | {"epochs": 3, "small_size": 16, "small_share": 0.6, "batch_size": 4, "steps": 0}
    data = write_classes(tmp_path / "data", 3, 6)
    with caplog.at_level(logging.INFO, "shotgap"):
        shotgap.train(data, out=tmp_path / "run", encoder="convnet64", image_size=32, config=config, device="cpu")
    assert set(np.diff(times)) == {4 * 16**2, 4 * 32**2}
    foretold = re.findall(r"Phase 1: \d+ of \d+, (.*) left", caplog.text)
    assert foretold == [str(timedelta(seconds=times[-1] - now)) for now in times[1:]]


@pytest.mark.parametrize(
    ("config", "cause"), [({"rotation": 0.5}, "rotation turns images"), ({"distillation": 1.0}, "needs averaging")]
)
def test_an_addition_that_cannot_work_is_refused(config, cause):
    with pytest.raises(InputError, match=cause):
        shotgap.train(clusters([20] * 6), config=config)


@pytest.mark.parametrize("native", [False, True])
def test_muon_takes_timms_step_and_emulates_no_bfloat16(monkeypatch, native):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    gradient = torch.randn(8, 4, 3, 3, generator=torch.Generator().manual_seed(0))

    def step_of(optimizer):
        weight = torch.nn.Parameter(torch.zeros_like(gradient))
        weight.grad = gradient.clone()
        optimizer([weight], lr=0.5).step()
        return weight.detach()

    with torch.profiler.profile(record_shapes=True) as profile:
        ours = step_of(Muon)
    products = {event.input_dtypes[0] for event in profile.events() if event.name == "aten::addmm"}
    assert products == {"c10::BFloat16" if native else "float"}
    assert torch.cosine_similarity(ours.flatten(), step_of(timm.optim.Muon).flatten(), dim=0) > 0.99
