"""Runs each of COMMANDS on the fake device, in the working folder, and records what happened for test_devices.py."""

import json
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from default_encoders import save_captioned
from make_stored import save_source
from samples import QUICK, clusters, write_classes
from typer.testing import CliRunner

import shotgap
from shotgap.api import demo, label, serve
from shotgap.cli import app
from shotgap.data.dataset import UNLABELLED
from shotgap.encoders import augmentation, choose, probe
from shotgap.labelling.book import Change
from shotgap.learners.base import Support, unit_length
from shotgap.learners.logistic import logistic
from shotgap.pipeline import candidates, search_space

# To cover a new command or flag, add a line. They run in order, so one may use what an earlier one wrote.
COMMANDS = [
    "embed photos --out features.npz --mirror",
    "embed photos --encoder siglip --out siglip.npz",
    "train features.npz --out adapter --config quick.toml --learner lr",
    "train photos --out run --encoder convnet64 --config quick.toml --learner rr",
    "train few --out resnet --encoder resnet12 --config quick.toml --discrepancy mse",
    "train few --out tuned --finetune --config quick.toml --learner lda",
    "evaluate few --encoder run --learner pn,rr,lr,lda,auto --shot 1 --episodes 10",
    "evaluate features.npz --transductive --episodes 20",
    "evaluate features.npz --learner euclidean --centre --transductive --way 2-3 --shot 1-2 --episodes 4",
    "evaluate split --encoder pixels --centre --way 2 --episodes 4",
    "compare photos --encoder pixels --encoder dinov2 --episodes 20",
    "bound few --base photos --encoder pixels --episodes 10 --shot 1",
    "diagnose few",
    "diagnose features.npz --learner lr --way 3 --episodes 20 --forecast 50",
    "fit few --out model --effort thorough",
    "fit features.npz --out of-features --encoder adapter",
    "predict model new --top 2",
    "predict model new --transductive",
    "predict model new --sort-into sorted --report gallery.html --reject-unfamiliar",
    "evaluate new --model model --report scored.html",
    "fit model more --out updated",
    "fit few --out inspector --normal kind00 --tiles 4 --recall kind01=0.8",
    "predict inspector new --heat-maps maps",
    "fit inspector more --out inspector-2",
    "fit new/kind00/020.png --normal kind00 --out detector",
    "diagnose few --tiles 0 --skip-trial --report report.html",
    "fit tags.csv --multi-label --out tagger --effort quick",
    "fit tagger more --out tagger-2",
    "diagnose tags.csv --multi-label --effort quick --skip-trial --new photos/kind05",
    "fit few/kind00 few/kind01 --classes kind00,apple,pear --names names.csv --out named",
    "label new --labelled few --out labels.csv --model labelled --no-browser",
    "serve model --port 0",
    "suggest split/val --count 3",
    "suggest split/test --count 3 --model model",
    "fit few --out small --effort quick --learner pn",
    "distill model few --out student --encoder convnet64 --steps 2",
    "export small --out small.onnx --int8 --data new",
    "reproduce split --out paper --config quick.toml --episodes 10 --learner pn --variant phase1,kl",
    "demo --research",
]
WITHOUT_TENSORS = {"cache", "download"}


def prepare():
    """Small data, and small stand-ins for the defaults."""
    write_classes(Path("photos"), 20, 8)
    write_classes(Path("few"), 3, 8, first=10)
    write_classes(Path("more"), 4, 3, first=30)
    write_classes(Path("new"), 3, 3, first=20)
    Path("names.csv").write_text("kind00,red\n")
    tags = {"kind00": "a", "kind01": "a;b", "kind02": ""}
    rows = [f"{file},{tags[file.parent.name]}" for file in Path("few").glob("*/*")]
    Path("tags.csv").write_text("\n".join(["path,label", *rows]))
    for part in ("train", "val", "test"):
        write_classes(Path("split", part), [f"{part}{kind}" for kind in range(5)], 8, first=ord(part[1]) * 10)
    settings = QUICK | {"epochs": 1, "steps": 1, "way": 3, "query": 2, "validation_episodes": 10}
    Path("quick.toml").write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
    save_source("dinov2")
    save_captioned("siglip")
    choose.DEFAULT_ENCODER, search_space.SECOND_ENCODER = "dinov2", "siglip"
    candidates.LEARNERS_TRIED = ("lda@0.1",)
    augmentation.AUGMENTATIONS = augmentation.AUGMENTATIONS[2:]
    probe.default_pooled_names = lambda layers: ("spread@1", "core@2", "mean@2") if layers else ()

    label.serving = as_its_page_would
    serve._wait_for_the_end = lambda: None  # it has answered one image by then
    train, diagnose = demo.train, demo.diagnose
    demo.draw_glyphs = lambda folder, *_: folder.symlink_to(Path("split").absolute())
    demo.train = lambda data, **options: train(data, **options | {"config": "quick.toml"})
    demo.diagnose = lambda data, **options: diagnose(data, **options | {"episodes": 10, "report": None})


@contextmanager
def as_its_page_would(labeller, _):
    with ThreadPoolExecutor() as threads:
        threads.submit(labeller.embed).result()
    assert labeller.status().pool.error is None, labeller.status().pool.error
    labeller.advance(0)
    photo = labeller.status().batch.picks[0].photo
    with labeller.editing() as book:
        book.assign([Change(photo, "kind00", UNLABELLED)], "")
    labeller.review()
    labeller.heat_map(photo, 64)
    labeller.finish(overwrite=False)
    labeller.stopping.set()
    yield "no address"


def outcome_of(command, calls):
    print(command, file=sys.stderr)  # an error in a backward pass ends the process
    calls.clear()
    result = CliRunner().invoke(app, [*command.split(), "--device", "fake"])
    failure = result.stderr + "".join(traceback.format_exception(result.exception)) if result.exit_code else None
    return {"failure": failure, "operations": calls.total()}


def on_both_devices():
    def measured(device):
        features = shotgap.embed("new", encoder=shotgap.load("run").backbone.network, device=device).features
        scores = shotgap.evaluate(clusters([12] * 6, noise=2), learner="pn,rr,lr,lda", episodes=50, device=device)
        return [*features[0].tolist(), *(result.accuracy.mean for result in scores.results)]

    return [measured("cpu"), measured("fake")]


def solver(calls):
    """With a weak penalty, where steps overshoot."""
    features = unit_length(torch.tensor(np.stack([clusters([3] * 20, seed=seed)[0] for seed in range(2)])))
    labels = torch.arange(20).repeat_interleave(3).expand(2, -1)
    exact = logistic(Support.balanced(features.double(), labels, 20), c=1000).weight
    calls.clear()
    weight = logistic(Support.balanced(features.to("fake"), labels.to("fake"), 20), c=1000).weight.cpu()
    gap = float((weight - exact).norm() / exact.norm())
    return {"gap": gap, "steps": calls["_softmax"], "looks": calls["_local_scalar_dense"]}


def refusals():
    def on_device():
        return torch.ones(2, 2, 2, 2, device="fake")

    mistakes = [
        lambda: on_device() + torch.ones(2),
        lambda: torch.ones(2)[on_device().long()],
        lambda: on_device().numpy(),
        lambda: on_device().double(),
        lambda: torch.nn.BatchNorm2d(2).to("fake")(on_device().contiguous(memory_format=torch.channels_last)),
    ]
    for mistake in mistakes:
        try:
            mistake()
            yield None
        except (RuntimeError, TypeError) as error:
            yield str(error)


if __name__ == "__main__":
    from fake_device import calls

    prepare()
    record = {command: outcome_of(command, calls) for command in COMMANDS}
    Path("commands.json").write_text(json.dumps(record))
    checks = {"both": on_both_devices(), "solver": solver(calls), "refusals": list(refusals())}
    Path("checks.json").write_text(json.dumps(checks))
