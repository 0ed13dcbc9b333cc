"""Two CPU ranks under torchrun, on loopback."""

import json

import numpy as np
import pytest
import torch
from launching import torchrun
from places import SUPPORT
from samples import QUICK, with_nuisance

import shotgap
from shotgap._utils.storage.tensor_files import read_tensors
from shotgap.research.training import run_writer

pytestmark = pytest.mark.slow

CONFIG = QUICK | {"optimizer": "sgd", "rate": 0.02, "tuning_rate": 0.02, "episodes_per_step": 2, "whitening": []}


@pytest.fixture(scope="module")
def job(photos, tmp_path_factory):
    """Runs rank.py, which kills itself in phase 2 of its last run, and then runs it again."""
    folder = tmp_path_factory.mktemp("job")
    features, labels = with_nuisance(20, 12)
    np.savez(folder / "features.npz", features=features, labels=labels)
    words = SUPPORT / "rank.py", folder, photos, json.dumps(CONFIG)
    killed = torchrun(*words)
    assert killed.returncode != 0
    assert read_tensors(folder / "killed" / "checkpoint.safetensors")[1]["step"] in (1, 2), killed.stderr
    resumed = torchrun(*words)
    assert resumed.returncode == 0, resumed.stderr
    return folder


def record(job, name, rank):
    return torch.load(job / f"{name}-{rank}.pt")


@pytest.mark.parametrize("run", ["whole", "additions"])
def test_ranks_see_different_data_and_end_with_the_same_weights(job, run):
    first, second = record(job, run, 0), record(job, run, 1)
    assert len(first["batches"]) > CONFIG["steps"]
    assert all(mine != theirs for mine, theirs in zip(first["batches"], second["batches"], strict=True))
    for one in (first, second):
        one["weights"].pop("centre", None)  # a running mean of its own batch, which rank 0's replaces before each step
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)


def test_only_one_rank_writes(job):
    assert record(job, "whole", 0)["writes"] > 0 == record(job, "whole", 1)["writes"]


def test_a_killed_job_resumes(job):
    torch.testing.assert_close(record(job, "killed", 0)["weights"], record(job, "whole", 0)["weights"], rtol=0, atol=0)
    assert len(record(job, "killed", 0)["batches"]) < len(record(job, "whole", 0)["batches"])


def test_two_ranks_match_one_process_on_the_joint_batch(job, tmp_path, monkeypatch):
    saved = []
    monkeypatch.setattr(run_writer, "save_checkpoint", lambda folder, body, state: saved.append(state.network))
    shotgap.train(job / "features.npz", out=tmp_path, config=CONFIG, device="cpu")  # an adapter has no batch norm
    torch.testing.assert_close(record(job, "adapter", 0)["weights"], saved[-1], rtol=1e-4, atol=1e-5)
    assert not torch.allclose(
        saved[-1]["body.residual"], read_tensors(tmp_path / "phase1.safetensors")[0]["body.residual"], atol=1e-4
    )


def test_machines_share_the_embedding_and_no_database(job, photos):
    first, second = record(job, "embed", 0), record(job, "embed", 1)
    assert [(one["embedded"], one["databases"]) for one in first] == [(120, 1), (0, 1)]
    assert [(one["embedded"], one["databases"]) for one in second] == [(120, 0), (0, 0)]
    alone = shotgap.embed(photos, encoder="pixels").features
    for one in first + second:
        np.testing.assert_array_equal(one["features"], alone)


def test_embed_under_torchrun_equals_one_process(job, photos, empty_cache):
    result = torchrun(
        "-m",
        "shotgap",
        "embed",
        photos,
        "--encoder",
        job / "whole",
        "--out",
        job / "out.npz",
        "--device",
        "cpu",
        "--json",
    )
    assert json.loads(result.stdout)["data"]["images"] == 240
    shares = [int(line.split()[1]) for line in result.stderr.splitlines() if line.startswith("Embedding ")]
    assert len(shares) == 1
    assert 80 < shares[0] < 160
    shotgap.cache(clear=True)
    np.testing.assert_allclose(
        np.load(job / "out.npz")["features"], shotgap.embed(photos, encoder=job / "whole").features, atol=1e-5
    )
