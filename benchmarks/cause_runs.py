"""The slow part of causes.py: what diagnose sees of a task, and what a fit then scores. Each is kept in a folder."""

import hashlib
import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from cause_tasks import Rows, Task, rows_of
from common import first_of_each_class
from field_sets import CPU

from shotgap._utils.options.checked import Options
from shotgap._utils.options.read import ReadOptions
from shotgap.advice.causes.base import Finding
from shotgap.advice.new_photos import LEAST_NEW, NewPhotos
from shotgap.advice.situation import Situation
from shotgap.data.dataset import Dataset
from shotgap.data.load import load
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import FeatureSet
from shotgap.encoders.patch_backbone import PatchBackbone, patch_backbone_of
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.model.input_features import cached_features
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.detail_trial import try_more_detail
from shotgap.pipeline.encoder_trial import try_other_encoders
from shotgap.pipeline.fit import build_model, cross_validate
from shotgap.pipeline.search_space import SearchSpace, search_space_for

THOROUGH = {"effort": "thorough"}


class Runs:
    def __init__(self, work: Path) -> None:
        self._folder = work / "runs"
        self._folder.mkdir(parents=True, exist_ok=True)

    def cross_validation(self, task: Task) -> CrossValidation:
        def measure() -> tuple:
            """Without the network."""
            cv = _cross_validated(task, task.labelled, task.options)
            assert cv.accuracy is not None
            cv._feature_spaces.clear()  # quick to make again, and large
            patched, cv.space = patch_backbone_of(cv.space.encoders[-1]), replace(cv.space, encoders=())
            return cv, patched and (patched.layers, patched.tiling, patched.gaussian)

        cv, patches = self._kept(("cross-validation", task.labelled, task.options), measure)
        (whole,) = encoders = _space(**task.options).encoders
        if patches:
            encoders = [whole, Encoder(whole.name, PatchBackbone(whole.backbone, *patches))]
        cv.space = replace(cv.space, encoders=encoders)
        return cv

    def situation(self, task: Task) -> Situation:
        cv, new = self.cross_validation(task), None
        if len(task.new) >= LEAST_NEW:
            photos = load([path for path, _ in task.new], ReadOptions(), "ignored")
            model = build_model(cv)
            new = NewPhotos(*cached_features(photos, model.encoders, CPU), cv, model)
        trial = self._kept(("trial", task.labelled, task.options), lambda: try_other_encoders(cv, Options.among({})))
        return Situation(cv, new, trial, detail=try_more_detail(cv, task.options.get("encoder"), Options.among({})))

    def features(self, rows: Rows) -> tuple[Dataset, FeatureSet]:
        return cached_features(_loaded(rows), _space().encoders, CPU)

    def gain(self, task: Task, situation: Situation, finding: Finding) -> float:
        """Of a user who does just what the cause's action says."""
        labelled, options, cause, action = task.labelled, task.options, finding.cause, finding.cause.action
        if action.to_label:
            labelled = labelled + [row for row in task.new if str(row[0]) in action.to_label]
        elif cause.kind == "shortcut":  # where none was planted, any further photos will have to do
            further = [row for row in task.doubled if row not in labelled]
            labelled = labelled + (task.counter_examples or _first_of_each_class(further, 2))
        elif cause.kind == "wrong-labels":
            listed = situation.cv.scored_data.paths[finding.explains]
            labelled = [
                (path, task.true_labels.get(path, own) if str(path) in listed else own) for path, own in labelled
            ]
        elif action.kind == "labels" and task.kind == "few-labels":
            labelled = sorted({*labelled, *rows_of(task.photos.in_turn(0), 0, situation.curve.doubled)})
        elif action.kind == "labels":
            labelled = task.doubled
        elif action.kind == "features":
            options = THOROUGH
        elif action.kind == "detail":
            options = {} if action.tiles is None else {"tiles": action.tiles}
        return self.accuracy(task, labelled, options) - self.accuracy(task, task.labelled)

    def accuracy(self, task: Task, labelled: Rows, options: dict | None = None) -> float:
        """On the task's scored photos, of the model that `fit` makes of those labels."""
        options = task.options if options is None else options

        def measure() -> float:
            is_diagnosed = (labelled, options) == (task.labelled, task.options)
            cv = self.cross_validation(task) if is_diagnosed else _cross_validated(task, labelled, options)
            scored, features = cached_features(_loaded(task.scored), cv.space.encoders, CPU)
            predicted = np.array(cv.data.classes)[cv.refit_roughly().logits(features).argmax(dim=1)]
            return float(np.mean(predicted == scored.labels))

        return self._kept(("accuracy", sorted(labelled), task.scored, options), measure)

    def _kept(self, key: tuple, measure: Callable):
        file = self._folder / f"{key[0]} {hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
        if not file.exists():
            file.with_suffix(".part").write_bytes(pickle.dumps(measure()))
            file.with_suffix(".part").replace(file)
        return pickle.loads(file.read_bytes())


def _first_of_each_class(rows: Rows, count: int) -> Rows:
    return [rows[place] for place in first_of_each_class(np.array([label for _, label in rows]), count)]


def _loaded(rows: Rows, group_of: dict | None = None) -> Dataset:
    groups = [(group_of or {}).get(path, "") for path, _ in rows]
    return load([(str(path), label) for path, label in rows], ReadOptions(groups=groups if any(groups) else None))


def _cross_validated(task: Task, labelled: Rows, options: dict) -> CrossValidation:
    return cross_validate(_loaded(labelled, task.photos.groups), _space(**options), Options.among({}))


@cache
def _space(effort: str = "normal", encoder: str | None = None, **options: object) -> SearchSpace:
    """Shared by the tasks, so that each network is built once."""
    blank = load([(np.zeros((32, 32, 3), np.uint8), "")], ReadOptions(), "ignored")
    space = search_space_for(blank, Options.among(options), effort, encoder)
    return replace(space, encoders=[use_intermediate_layers(one, blank) for one in space.encoders])
