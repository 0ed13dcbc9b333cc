"""Make the tiny samples of a new format: `python tests/support/make_stored.py tests/stored/format-N [part]`.

With the part `transformers`, only the samples that depend on that library are added, under its version. Run it with
each version whose weights have another layout. The part `checkpoints` adds only the models of .pth files, and
`inspection` only those with patches.
Never regenerate an old sample.
"""

import json
import os
import shutil
import sys
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers
from checkpoint_networks import conv4_weights
from PIL import Image
from safetensors.torch import load_file, save_file

import shotgap
from shotgap.encoders.feature_set import keys_of
from shotgap.model.head import Head
from shotgap.model.ood import NearestExemplarDetector

SMALL = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 8, "patch_size": 4}
BLOCKS = SMALL | {"intermediate_size": 8}
FAMILIES = {
    "dinov2": ("dinov2", SMALL | {"mlp_ratio": 1}),
    "dinov2-gated": ("dinov2", SMALL | {"mlp_ratio": 1, "use_swiglu_ffn": True}),
    "dinov2-registers": ("dinov2_with_registers", SMALL | {"mlp_ratio": 1, "num_register_tokens": 1}),
    "dinov3": ("dinov3_vit", BLOCKS),
    "vit": ("vit", BLOCKS),
    "beit": ("beit", BLOCKS | {"use_relative_position_bias": True}),
    "siglip": ("siglip_vision_model", BLOCKS),
    "swin": (
        "swin",
        {
            "embed_dim": 4,
            "depths": [1, 1],
            "num_heads": [2, 2],
            "image_size": 8,
            "patch_size": 2,
            "window_size": 2,
            "mlp_ratio": 1.0,
        },
    ),
}
TRAINING = {"epochs": 2, "batch_size": 6, "steps": 2, "way": 3, "query": 2, "validations": 1, "validation_episodes": 20}


def tiles(numbers):
    """Three classes of images and their labels. No random generator is used, so they are the same for ever."""
    grid = np.indices((16, 16, 3))
    kinds = [(kind, number) for kind in range(3) for number in numbers]
    images = [
        (grid[0] * (7 + 40 * kind) + grid[1] * (3 + number) + grid[2] * 60 * kind) % 256 for kind, number in kinds
    ]
    return [Image.fromarray(image.astype(np.uint8)) for image in images], [f"kind{kind:02}" for kind, _ in kinds]


LABELLED, NEW = tiles(range(10)), tiles([12])[0]


def answers(model):
    return [[row.label, row.confidence, row.unfamiliar] for row in shotgap.predict(model, NEW).predictions]


def save_source(name):
    kind, settings = FAMILIES[name]
    config = transformers.CONFIG_MAPPING[kind](**settings)
    transformers.MODEL_MAPPING[type(config)](config).save_pretrained(name)
    # The same weights under every version, and no two tensors alike, so that a mix-up shows.
    weights = load_file(f"{name}/model.safetensors")
    for key, tensor in weights.items():
        if tensor.is_floating_point():
            generator = torch.Generator().manual_seed(zlib.crc32(key.removeprefix("vision_model.").encode()))
            weights[key] = 0.5 * torch.randn(tensor.shape, generator=generator)
    save_file(weights, f"{name}/model.safetensors", {"format": "pt"})
    transformers.ViTImageProcessor(size={"height": 8, "width": 8}).save_pretrained(name)


def interrupting(steps):
    """A loss that is zero, and presses Ctrl-C after so many steps."""
    calls = []

    def loss(few_shot, _):
        calls.append(None)
        if len(calls) == steps:
            os.kill(os.getpid(), 2)
        return 0 * few_shot.logits.sum()

    return loss


def transformers_samples(folder):
    expected = {}
    for name in FAMILIES:
        save_source(name)
        shotgap.embed(NEW, encoder=name, out=folder / name / "features.npz")
        shotgap.fit(LABELLED, encoder=name, learner="pn", out=folder / name / "model")
        expected[name] = answers(folder / name / "model")
    shotgap.embed(LABELLED, encoder="vit", out="labelled.npz")
    shotgap.fit("labelled.npz", learner="pn", out=folder / "vit" / "model-of-features")
    options = {"encoder": "vit", "finetune": True, "config": TRAINING}
    run = shotgap.train(LABELLED, out=folder / "vit" / "run", **options)
    expected["run"] = shotgap.embed(NEW, encoder=run).features.tolist()
    try:
        shotgap.train(LABELLED, out=folder / "vit" / "unfinished-run", discrepancy=interrupting(1), **options)
    except KeyboardInterrupt:
        shutil.copytree("vit", folder / "vit" / "source")
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def model_of_two_encoders():
    """Two encoders at different sizes, one of them with pooled features."""
    save_source("dinov2")
    first, second = (
        shotgap.fit(LABELLED, encoder=name, image_size=size).model for name, size in (("dinov2", 8), ("pixels", 2))
    )
    first.encoder.backbone.pooled_names = ("mean@1", "token@2")
    weight = torch.randn(1, 3, 3 * 8 + 12, generator=torch.Generator().manual_seed(0))
    encoders = first.encoder, second.encoder
    head = Head(keys_of(encoders), shotgap.Linear(weight, torch.zeros(1, 3)))
    # The detector that was fitted belongs to the pooled features that the encoder had then.
    detector = NearestExemplarDetector(first.reference.features[:, :8].float(), 0.1)
    return replace(first, encoders=encoders, heads=(head, first.heads[-1]), detector=detector)


def own_samples(folder):
    shotgap.train(LABELLED, encoder="pixels", image_size=2, out="run", config=TRAINING)
    shotgap.fit(LABELLED, encoder="run", out=folder / "model")
    shutil.copytree("run", folder / "run")
    model_of_two_encoders().save(folder / "blend")
    shotgap.export(folder / "model", out=folder / "model.onnx")
    expected = {name: answers(folder / name) for name in ("model", "blend")}
    expected["run"] = shotgap.embed(NEW, encoder="run").features.tolist()
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def checkpoint_samples(folder):
    """A model for each ending of a Conv-4. A ResNet-12 has the weights of the built-in one."""
    expected = {}
    for repository, wrapper in (("FEAT", "params"), ("rfs", "model"), ("MetaOptNet", "embedding")):
        torch.save({wrapper: conv4_weights(repository, width=4)}, "best.pth")
        shotgap.fit(LABELLED, encoder="best.pth", image_size=32, learner="pn", effort="quick", out=folder / repository)
        expected[repository] = shotgap.embed(NEW, encoder="best.pth", image_size=32).features.tolist()
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def inspection_samples(folder):
    """A detector in tiles on a region, and a classifier with patches and a recall."""
    save_source("dinov2")
    good, options = (LABELLED[0][:10], LABELLED[1][:10]), {"encoder": "dinov2", "tiles": 4, "effort": "quick"}
    shotgap.fit(good, region=(1, 0, 14, 16), out=folder / "detector", **options)
    shotgap.fit(LABELLED, normal="kind00", recall={"kind01": 0.9}, out=folder / "classifier", **options)
    shotgap.export(folder / "detector", out=folder / "detector.onnx")
    expected = {name: answers(folder / name) for name in ("detector", "classifier")}
    expected |= {f"{name} scores": shotgap.load(folder / name).anomaly_score(NEW).tolist() for name in expected}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def label_samples(folder):
    """A model with several labels, and one from names that has photos of two of its classes."""
    from default_encoders import save_captioned

    tags = [{"kind00": ["a", "b"], "kind01": ["b"]}.get(label, []) for label in LABELLED[1]]
    shotgap.fit(LABELLED[0], tags, multi_label=True, encoder="pixels", image_size=4, out=folder / "multi-label")
    shotgap.export(folder / "multi-label", out=folder / "multi-label.onnx")
    save_captioned("siglip")
    photos = [LABELLED[0][0], LABELLED[0][-1]]
    shotgap.fit(photos, ["apple", "pear"], classes="apple,pear,red", encoder="siglip", out=folder / "named")
    expected = {name: shotgap.load(folder / name).predict_proba(NEW).tolist() for name in ("multi-label", "named")}
    expected["labels"] = shotgap.load(folder / "multi-label").predict(NEW)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # so that no stored name holds a path
        os.environ["SHOTGAP_CACHE"] = scratch
        parts = sys.argv[2:] or ["transformers", "checkpoints", "inspection", "labels", "own"]
        if "transformers" in parts:
            transformers_samples(target / f"transformers-{'.'.join(transformers.__version__.split('.')[:2])}")
        if "checkpoints" in parts:
            checkpoint_samples(target / "checkpoints")
        if "inspection" in parts:
            inspection_samples(target / "inspection")
        if "labels" in parts:
            label_samples(target / "labels")
        if "own" in parts:
            own_samples(target)
