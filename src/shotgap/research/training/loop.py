"""The training loop. Every stage, on pixels or on features, goes through `_optimise`. It touches no file."""

import math
import threading
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from shotgap._utils.hardware import seeded
from shotgap._utils.messages import InputError, note, option, progress
from shotgap._utils.storage.documents import Json
from shotgap._utils.storage.tensor_files import optimizer_tensors, restore_optimizer
from shotgap.encoders.encoder import Adapter
from shotgap.research.training.checkpoint import (
    Checkpoint,
    snapshot,
    stop_requests,
)
from shotgap.research.training.objectives import Objective, Setup
from shotgap.research.training.optimizers import optimizer_for
from shotgap.research.training.stages import Stage, describe_candidate, stages_of
from shotgap.research.training.validation import Validation
from shotgap.research.training.whitening import within_class_whitening

SECONDS_BETWEEN_CHECKPOINTS = 120

_WARM_UP = 0.15  # share of a stage in which the rate rises; then it falls to zero
_LOG_EVERY = 50


class Trainer:
    def __init__(
        self,
        setup: Setup,
        validation: Validation,
        state: Checkpoint,
        save: Callable[[Checkpoint], None] | None = None,
    ) -> None:
        """`state` is where to go on from. It is given to `save` every now and then, and before an interruption."""
        self.body, self.examples, self.recipe = setup.body, setup.examples, setup.recipe
        self.workers, self.validation, self.state, self._keep = setup.examples.workers, validation, state, save
        with seeded(self.examples.seed):
            self.stages = stages_of(setup)
        for stage in self.stages:
            stage.objective.to(self.workers.device)
        self._stop, self._saved_at = threading.Event(), time.monotonic()

    def train(self) -> None:
        """Afterwards the body has the weights that validated best."""
        state = self.state
        with stop_requests() as self._stop:
            if not state.network:
                self._begin()
            for stage in self.stages[state.stage :]:
                if state.step:
                    _load(stage.objective, state.network)
                else:
                    _load(stage.objective, state.phase1 or state.network)
                    stage.objective.start()
                self._optimise(stage)
                if stage.phase == 1:
                    state.phase1 = snapshot(stage.objective)
                state.stage, state.step = state.stage + 1, 0
                self._save(stage.objective)
        self.body.load_state_dict(state.best)

    def _begin(self) -> None:
        """The starting weights are a candidate, so a run never ends worse than it began."""
        state, body, first = self.state, self.body, self.stages[0].objective
        unchanged = {"phase": 0, "start": "unchanged"}
        if state.phase1:  # lent by an earlier run
            state.stage = sum(stage.phase == 1 for stage in self.stages)
            _load(first, state.phase1)
            self._validate({"phase": 1, "start": "init"}, body)
            if isinstance(body, Adapter):
                self._validate(unchanged, Adapter(len(body.centre)).to(self.workers.device))
        else:
            self._validate(unchanged, body)
            if isinstance(body, Adapter):
                self._choose_whitening(body)
        self._save(first)

    def _choose_whitening(self, adapter: Adapter) -> None:
        features, targets = self.examples.inputs[self.examples.rows].cpu(), torch.from_numpy(self.examples.targets)
        for shrinkage in self.recipe.whitening:
            centre, whitening = within_class_whitening(features, targets, shrinkage)
            adapter.centre.copy_(centre)
            adapter.whitening.copy_(whitening)
            self._validate({"phase": 0, "start": f"whitened, shrinkage {shrinkage:g}"}, adapter)
        adapter.load_state_dict(self.state.best)

    def _optimise(self, stage: Stage) -> None:
        state, objective, steps = self.state, stage.objective, stage.objective.steps
        optimizer = optimizer_for(stage, self.recipe.optimizer)
        restore_optimizer(optimizer, state.optimizer)
        synchronised = self.workers.synchronised(objective)
        validations = self.recipe.validations
        validate_at = {math.ceil(steps * part / validations) for part in range(1, validations + 1)}
        title = describe_candidate(stage.label).capitalize()
        with progress(title, steps, state.step, objective.cost_of_first) as advance:
            while state.step < steps:
                _set_training_mode(objective, stage.freezes_batch_norm)
                done = (state.step + 0.5) / steps
                for group in optimizer.param_groups:
                    group["lr"] = stage.rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))

                with seeded(self._dropout_seed(), self.workers.device):
                    loss = synchronised(*objective.batch(state.step))
                optimizer.zero_grad()
                loss.backward()
                mean_loss, stopping = self.workers.mean(loss.item(), self._stop.is_set())
                self._require_finite(math.isfinite(mean_loss))
                optimizer.step()
                state.step += 1
                objective.after_step(state.step)
                advance(1)

                entry = stage.label | {"step": state.step, "loss": mean_loss}
                if state.step in validate_at:
                    self._validate(entry, self.body)
                elif state.step % _LOG_EVERY == 0:
                    state.metrics.append(entry)
                if stopping or time.monotonic() - self._saved_at > SECONDS_BETWEEN_CHECKPOINTS:
                    self._save(objective, optimizer)
                if stopping:
                    if self._keep is not None:
                        note(f"Stopped at step {state.step:,} and saved. The same command resumes from here.")
                    raise KeyboardInterrupt

    def _dropout_seed(self) -> int:
        key = [self.examples.seed, self.state.stage, self.state.step, self.workers.rank]
        return int(np.random.SeedSequence(key).generate_state(1)[0])

    def _validate(self, entry: Json, body: nn.Module) -> None:
        state = self.state
        self.workers.share_buffers(body)
        accuracy = self.validation.accuracy(body, self.examples)
        self._require_finite(math.isfinite(accuracy))
        entry = entry | {"validation_accuracy": accuracy}
        state.metrics.append(entry)
        note(f"{describe_candidate(entry).capitalize()}: {accuracy:.2%} on validation.")
        if state.chosen is None or accuracy > state.chosen["validation_accuracy"]:
            state.chosen, state.best = entry, snapshot(body)

    def _save(self, objective: Objective, optimizer: torch.optim.Optimizer | None = None) -> None:
        state, now = self.state, time.monotonic()
        state.network, state.optimizer = snapshot(objective), optimizer_tensors(optimizer) if optimizer else {}
        self._require_finite(all(bool(tensor.isfinite().all()) for tensor in state.network.values()))
        state.seconds, self._saved_at = state.seconds + now - self._saved_at, now
        state.hardware = sorted({*state.hardware, self.workers.description})
        if self._keep is not None and self.workers.writes:
            self._keep(state)

    def _require_finite(self, is_finite: bool) -> None:
        if is_finite:
            return
        cause = f"The loss turned NaN or infinite at step {self.state.step:,}."
        way_out = f"Lower the rate or beta through {option('config')}, and train again"
        if self._keep is None:
            raise InputError(f"{cause} {way_out}.")
        raise InputError(f"{cause} The last good checkpoint is kept. {way_out} with {option('overwrite', True)}.")


def _load(objective: Objective, weights: dict[str, torch.Tensor]) -> None:
    """The whole body, and whichever of its heads an earlier stage had too."""
    missing = objective.load_state_dict(weights, strict=False).missing_keys
    if lost := [name for name in missing if name.startswith("body.")]:
        raise InputError(f"The stored weights lack {lost[0]}, so they belong to another encoder.")


def _set_training_mode(objective: Objective, freezes_batch_norm: bool) -> None:
    for module in objective.modules():
        module.training = not (freezes_batch_norm and isinstance(module, nn.modules.batchnorm._BatchNorm))
