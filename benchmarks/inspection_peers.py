"""anomalib's detectors, with their defaults. `inspection.py` runs this file in anomalib's own environment.

It reads a JSON file with a `peer` and its `jobs`, each with `good` and `new` photos. It writes each new photo's score
and hottest point, and the seconds that a job's new photos took, from their files.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from anomalib import models
from PIL import Image
from torchvision.transforms.v2.functional import to_dtype, to_image

BATCH = 8


def remembering(extractor: torch.nn.Module) -> None:
    """The jobs share their photos, so each goes through the network once."""
    forward, known = extractor.forward, {}

    def once(images: torch.Tensor) -> dict:
        keys = [hash(image.numpy().tobytes()) for image in images]
        known.update({key: forward(image[None]) for key, image in zip(keys, images, strict=True) if key not in known})
        return {layer: torch.cat([known[key][layer] for key in keys]) for layer in known[keys[0]]}

    extractor.forward = once


def batches(files: list[str], transform: torch.nn.Module):
    for start in range(0, len(files), BATCH):
        photos = (to_image(Image.open(file).convert("RGB")) for file in files[start : start + BATCH])
        yield torch.stack([transform(to_dtype(photo, torch.float32, scale=True)) for photo in photos])


@torch.no_grad()
def answer(peer: torch.nn.Module, job: dict) -> dict:
    torch.manual_seed(0)
    network, transform = peer.model.train(), peer.pre_processor.transform
    network.memory_bank = torch.empty(0)
    for images in batches(job["good"], transform):
        network(images)
    peer.fit()
    network.eval()
    started, scores, hottest = time.perf_counter(), [], []
    for images in batches(job["new"], transform):
        answers = network(images)
        scores += answers.pred_score.flatten().tolist()
        for heat in answers.anomaly_map[:, 0].numpy():
            hottest.append(((np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape).tolist())
    return {"scores": scores, "hottest": hottest, "seconds": time.perf_counter() - started}


def main() -> None:
    asked = json.loads(Path(sys.argv[1]).read_text())
    peer = {"PatchCore": models.Patchcore, "AnomalyDINO": models.AnomalyDINO}[asked["peer"]]()
    if not asked["is_timed"]:
        remembering(peer.model.feature_extractor if asked["peer"] == "PatchCore" else peer.model.feature_encoder)
    Path(sys.argv[2]).write_text(json.dumps([answer(peer, job) for job in asked["jobs"]]))


if __name__ == "__main__":
    main()
