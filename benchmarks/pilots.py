"""Small pilots on a folder of data sets, and what each action then really gained on other images."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from field import DRAWS, NORMAL, QUICK, THOROUGH, kept_result
from field_sets import CPU, POOL, Task
from sklearn.metrics import balanced_accuracy_score

import shotgap
from shotgap._utils.options.checked import Options
from shotgap.advice.diagnose import measured_gain
from shotgap.advice.label_issues import find_label_issues
from shotgap.advice.pilot import pilot_of
from shotgap.data.dataset import Dataset, rows_by
from shotgap.model.input_features import cached_features
from shotgap.pipeline import cross_validation
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.fit import build_model, cross_validate
from shotgap.pipeline.search_space import search_space_for

PILOT_SHOTS, FAR = (5, 10), 30
NOISY_DRAWS, NOISE = 2, 0.1


def error_of(model: shotgap.Model, new: Dataset) -> float:
    predicted = model.logits(cached_features(new, model.encoders, CPU)[1]).argmax(dim=1)
    return 1 - balanced_accuracy_score(new.targets, predicted)


def error_after_fit(labelled: Dataset, new: Dataset, seed: int) -> float:
    with patch.object(cross_validation, "_MOST_IMAGES_TO_NEST", 0):  # nesting changes no prediction
        return error_of(shotgap.fit(labelled, seed=seed).model, new)


def far_error(task: Task, draw: int) -> float:
    """With the whole pool and some of the scored images as labels, on the other scored ones."""
    rng = np.random.default_rng([draw, 2])
    more = np.concatenate([rng.permutation(own[POOL:])[: FAR - POOL] for own in rows_by(task.data.targets)])
    labelled = task.data.select(np.union1d(task.labelled(POOL, 0), more))
    return error_after_fit(labelled, task.data.select(np.setdiff1d(task.scored, more)), draw)


def cross_validated(data: Dataset, effort: str, seed: int) -> CrossValidation:
    options = Options.among({"seed": seed})
    return cross_validate(data, search_space_for(data, options, effort, None), options)


def observe(data: Dataset, new: Dataset, seed: int) -> dict:
    """What diagnose sees, and the true error of the model that it is about."""
    cv = cross_validated(data, "normal", seed)
    issues = find_label_issues(cv.held_out_logits, cv.scored_data.labels, data.classes, cv.scored_data.paths)
    seen = {"pilot": asdict(pilot_of(cv)), "suspects": [one.path for one in issues]}
    return seen | {"error": error_of(build_model(cv), new)}


def thorough_claim(data: Dataset) -> dict:
    return asdict(measured_gain(*(cross_validated(data, effort, 0) for effort in ("thorough", "normal"))))


def noisy_pilot(task: Task, draw: int) -> dict:
    """A tenth of the labels are changed, and the user corrects those that are listed."""
    clean, new = task.data.select(task.labelled(PILOT_SHOTS[-1], draw)), task.data.select(task.scored)
    rng, labels, classes = np.random.default_rng([draw, 3]), clean.labels.copy(), np.array(clean.classes)
    changed = rng.choice(len(clean), round(NOISE * len(clean)), replace=False)
    labels[changed] = classes[(clean.targets[changed] + rng.integers(1, len(classes), len(changed))) % len(classes)]
    seen = observe(replace(clean, labels=labels), new, draw)
    is_listed = np.isin(clean.paths, seen["suspects"])
    corrected = replace(clean, labels=np.where(is_listed, clean.labels, labels))
    after = error_after_fit(corrected, new, draw) if is_listed.any() else seen["error"]
    return seen | {"after": after, "changed": len(changed), "found": int(is_listed[changed].sum())}


def pilots_of(task: Task, work: Path) -> tuple[list[dict], list[dict]]:
    """The clean pilots, with their true errors by number of labels; and the noisy ones."""

    def kept(name: str, measure: Callable, *arguments: object):
        file = work / f"{task.name} {name}.json"
        if not file.exists():
            file.write_text(json.dumps(measure(*arguments)))
        return json.loads(file.read_text())

    new, clean = task.data.select(task.scored), []
    whole_pool = kept("whole pool", error_after_fit, task.data.select(task.labelled(POOL, 0)), new, 0)
    for draw in range(DRAWS):
        data = {shot: task.data.select(task.labelled(shot, draw)) for shot in PILOT_SHOTS}
        seen = {shot: kept(f"pilot {shot} {draw}", observe, data[shot], new, draw) for shot in PILOT_SHOTS}
        errors = {shot: seen[shot]["error"] for shot in PILOT_SHOTS}
        errors |= {POOL: whole_pool, FAR: kept(f"far {draw}", far_error, task, draw)}
        for shot in PILOT_SHOTS:
            clean.append(seen[shot] | {"set": task.name, "shot": shot, "errors": errors})
            if draw == 0:
                efforts = {"quick": QUICK, "normal": NORMAL, "thorough": THOROUGH}
                by_effort = {
                    name: 1 - kept_result(task, one, shot, 0, work)["accuracy"] for name, one in efforts.items()
                }
                clean[-1] |= {"efforts": by_effort, "claim": kept(f"claim {shot}", thorough_claim, data[shot])}
    noisy = [kept(f"noisy {draw}", noisy_pilot, task, draw) | {"set": task.name} for draw in range(NOISY_DRAWS)]
    return clean, noisy
