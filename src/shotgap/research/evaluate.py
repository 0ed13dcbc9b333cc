"""`evaluate` without a model: few-shot accuracy over drawn or listed episodes."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from shotgap._utils.messages import collected_warnings, option
from shotgap._utils.options.checked import Options
from shotgap.data.dataset import Dataset
from shotgap.data.load import load
from shotgap.encoders.choose import EncoderChoice
from shotgap.learners.base import Learner
from shotgap.learners.registry import LEARNERS, UNSCALED_LEARNERS, LearnerChoice, find_learners
from shotgap.learners.transductive import find_refiner
from shotgap.research.analysis.engine import Job, Scaling
from shotgap.research.analysis.episode_classifiers import LearnerAtShot
from shotgap.research.analysis.measurement import Measurement
from shotgap.research.episodes.file import EpisodeFile, read_episodes
from shotgap.research.episodes.names import names_for_saving
from shotgap.research.episodes.sampler import Sampler
from shotgap.research.fixed_episodes import check_can_save, check_none_drawn, own_episode, prepare_listed, save
from shotgap.research.prepare import Prepared, base_mean, prepare
from shotgap.research.report.evaluate import Evaluation


def evaluate_in_episodes(
    data: Any,
    options: Options,
    *,
    encoder: EncoderChoice,
    learner: LearnerChoice,
    centre: bool,
    episodes_from: str | os.PathLike[str] | None,
    save_episodes: str | os.PathLike[str] | None,
    overwrite: bool,
    transductive: bool,
    method: str,
) -> Evaluation:
    learners, refine = find_learners(learner, LEARNERS | UNSCALED_LEARNERS), find_refiner(method)
    if save_episodes is not None:
        check_can_save(Path(save_episodes), [data, episodes_from], overwrite)
    file = None if episodes_from is None else read_episodes(Path(episodes_from))
    if file is not None:
        check_none_drawn(options, f"{option('episodes_from')} fixes the episodes")
    with collected_warnings() as warnings:
        dataset = load(data, options.reading)
        prepared, sampler = _episodes_of(dataset, file, encoder, options)
        names = None if save_episodes is None else names_for_saving(dataset, prepared.data)
        features, centred_on = _centred(dataset, prepared) if centre else (prepared.features(), None)
        measured: dict[LearnerAtShot, Measurement] = {}
        for scaling, alike in _by_scaling(learners, centred_on).items():
            job = Job(alike, prepared.draws(alike), refine=refine if transductive else None, scaling=scaling)
            measurement = Measurement(features, prepared.plan, job, prepared.encoders[0].name, sampler)
            measured |= dict.fromkeys(job.draws, measurement)
    contenders = prepared.draws(learners)
    per_episode = {(one.learner, one.shot): measured[one].series(one).complement().episodes for one in contenders}
    if save_episodes is not None and names is not None:
        save(Path(save_episodes), sampler, prepared.data, names, per_episode)
    return Evaluation(
        data=prepared.summary,
        settings=replace(
            prepared.settings(method if transductive else None),
            centre=centred_on,
            episodes_from=None if episodes_from is None else os.fspath(episodes_from),
        ),
        results=[measured[one].score(one) for one in contenders],
        per_episode=per_episode,
        saved_episodes=None if save_episodes is None else os.fspath(save_episodes),
        warnings=warnings,
    )


def _episodes_of(
    data: Dataset, file: EpisodeFile | None, encoder: EncoderChoice, options: Options
) -> tuple[Prepared, Sampler]:
    """Those of the file, or the one that the data is, or else drawn ones."""
    if file is None and data.is_fixed_episode:
        check_none_drawn(options, "This is one fixed episode")
        file = own_episode(data)
    if file is not None:
        return prepare_listed(data, file, encoder, options)
    prepared = prepare(data, [encoder], options, with_floor=False)
    return prepared, Sampler(prepared.plan)


def _centred(data: Dataset, prepared: Prepared) -> tuple[torch.Tensor, str]:
    """The features, and whose mean they are centred on. That of the shots is left for each episode to subtract."""
    features, mean = prepared.features(), base_mean(data, prepared)
    if mean is None:
        return features, "shots"
    return features - torch.from_numpy(mean).to(features.device), "base classes"


def _by_scaling(learners: Mapping[str, Learner], centred_on: str | None) -> dict[Scaling, dict[str, Learner]]:
    """Those that take the same features share one pass over the episodes."""
    if centred_on is not None:
        return {"centred on shots" if centred_on == "shots" else "unit length": dict(learners)}
    passes: dict[Scaling, dict[str, Learner]] = {}
    for name, learner in learners.items():
        passes.setdefault("none" if learner in UNSCALED_LEARNERS.values() else "unit length", {})[name] = learner
    return passes
