"""Keeping a run in its folder: starting it, resuming it and finishing it."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import Field
from torch import nn

from shotgap._utils.messages import InputError, first_few, note, option, require
from shotgap._utils.storage.atomic import check_unused, check_writable, remove, write_text
from shotgap._utils.storage.documents import FOLDER_FORMAT, Json, Stored
from shotgap._utils.storage.folders import replace_files
from shotgap._utils.storage.tensor_files import read_tensors, tensor_file, under_prefix, with_prefix, write_tensors
from shotgap._utils.storage.weights import require_numbers
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.run_folder import RUN_FILE, StoredRun, read_finished, read_run
from shotgap.encoders.stored import WEIGHTS_FILE, Weights, from_stored, pack, to_stored
from shotgap.research.training.checkpoint import Checkpoint
from shotgap.research.training.recipe import Recipe

CHECKPOINT_FILE = "checkpoint.safetensors"
METRICS_FILE = "metrics.jsonl"
PHASE1_FILE = "phase1.safetensors"
REPLACEMENT = ".replacement"  # a folder, in which a run waits until it can take the place of a finished one


class StoredProgress(Stored):
    """The header of a checkpoint."""

    stage: int
    step: int
    seconds: float
    hardware: list[str] = Field(default_factory=list)
    metrics: list[Json]
    chosen: Json | None
    layout: str | None = None  # of the body when it was saved; format 1 shows it in the names of its weights


def check_run_folder(folder: Path, overwrite: bool) -> None:
    check_writable(folder, folder=True)
    if not (folder / RUN_FILE).exists():
        check_unused(folder, allow_hidden=True)
    elif not overwrite:
        try:
            is_finished = read_run(folder).finished
        except InputError as error:
            raise InputError(f"{error} Or replace the run with {option('overwrite', True)}.") from error
        require(
            not is_finished,
            f"{folder} holds a finished run. "
            f"Choose another {option('out')}, or replace it with {option('overwrite', True)}.",
        )


def workplace_in(folder: Path) -> Path:
    """Where the unfinished run is kept. Nothing that may be a finished one is touched until the new one is."""
    with suppress(InputError):
        if not (folder / RUN_FILE).exists() or not read_run(folder).finished:
            return folder
    return folder / REPLACEMENT


def can_resume(workplace: Path, run: StoredRun, overwrite: bool) -> bool:
    """Whether it holds this very run, unfinished and undamaged. Anything else there must be free to go."""
    if not ((workplace / CHECKPOINT_FILE).exists() and (workplace / RUN_FILE).exists()):
        return False
    afresh = f"start afresh with {option('overwrite', True)}"
    try:
        changed = _changed_settings(workplace, run)
        if not changed:
            _read_checkpoint(workplace)
    except InputError as error:
        require(overwrite, f"{error} Or {afresh}.")
        note(f"The unfinished run in {workplace} is damaged, so training starts afresh.")
        return False
    require(
        overwrite or not changed,
        f"{workplace} holds an unfinished run with other settings ({first_few(changed)}). "
        f"Repeat its command to resume it, choose another {option('out')}, or {afresh}.",
    )
    return not changed


def _changed_settings(workplace: Path, run: StoredRun) -> list[str]:
    stored = read_run(workplace)
    recipe = Recipe().updated(stored.recipe, workplace / RUN_FILE).as_json()  # with the settings that are newer than it
    changed = [name for name, value in run.recipe.items() if recipe[name] != value]
    changed += [name for name in ("data", "trains", "seed") if getattr(stored, name) != getattr(run, name)]
    return changed if stored.start.is_same_as(run.start) else [*changed, "start"]


def begin(workplace: Path, run: StoredRun) -> None:
    for name in (CHECKPOINT_FILE, METRICS_FILE):  # first, or they could pass for this run's
        remove(workplace / name)
    run.write(workplace / RUN_FILE)


def save_checkpoint(folder: Path, body: nn.Module, state: Checkpoint) -> None:
    tensors = with_prefix("best", to_stored(body, state.best)) | with_prefix("optimizer", state.optimizer)
    tensors |= with_prefix("network", to_stored(_holding(body), state.network))
    tensors |= with_prefix("phase1", to_stored(_holding(body), state.phase1))
    progress = StoredProgress.model_validate(vars(state) | {"layout": _layout(body.state_dict())})
    write_tensors(folder / CHECKPOINT_FILE, tensors, progress.model_dump(), FOLDER_FORMAT)
    write_text(folder / METRICS_FILE, _metrics_text(state))


def _read_checkpoint(folder: Path) -> tuple[Weights, StoredProgress]:
    file = folder / CHECKPOINT_FILE
    tensors, header = read_tensors(file)
    require_numbers(tensors, file)  # format 1 has no checksum
    return tensors, StoredProgress.checked(header, file)


def progress_in(folder: Path) -> StoredProgress | None:
    """How far an unfinished run has come, if it has saved anything."""
    return _read_checkpoint(folder)[1] if (folder / CHECKPOINT_FILE).exists() else None


def resume(folder: Path, body: nn.Module) -> Checkpoint:
    tensors, progress = _read_checkpoint(folder)
    best = under_prefix("best", tensors)
    note(f"Resuming phase {min(progress.stage + 1, 2)} at step {progress.step:,}.")
    optimizer = under_prefix("optimizer", tensors)
    # An optimiser knows the weights only by their order.
    if optimizer and (progress.layout or _layout(best)) != _layout(body.state_dict()):
        note("The encoder's library has rearranged its weights since then, so the optimiser's momentum starts afresh.")
        optimizer = {}
    return Checkpoint(
        **progress.model_dump(exclude={"layout"}),
        network=from_stored(_holding(body), under_prefix("network", tensors)),
        phase1=from_stored(_holding(body), under_prefix("phase1", tensors)),
        best=from_stored(body, best),
        optimizer=optimizer,
    )


def phase_1_of(folder: Path, body: nn.Module) -> Weights:
    return from_stored(_holding(body), read_finished(folder, PHASE1_FILE)[1])


def finish(folder: Path, run: StoredRun, encoder: Encoder, body: nn.Module, state: Checkpoint) -> None:
    described, weights = pack(encoder)
    contents = {
        WEIGHTS_FILE: tensor_file(weights, version=FOLDER_FORMAT),
        PHASE1_FILE: tensor_file(to_stored(_holding(body), state.phase1), version=FOLDER_FORMAT),
        METRICS_FILE: _metrics_text(state).encode(),
    }

    def write_document(checksums: dict[str, str]) -> None:
        run.model_copy(update={"encoder": described, "sha256": checksums}).write(folder / RUN_FILE)

    replace_files(folder, contents, write_document)
    for name in (CHECKPOINT_FILE, REPLACEMENT):
        remove(folder / name)


def _metrics_text(state: Checkpoint) -> str:
    return "".join(json.dumps(entry) + "\n" for entry in state.metrics)


def _holding(body: nn.Module) -> nn.Module:
    """The body under the name that it has in every objective."""
    return nn.ModuleDict({"body": body})


def _layout(names: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(names)).encode()).hexdigest()[:16]
