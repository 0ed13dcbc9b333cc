"""diagnose."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from shotgap._utils.messages import InputError, collected_warnings, option, require
from shotgap._utils.options.checked import Options
from shotgap._utils.options.episodes import EpisodeOptions, whole_numbers
from shotgap._utils.storage.atomic import write_text
from shotgap._utils.storage.outputs import check_output
from shotgap.advice.actions import Action
from shotgap.advice.causes import chance
from shotgap.advice.findings import Subject, diagnose_model
from shotgap.api.arguments import Device, PathLike, documents_shared_options
from shotgap.api.labelled import EncoderChoices, Labelled, prepare_labelled
from shotgap.api.next_step import Invocation
from shotgap.data.dataset import Dataset
from shotgap.data.descriptions import Descriptions
from shotgap.data.load import load
from shotgap.encoders.choose import choose_encoder
from shotgap.encoders.encoder import Encoder
from shotgap.learners.base import Learner
from shotgap.learners.registry import LearnerChoice, find_learners
from shotgap.metrics.accuracy import is_chance
from shotgap.model.folder import claimed_model_folder, write_model
from shotgap.pipeline.accounting import describe_blend
from shotgap.pipeline.album import with_album
from shotgap.pipeline.efforts import Ingredients, as_list, check_effort
from shotgap.research.analysis.diagnosis import Findings, Questions, diagnose_learners, errors_by_class
from shotgap.research.analysis.engine import Job
from shotgap.research.analysis.episode_classifiers import LearnerAtShot
from shotgap.research.analysis.measurement import Measurement
from shotgap.research.episodes.plan import Plan, make_plan
from shotgap.research.prepare import prepare, settings_of
from shotgap.results.base import DataSummary
from shotgap.results.measuring import Diagnosis, Settings


@documents_shared_options
def diagnose(
    data: Any,
    *,
    effort: str = "normal",
    encoder: EncoderChoices = None,
    names: Descriptions | None = None,
    learner: LearnerChoice | None = None,
    details: bool = False,
    report: PathLike | None = None,
    forecast: int | Sequence[int] | None = None,
    target: float | None = None,
    suspects: int = 24,
    out: PathLike | None = None,
    overwrite: bool = False,
    thumbnails: bool = False,
    image_size: int | None = None,
    resize: str | None = None,
    mirror: bool | None = None,
    split: str | None = None,
    include_learned: bool = False,
    way: int | str | None = None,
    shot: int | Sequence[int] | None = None,
    query: int | None = None,
    episodes: int | None = None,
    reuse: int = EpisodeOptions.reuse,
    protocol: str = EpisodeOptions.protocol,
    labels: Any = None,
    groups: Any = None,
    benchmark: str | None = None,
    class_level: int | None = None,
    group_by: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    images: PathLike | None = None,
    encoding: str | None = None,
    value_range: str | tuple[float, float] | None = None,
    separate_copies: bool = False,
    min_images: int | None = None,
    skip_bad: bool = False,
    seed: int = 0,
    device: Device = None,
) -> Diagnosis:
    """Measure the model that `fit` would make, and rank what would improve it: labels, features or a check of labels.

    With `learner`, `way`, `shot`, the paper's `protocol` or a class split, it diagnoses one learner in episodes.

    Args:
        data: A folder with one folder for each class, an archive, a label table or a feature file; or data in memory,
            such as (images, labels) or (features, labels). A list of paths is read as one.
        effort: As for `fit`. thorough also measures what it gains over normal, and takes minutes.
        encoder: A Hugging Face or timm model, a RUN, a .pth file, convnet64, resnet12, pixels, or your own `nn.Module`.
            A list of them is used together. Default: facebook/dinov2-small.
        names: As for `fit`.
        learner: pn, rr, lr, lda, auto, package.module:name or a function; or several, in a list or with commas.
        details: Print the tables too. The result holds them either way.
        report: Write one self-contained HTML file here.
        forecast: Labels per class to forecast the error at, one number or several.
        target: Say how many labels reach this accuracy, such as 0.9.
        suspects: List at most this many likely wrong labels.
        out: Also save the model in this MODEL folder.
        overwrite: Replace the model that `out` holds, or a `report` that shotgap did not write.
        thumbnails: As for `fit`.

    Example:
        >>> diagnosis = shotgap.diagnose("photos", report="report.html")
        >>> diagnosis.model.accuracy.mean
        1.0
        >>> shotgap.diagnose("photos", learner="pn", episodes=100).results[0].floor.mean
        0.0
    """
    arguments = dict(locals())
    options = Options.among(arguments)
    check_effort(effort)
    learners = find_learners("pn" if learner is None else learner)
    questions = Questions(min(options.episodes.shots, default=None), whole_numbers(forecast), target, suspects)
    if report is not None:
        require(Path(report).suffix.lower() in (".html", ".htm"), f"{option('report', report)} must end in .html.")
        check_output(Path(report), overwrite, "report")
    with claimed_model_folder(out, overwrite), collected_warnings() as warnings:
        dataset = load(data, options.reading)
        invocation = Invocation(
            arguments,
            [one for one in as_list(encoder) if one is not None],
            dataset.images is not None,
            bool((dataset.splits != "").any()),
        )
        if _asks_for_episodes(dataset, invocation, options):
            result, dataset, first = _diagnose_learner(dataset, learners, questions, invocation, options)
        else:
            result, dataset, first = _diagnose_model(dataset, learners, questions, invocation, options)
    result = replace(result, report=None if report is None else os.fspath(report), details=details, warnings=warnings)
    if report is not None:
        from shotgap.report.page import diagnosis_page  # Matplotlib and t-SNE take a second to import

        resize_settings = first.backbone.preprocessing.resize_settings if first.backbone else None
        write_text(Path(report), diagnosis_page(result, dataset, first.name, resize_settings))
    return result


def _asks_for_episodes(data: Dataset, invocation: Invocation, options: Options) -> bool:
    episodes, split = options.episodes, options.selection.split
    if invocation.arguments["learner"] is not None or episodes.way or episodes.shots or episodes.protocol == "paper":
        return True
    if data.has_class_split or split in (None, "all"):
        return data.has_class_split
    # A part may also be one of the class split that a RUN saved.
    encoders = (choose_encoder(one, data, options.images) for one in invocation.encoders or [None])
    return any(one.history.class_split is not None for one in encoders)


def _diagnose_learner(
    data: Dataset, learners: Mapping[str, Learner], questions: Questions, invocation: Invocation, options: Options
) -> tuple[Diagnosis, Dataset, Encoder]:
    asked = invocation.arguments
    require(
        len(invocation.encoders) <= 1
        and asked["effort"] == "normal"
        and asked["names"] is None
        and asked["out"] is None,
        f"{option('effort')}, {option('names')}, {option('out')} and several encoders are for a model. With "
        f"{option('learner')}, {option('way')}, {option('shot')} or a class split, no model is made.",
    )
    prepared = prepare(data, invocation.encoders or [None], options, for_fit=True)
    (encoder,) = prepared.encoders
    findings = diagnose_learners(prepared.features(), prepared.data, prepared.plan, learners, questions, encoder.name)
    next_command = None
    if findings.verdict is not None:
        next_command = invocation.for_episodes(
            findings.verdict, len(prepared.data.classes), encoder.adapter is not None
        )
    result = _result(findings, prepared.summary, prepared.settings(), next_command)
    return _with_chance_of_learner(result), prepared.data, encoder


def _with_chance_of_learner(result: Diagnosis) -> Diagnosis:
    """One shot may do no better than guessing on good features, so it is the floor that is judged."""
    first, verdict = result.results[0], result.verdict
    accuracy = (first.floor or first.error).complement()
    if verdict is None or not is_chance(accuracy, first.way):
        return result
    commands = list(filter(None, [result.next_command]))
    action = Action("features", "Check the labels, and try other features", None, False, "minutes", commands=commands)
    gains = {kind: gain and replace(gain, low=min(gain.low, 0.0)) for kind, gain in verdict.gains.items()}
    return replace(result, causes=[chance(accuracy, first.way, action)], verdict=replace(verdict, gains=gains))


def _diagnose_model(
    data: Dataset, learners: Mapping[str, Learner], questions: Questions, invocation: Invocation, options: Options
) -> tuple[Diagnosis, Dataset, Encoder]:
    asked = invocation.arguments
    labelled = prepare_labelled(data, asked["effort"], asked["encoder"], asked["names"], options)
    data, ingredients = labelled.data, labelled.ingredients
    require(
        labelled.scorable.any(),
        "The encoder learned from all these images, so none can be scored fairly. "
        f"Give other images, or use {option('include_learned', True)}.",
    )
    model, fitted = labelled.fit()
    plainer = None
    if ingredients.effort == "thorough":
        named = ingredients.encoders[: max(1, len(invocation.encoders))]
        _, plainer = labelled.fit(ingredients=Ingredients("normal", named))
    description = describe_blend(fitted.candidates, model.learner, model.encoder_name)
    subject = Subject(data, fitted, ingredients.effort, description, options.seed, plainer)
    summary, findings = diagnose_model(subject, questions)
    plan, findings = _with_decomposition(findings, labelled, learners)
    if asked["out"] is not None:
        write_model(with_album(model, data, asked["thumbnails"]), Path(asked["out"]))

    assert findings.verdict is not None
    actions = [invocation.with_command(action) for action in findings.verdict.actions]
    result = _result(
        replace(findings, verdict=replace(findings.verdict, actions=actions)),
        DataSummary.of(data, options.selection.split),
        settings_of(plan, data, labelled.leaks, options),
        actions[0].commands[0],
    )
    if summary.accuracy is not None and is_chance(summary.accuracy, len(data.classes)):
        result = replace(result, causes=[chance(summary.accuracy, len(data.classes), actions[0])])
    return replace(result, model=summary, path=asked["out"] and os.fspath(asked["out"])), data, model.encoder


def _with_decomposition(
    findings: Findings, labelled: Labelled, learners: Mapping[str, Learner]
) -> tuple[Plan | None, Findings]:
    """The paper's, in episodes on the last layer. `fit` takes data that is too small for any episode."""
    data, options = labelled.data.select(labelled.scorable), labelled.options
    try:
        plan = make_plan(data, options.episodes)
    except InputError:
        return None, findings
    contenders = [LearnerAtShot(name, shot) for name in learners for shot in plan.shots]
    job = Job(learners, dict.fromkeys(contenders, plan.draws), with_floor=True)
    features, encoder = torch.from_numpy(data.matrix).to(options.device), labelled.ingredients.encoders[0]
    measurement = Measurement(features, plan, job, encoder.name)
    results = [measurement.decomposition(contender) for contender in contenders]
    return plan, replace(findings, results=results, classes=errors_by_class(measurement, contenders[0], data))


def _result(findings: Findings, data: DataSummary, settings: Settings, next_command: str | None) -> Diagnosis:
    return Diagnosis(
        **vars(findings),
        data=data,
        causes=[],
        settings=settings,
        model=None,
        path=None,
        next_command=next_command,
        report=None,
        details=False,
        warnings=[],
    )
