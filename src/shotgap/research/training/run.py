"""One run of training, from a request to a trained encoder: in memory, or kept in a RUN folder."""

import copy
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from torch import nn

from shotgap._utils.hardware import Workers
from shotgap._utils.messages import option, require, warn
from shotgap._utils.storage.folders import claimed
from shotgap.data.dataset import Dataset
from shotgap.data.pixel_store import pixel_store
from shotgap.encoders.batches import StoredInputs
from shotgap.encoders.embed import backbone_features
from shotgap.encoders.encoder import Adapter
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.encoders.run_folder import RUN_FILE, StoredData, StoredRun, StoredStart, read_run
from shotgap.research.training import run_writer
from shotgap.research.training.checkpoint import Checkpoint
from shotgap.research.training.examples import Examples
from shotgap.research.training.holdout import Holdout, hold_out
from shotgap.research.training.loop import Trainer
from shotgap.research.training.low_rank import LowRank
from shotgap.research.training.memory import check_adapter_fits
from shotgap.research.training.objectives import Setup
from shotgap.research.training.request import RunRequest
from shotgap.research.training.validation import Validation


def train_run(data: Dataset, request: RunRequest, workers: Workers) -> StoredRun:
    """Train the request's encoder in place, or go on training it, and describe the finished run."""
    folder = request.folder
    with claimed(folder) if folder is not None and workers.writes else nullcontext():
        run = _train(data, request, workers)
    workers.wait()
    return run


def _train(data: Dataset, request: RunRequest, workers: Workers) -> StoredRun:
    folder, recipe, workplace = request.folder, request.recipe, None
    if folder is not None:
        run_writer.check_run_folder(folder, request.overwrite)  # another may have finished since the last look
        workplace = run_writer.workplace_in(folder)
    data = _grouped_as_before(data, request.init or (None if request.overwrite else workplace))
    split_seed = _split_seed(data, request)
    holdout = hold_out(data, split_seed, request.encoder.history)
    run = _describe(data, request, holdout, split_seed)
    resumes = workplace is not None and run_writer.can_resume(workplace, run, request.overwrite)
    Validation(holdout, recipe, request.method.learner, split_seed)  # refuses too few images before the long work

    setup, usable = _set_up(holdout, request, workers)
    if workplace is not None and resumes:
        state = run_writer.resume(workplace, setup.body)
    else:
        state = Checkpoint(phase1=run_writer.phase_1_of(request.init, setup.body) if request.init else {})
    save = None if workplace is None else partial(run_writer.save_checkpoint, workplace, setup.body)
    trainer = Trainer(setup, Validation(usable, recipe, request.method.learner, split_seed), state, save)
    workers.wait()
    if workplace is not None and workers.writes and not resumes:
        run_writer.begin(workplace, run)
    trainer.train()
    if isinstance(setup.body, LowRank):
        setup.body.merge()

    encoder = request.encoder.eval()
    if request.trains_backbone:
        encoder.adapter = _centring(setup) if recipe.centre else None
    encoder.history = encoder.history.after_run(holdout.data, by_class=holdout.by_class)
    candidates = [entry for entry in state.metrics if "validation_accuracy" in entry]
    cost = {"seconds": state.seconds, "hardware": state.hardware}
    run = run.model_copy(update={"finished": True, "chosen": state.chosen, "candidates": candidates} | cost)
    if folder is not None and workers.writes:
        run_writer.finish(folder, run, encoder, setup.body, state)
    return run


def _centring(setup: Setup) -> Adapter:
    adapter = Adapter(setup.width).to(setup.examples.workers.device)
    adapter.centre.copy_(setup.examples.centre_under(setup.body))
    return adapter


def _grouped_as_before(data: Dataset, earlier: Path | None) -> Dataset:
    """A run that began with its copies apart must go on holding out the same images."""
    if data.own_groups is None or earlier is None or not (earlier / RUN_FILE).is_file():
        return data
    apart = replace(data, groups=data.own_groups)
    if read_run(earlier).data.fingerprint != apart.fingerprint:
        return data
    warn(f"{earlier} began with the copies apart, so they stay apart, and its validation scores are too good.")
    return apart


def _split_seed(data: Dataset, request: RunRequest) -> int:
    """A run that borrows phase 1 must hold out what its lender did."""
    if request.init is None:
        return request.seed
    earlier = read_run(request.init)
    require(
        earlier.data.fingerprint == data.fingerprint,
        f"{option('init', request.init)} was trained on other data. "
        f"Give the same DATA, or train without {option('init')}.",
    )
    return earlier.split_seed


def _describe(data: Dataset, request: RunRequest, holdout: Holdout, split_seed: int) -> StoredRun:
    fingerprints = request.encoder.fingerprints()
    return StoredRun(
        finished=False,
        data=StoredData(classes=len(data.classes), images=len(data), fingerprint=data.fingerprint),
        start=StoredStart(
            encoder=request.encoder.name, fingerprint=next(iter(fingerprints), None), aliases=fingerprints[1:]
        ),
        trains="backbone" if request.trains_backbone else "adapter",
        held_out="classes" if holdout.by_class else "images",
        recipe=request.recipe.as_json(),
        seed=request.seed,
        split_seed=split_seed,
    )


def _set_up(holdout: Holdout, request: RunRequest, workers: Workers) -> tuple[Setup, Holdout]:
    """Decode or embed what training reads. The holdout that comes back has just those rows."""
    encoder = request.encoder
    data = holdout.data.select(holdout.part("train") | holdout.part("val"))  # test images are not even decoded
    body: nn.Module
    if request.trains_backbone and encoder.backbone is not None:
        data, pixels = pixel_store(data, encoder.backbone.preprocessing.resize_settings, request.skip_bad)
        encoder.backbone.place_on(workers.device)
        inputs, body = StoredInputs(pixels, workers.device), encoder.backbone.requires_grad_(True)
        if request.recipe.rank:
            body = LowRank(encoder.backbone, request.recipe.rank, request.seed)
    else:
        # The same pass caches the pooled features that `fit` will want.
        reader = encoder if data.images is None else use_intermediate_layers(copy.deepcopy(encoder), data)
        data = backbone_features(data, reader, workers, request.skip_bad)
        check_adapter_fits(data.matrix.shape[1])
        encoder.adapter = Adapter(data.matrix.shape[1]).to(workers.device)
        inputs, body = StoredInputs(data.matrix, workers.device), encoder.adapter
    inputs.keep_on_device()
    rows = np.flatnonzero(data.splits == "train")
    examples = Examples(inputs, rows, data.select(rows).targets, request.seed, workers, request.recipe.views)
    return Setup.of(body, examples, request.recipe, request.method), replace(holdout, data=data)
