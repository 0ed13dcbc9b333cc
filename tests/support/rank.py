"""One process of test_distributed.py's job. It records what it saw, wrote and ended with."""

import json
import os
import signal
import sqlite3
import sys
from pathlib import Path

import torch

import shotgap
from shotgap.encoders import distributed, embed
from shotgap.research.training import loop
from shotgap.research.training.examples import Examples

folder, photos, config = Path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])
is_first_try = not (folder / "killed").exists()
share, train, replace = Examples.own_share, loop.Trainer.train, Path.replace
record = {}
ADDITIONS = {"optimizer": "muon", "rotation": 0.5, "mixup": 0.4, "averaging": 0.5, "distillation": 1.0, "centre": True}


def watched_share(self, chosen, *augmentation):
    inputs, targets = share(self, chosen, *augmentation)
    record["batches"].append(inputs.double().sum().item())
    record["episodes"] += chosen.ndim == 3
    if is_first_try and record["name"] == "killed" and record["episodes"] == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return inputs, targets


def watched_train(self):
    train(self)
    record["weights"] = self.state.network


def watched_replace(self, target):
    record["writes"] += target.is_relative_to(folder)
    return replace(self, target)


Examples.own_share, loop.Trainer.train, Path.replace = watched_share, watched_train, watched_replace
loop.SECONDS_BETWEEN_CHECKPOINTS = 0


def embed_on_separate_machines():
    """Each rank has a cache of its own. The second pass finds everything in rank 0's."""
    rank, connect, embed_batches = os.environ["RANK"], sqlite3.connect, embed.embed_batches
    passes = []

    def watched_connect(*arguments, **options):
        passes[-1]["databases"] += 1
        return connect(*arguments, **options)

    def watched_embed(read, inputs, rows):
        passes[-1]["embedded"] += len(rows)
        return embed_batches(read, inputs, rows)

    sqlite3.connect, embed.embed_batches, distributed._IMAGES_PER_ROUND = watched_connect, watched_embed, 50
    os.environ["SHOTGAP_CACHE"] = str(folder / f"cache-{rank}")
    for _ in range(2):
        passes.append({"databases": 0, "embedded": 0})
        passes[-1]["features"] = torch.tensor(shotgap.embed(photos, encoder="pixels", device="cpu").features)
    torch.save(passes, folder / f"embed-{rank}.pt")


for name in ("adapter", "whole", "additions", "killed") if is_first_try else ("killed",):
    record.update(name=name, batches=[], episodes=0, writes=0)
    data, encoder = (folder / "features.npz", None) if name == "adapter" else (photos, "convnet64")
    settings = config | ADDITIONS if name == "additions" else config
    shotgap.train(data, out=folder / name, encoder=encoder, config=settings, device="cpu")
    torch.save(record, folder / f"{name}-{os.environ['RANK']}.pt")

embed_on_separate_machines()
