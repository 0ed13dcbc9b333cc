"""The part of `diagnose` that runs episodes: one learner's diagnosis, or the paper's decomposition beside a model's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch

from shotgap._utils.messages import InputError
from shotgap._utils.options.checked import Options
from shotgap.advice.actions import Action
from shotgap.advice.causes.chance import chance
from shotgap.advice.findings import Findings
from shotgap.advice.questions import Questions
from shotgap.learners.base import Learner
from shotgap.learners.registry import find_learners
from shotgap.metrics.accuracy import is_chance
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.research.analysis.diagnosis import ClassError, diagnose_learners, errors_by_class
from shotgap.research.analysis.engine import Job
from shotgap.research.analysis.episode_classifiers import LearnerAtShot
from shotgap.research.analysis.measurement import Decomposition, Measurement
from shotgap.research.analysis.verdict import LearnerVerdict
from shotgap.research.episodes.plan import make_plan
from shotgap.research.prepare import Prepared, settings_of
from shotgap.research.report.settings import Settings

_EPISODES_BESIDE_A_MODEL = 200  # with so few images, more would narrow no interval


@dataclass(frozen=True)
class InEpisodes:
    results: list[Decomposition]
    classes: list[ClassError]
    settings: Settings


def diagnose_learner(
    prepared: Prepared, learners: Mapping[str, Learner], questions: Questions
) -> tuple[Findings, InEpisodes]:
    shot, encoder = min(prepared.options.episodes.shots, default=None), prepared.encoders[0].name
    findings, results, classes = diagnose_learners(
        prepared.features(), prepared.data, prepared.plan, learners, questions, encoder, shot
    )
    return findings, InEpisodes(results, classes, prepared.settings())


def with_chance(findings: Findings, first: Decomposition, next_command: str | None) -> Findings:
    """One shot may do no better than guessing on good features, so it is the floor that is judged."""
    accuracy, verdict = (first.floor or first.error).complement(), findings.verdict
    if not isinstance(verdict, LearnerVerdict) or not is_chance(accuracy, first.way):
        return findings
    commands = list(filter(None, [next_command]))
    action = Action("features", "Check the labels, and try other features", None, False, "minutes", commands=commands)
    gains = {kind: gain and replace(gain, low=min(gain.low, 0.0)) for kind, gain in verdict.gains.items()}
    return replace(findings, causes=[chance(accuracy, first.way, action)], verdict=replace(verdict, gains=gains))


def decompose(cv: CrossValidation, options: Options) -> InEpisodes:
    """For prototypes on the last layer. `fit` takes data that is too small for any episode."""
    data = cv.data.select(cv.scorable)
    try:
        plan = make_plan(data, options.episodes)
        if options.episodes.episodes is None and plan.episodes > _EPISODES_BESIDE_A_MODEL:
            plan = make_plan(data, replace(options.episodes, episodes=_EPISODES_BESIDE_A_MODEL))
    except InputError:
        return InEpisodes([], [], settings_of(None, cv.data, cv.leaks, options))
    contenders = [LearnerAtShot("pn", shot) for shot in plan.shots]
    job = Job(find_learners("pn"), dict.fromkeys(contenders, plan.draws), with_floor=True)
    measurement = Measurement(torch.from_numpy(data.matrix).to(options.device), plan, job, cv.space.encoders[0].name)
    return InEpisodes(
        list(map(measurement.decomposition, contenders)),
        errors_by_class(measurement, contenders[0], data),
        settings_of(plan, cv.data, cv.leaks, options),
    )
