"""What differs on a GPU, tested without one."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import on_fake_device
import pytest
import torch
from samples import dataset_of, picture

import shotgap
from shotgap import InputError
from shotgap._utils import hardware
from shotgap.cli import app
from shotgap.encoders.arithmetic import embedding_arithmetic
from shotgap.encoders.batches import batch_size
from shotgap.research.analysis.episode_classifiers import EpisodeClassifiers

pytestmark = pytest.mark.slow

CPU, CUDA, MPS = map(torch.device, ("cpu", "cuda", "mps"))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fake")
    environment = os.environ | {"SHOTGAP_CACHE": str(folder / "cache")}
    command = [sys.executable, on_fake_device.__file__]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)

    def read(name):
        assert (folder / f"{name}.json").exists(), done.stderr
        return json.loads(Path(folder, f"{name}.json").read_text())

    return read


def test_every_command_is_run_on_the_fake_device():
    covered = {command.split()[0] for command in on_fake_device.COMMANDS} | on_fake_device.WITHOUT_TENSORS
    assert {command.name for command in app.registered_commands} == covered


@pytest.mark.parametrize("command", on_fake_device.COMMANDS)
def test_a_command_keeps_its_devices_apart(recorded, command):
    outcome = recorded("commands")[command]
    assert outcome["failure"] is None, outcome["failure"]
    assert outcome["operations"] > 50 or ".onnx" in command  # which is for the CPU


def test_the_fake_device_refuses_what_a_gpu_would(recorded):
    causes = ("two devices", "two devices", "numpy", "float64", "channels-last")
    for refusal, cause in zip(recorded("checks")["refusals"], causes, strict=True):
        assert cause in str(refusal)


def test_the_fake_device_gives_the_cpus_figures(recorded):
    on_cpu, on_fake = recorded("checks")["both"]
    assert on_fake == pytest.approx(on_cpu, abs=1e-3)


def test_the_lr_solver_seldom_waits_for_a_gpu(recorded):
    solver = recorded("checks")["solver"]
    assert solver["gap"] < 2e-3
    assert solver["looks"] <= solver["steps"] / 8 + 2


@pytest.mark.parametrize(
    ("device", "kernels"), [(CUDA, "cudnn.conv"), (CUDA, "cuda.matmul"), (CPU, "mkldnn.matmul"), (CPU, "mkldnn.conv")]
)
def test_embedding_has_full_precision_and_gives_the_setting_back(request, device, kernels):
    library, kind = kernels.split(".")
    setting = getattr(getattr(torch.backends, library), kind)
    request.addfinalizer(partial(setattr, setting, "fp32_precision", setting.fp32_precision))
    setting.fp32_precision = "tf32"
    with embedding_arithmetic(device):
        assert setting.fp32_precision == "ieee"
    assert setting.fp32_precision == "tf32"


def test_features_depend_on_neither_the_hosts_autocast_nor_the_kernels():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(768, 700), torch.nn.Linear(700, 700, bias=False))
    images = np.stack([picture(kind, 0) for kind in range(4)])
    with torch.autocast("cpu"):
        features = shotgap.embed(images, encoder=network, device="cpu").features
    expected = network.double()(torch.tensor(images).permute(0, 3, 1, 2).double() / 255).detach()
    np.testing.assert_allclose(features, expected, atol=1e-5)


@torch.no_grad()
def test_the_quicker_products_take_any_layout():
    rows, weight, bias = torch.randn(3, 4, 50, 300).sin(), torch.randn(400, 300).sin(), torch.randn(800)
    cases = [
        (rows[:, :1], weight, bias[:400]),
        (rows.transpose(0, 2), weight, None),
        (rows[0, 0].expand(9, -1, -1), weight, bias[::2]),
        (rows.mT.contiguous().mT, weight.T.contiguous().T, bias[400:]),
        (rows, weight, bias[:1]),
        (rows.mT.contiguous().mT, weight, bias[400:]),
        (rows[0, 0].expand(9, -1, -1), weight, None),
        (rows[0, :, 0].repeat(9, 1)[::2], weight, None),
    ]
    for case in cases:
        with embedding_arithmetic(CPU):
            ours = torch.nn.functional.linear(*case)
        torch.testing.assert_close(ours, torch.nn.functional.linear(*case), atol=1e-3, rtol=0)


def test_chunks_shrink_with_the_free_memory(monkeypatch):
    def chunks(free, kept_for_reuse=0):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 0))
        monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: kept_for_reuse + 5)
        monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 5)
        features = type("OnGpu", (list,), {"device": CUDA, "shape": (0, 400)})()
        classifiers = EpisodeClassifiers(features, SimpleNamespace(plan=dataset_of([1])), {})
        return batch_size(SimpleNamespace(image_size=224, device=CUDA)), classifiers.runs(10**6, 25)[0].stop

    assert chunks(80 << 30) == chunks(40 << 30) == (119, 43478)
    assert chunks(1 << 30) == chunks(0, kept_for_reuse=1 << 30) == (10, 3344)
    assert chunks(1000) == (1, 1)


def test_torchrun_on_a_mac_never_has_two_of_rank_0(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    assert hardware.choose_device(None) == MPS
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert hardware.choose_device(None) == CPU
    # Accelerate has no way to join processes on that device, and says that each is alone.
    monkeypatch.setattr("accelerate.Accelerator", lambda **_: SimpleNamespace(num_processes=1, process_index=0))
    with pytest.raises(InputError, match="cannot work together on mps"):
        hardware.Workers.join(MPS)
