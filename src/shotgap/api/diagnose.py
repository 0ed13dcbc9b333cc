"""diagnose."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from shotgap._utils.messages import InputError, cause_of, collected_warnings, count, option, require, warn
from shotgap._utils.options.checked import Options
from shotgap._utils.options.episodes import EpisodeOptions, whole_numbers
from shotgap._utils.storage.atomic import write_text
from shotgap._utils.storage.outputs import check_output
from shotgap.advice.diagnose import diagnose_model
from shotgap.advice.diagnose_labels import diagnose_labels
from shotgap.advice.findings import Findings
from shotgap.advice.new_photos import LEAST_NEW, NewPhotos
from shotgap.advice.questions import Questions
from shotgap.advice.situation import Situation
from shotgap.api.arguments import Device, PathLike, documents_shared_options
from shotgap.api.diagnosis import Diagnosis, page_of
from shotgap.api.new_photos import check_table, read_new, write_table
from shotgap.api.next_step import Invocation
from shotgap.data.dataset import Dataset
from shotgap.data.descriptions import Descriptions
from shotgap.data.load import load
from shotgap.data.multi_label import by_rarest_label
from shotgap.encoders.choose import EncoderChoice, choose_encoder
from shotgap.inference.pictures import Picture
from shotgap.learners.base import Learner
from shotgap.learners.registry import LearnerChoice, find_learners
from shotgap.model.folder import claimed_model_folder, write_model
from shotgap.model.input_features import cached_features
from shotgap.model.model import Model
from shotgap.pipeline.binary_relevance import BinaryRelevance
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.detail_trial import try_more_detail
from shotgap.pipeline.encoder_trial import try_other_encoders
from shotgap.pipeline.fit import build_model, cross_validate
from shotgap.pipeline.photos import remember_photos
from shotgap.pipeline.search_space import EncoderChoices, as_list, check_effort, search_space_for
from shotgap.report.mapped_photos import heat_map_pictures
from shotgap.report.result import DataSummary
from shotgap.research.analysis.verdict import LearnerVerdict
from shotgap.research.diagnose import InEpisodes, decompose, diagnose_learner, with_chance
from shotgap.research.prepare import Prepared, prepare

_LABELS_WITH_TRIALS = 3  # the worst ones, since each trial embeds photos of its own


@documents_shared_options
def diagnose(
    data: Any,
    *,
    new: Any = None,
    to_label: PathLike | None = None,
    skip_trial: bool = False,
    effort: str = "normal",
    encoder: EncoderChoices = None,
    multi_label: bool = False,
    names: Descriptions | None = None,
    normal: str | None = None,
    tiles: int | None = None,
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
    region: str | Sequence[int] | None = None,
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
    bands: str | Sequence[int] | None = None,
    separate_copies: bool = False,
    min_images: int | None = None,
    skip_bad: bool = False,
    seed: int = 0,
    device: Device = None,
) -> Diagnosis:
    """Measure the model that `fit` would make, name the causes of its error, and say what would mend each.

    With `learner`, `way`, `shot`, the paper's `protocol` or a class split, it diagnoses one learner in episodes.

    Args:
        data: A folder with one folder for each class, an archive, a label table or a feature file; or data in memory,
            such as (images, labels) or (features, labels). A list of paths is read as one.
        new: Unlabelled photos from where the model will run. It says how they differ, estimates the accuracy there,
            looks for kinds that have no class, and picks the few to label.
        to_label: Write the `new` photos that were picked to this CSV file, to fill in and give to `fit`.
        skip_trial: Do not try the encoders of a thorough fit, which are a download of 0.9 GB the first time.
        effort: As for `fit`.
        encoder: A Hugging Face or timm model, a RUN, a .pth file, convnet64, resnet12, pixels, or your own `nn.Module`.
            A list of them is used together. Default: facebook/dinov2-small.
        multi_label: An image may have several labels, or none. The causes are then given label by label.
        names: As for `fit`.
        learner: pn, rr, lr, lda, auto, package.module:name or a function; or several, in a list or with commas.
        details: Print the tables too. The result holds them either way.
        report: Write one self-contained HTML file here.
        forecast: Labels per class to forecast the error at, one number or several.
        target: Say how many labels reach this accuracy, such as 0.9.
        suspects: List at most this many likely wrong labels.
        out: Also save the model in this MODEL folder.
        overwrite: Replace the model that `out` holds, or a `report` or `to_label` that shotgap did not write.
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
    questions = Questions(whole_numbers(forecast), target, suspects)
    if report is not None:
        require(Path(report).suffix.lower() in (".html", ".htm"), f"{option('report', report)} must end in .html.")
        check_output(Path(report), overwrite, "report")
    require(
        not multi_label or (forecast is None and target is None),
        f"{option('forecast')} and {option('target')} are for one label to an image.",
    )
    if to_label is not None:
        check_table(Path(to_label), data, new, overwrite)
    with claimed_model_folder(out, overwrite), collected_warnings() as warnings:
        dataset, mapped = load(data, options.reading), list[Picture]()
        invocation = Invocation(
            arguments,
            [one for one in as_list(encoder) if one is not None],
            dataset.images is not None,
            bool((dataset.splits != "").any()),
        )
        in_episodes: InEpisodes | None
        if _asks_for_episodes(dataset, invocation, options):
            prepared = _prepared(dataset, invocation, options)
            findings, in_episodes, next_command = _of_learner(prepared, learners, questions, invocation)
            dataset, summary, leaks, first = prepared.data, prepared.summary, prepared.leaks, prepared.encoders[0]
        else:
            new_data = None if new is None else read_new(new, dataset, options.reading, seed)
            cv = cross_validate(dataset, search_space_for(dataset, options, effort, encoder, names=names), options)
            model = None if out is None and new is None and report is None else build_model(cv)
            first_choice = next(iter(invocation.encoders), None)
            require(
                cv.scorable.any(),
                "The encoder learned from all these images, so none can be scored fairly. "
                f"Give other images, or use {option('include_learned', True)}.",
            )
            if isinstance(cv, BinaryRelevance):
                findings, in_episodes = _of_labels(cv, new_data, first_choice, questions, options, skip_trial), None
            else:
                situation, untried = _with_trials(cv, first_choice, options, skip_trial)
                findings = diagnose_model(replace(situation, new=_new_photos(new_data, cv, model, options)), questions)
                findings = replace(findings, not_measured=findings.not_measured | untried)
                mapped = [] if model is None or report is None else heat_map_pictures(model, cv, options.device)
                in_episodes = decompose(cv, options)
            if new_data is not None and to_label is not None:
                picks = [path for cause in findings.causes for path in cause.action.to_label]
                to_label = to_label if write_table(Path(to_label), new_data, picks, options.reading) else None
            findings, next_command = invocation.with_commands(findings)
            dataset, summary, leaks, first = cv.data, DataSummary.of(cv.data, split), cv.leaks, cv.space.encoders[0]
            if model is not None and out is not None:
                write_model(remember_photos(model, dataset, thumbnails), Path(out))
    result = Diagnosis(
        **vars(findings),
        **(vars(in_episodes) if in_episodes else {"results": [], "classes": [], "settings": None}),
        data=summary,
        leaks=leaks,
        path=None if out is None else os.fspath(out),
        next_command=next_command,
        report=None if report is None else os.fspath(report),
        to_label=None if to_label is None else os.fspath(to_label),
        details=details,
        warnings=warnings,
    )
    if report is not None:
        write_text(Path(report), page_of(result, dataset, first, mapped))
    return result


def _with_trials(
    cv: CrossValidation, encoder: EncoderChoice, options: Options, skip_trial: bool
) -> tuple[Situation, dict[str, str]]:
    """And why no other encoder was tried, if none was."""
    trial, untried = None, None
    if cv.data.images is None:
        untried = "it takes the photos"
    elif skip_trial:
        untried = f"leave out {option('skip_trial', True)}"
    elif cv.accuracy is not None and cv.accuracy.mean < 1 and len(cv.scored_data.classes) > 1:
        try:
            trial = try_other_encoders(cv, options)
        except InputError as error:  # as on a machine with no network
            warn(f"No other encoder was tried: {cause_of(error)}")
            untried = "the other encoder could not be loaded"
    situation = Situation(cv, trial=trial, detail=try_more_detail(cv, encoder, options))
    return situation, {"features": untried} if untried else {}


def _of_labels(
    labels: BinaryRelevance,
    new: Dataset | None,
    encoder: EncoderChoice,
    questions: Questions,
    options: Options,
    skip_trial: bool,
) -> Findings:
    by_label, untried = {name: Situation(cv) for name, cv in labels.by_label.items()}, dict[str, str]()
    measured = [one.name for one in labels.scores.labels if one.f1 is not None]
    if len(measured) > _LABELS_WITH_TRIALS:
        untried = dict.fromkeys(("detail", "features"), f"for all but the {_LABELS_WITH_TRIALS} worst labels")
    for name in measured[:_LABELS_WITH_TRIALS]:
        by_label[name], own = _with_trials(labels.by_label[name], encoder, options, skip_trial)
        untried |= own
    of_new = None
    if new is not None:
        cv = CrossValidation(by_rarest_label(labels.data), labels.features, labels.space, labels.seed, labels.scorable)
        new_photos = _new_photos(new, cv, build_model(cv), options)
        of_new = None if new_photos is None else Situation(cv, new_photos)
    findings = diagnose_labels(by_label, of_new, labels.scores)
    suspects = findings.suspects[: questions.suspects]
    return replace(findings, suspects=suspects, not_measured=findings.not_measured | untried)


def _new_photos(new: Dataset | None, cv: CrossValidation, model: Model | None, options: Options) -> NewPhotos | None:
    if new is None or model is None or not cv.is_calibrated:
        return None
    if len(new) < LEAST_NEW:
        warn(f"Nothing can be said of {count(len(new), 'new photo')}. Give {LEAST_NEW} or more.")
        return None
    return NewPhotos(*cached_features(new, model.encoders, options.device), cv, model)


def _of_learner(
    prepared: Prepared, learners: Mapping[str, Learner], questions: Questions, invocation: Invocation
) -> tuple[Findings, InEpisodes, str | None]:
    (findings, in_episodes), next_command = diagnose_learner(prepared, learners, questions), None
    if isinstance(findings.verdict, LearnerVerdict):
        has_adapter = prepared.encoders[0].adapter is not None
        next_command = invocation.for_episodes(findings.verdict, len(prepared.data.classes), has_adapter)
    return with_chance(findings, in_episodes.results[0], next_command), in_episodes, next_command


def _prepared(data: Dataset, invocation: Invocation, options: Options) -> Prepared:
    asked = invocation.arguments
    require(
        len(invocation.encoders) <= 1
        and asked["effort"] == "normal"
        and not asked["multi_label"]
        and all(asked[name] is None for name in ("names", "out", "new", "normal", "tiles")),
        f"{option('effort')}, {option('names')}, {option('new')}, {option('out')}, {option('normal')}, "
        f"{option('tiles')}, {option('multi_label')} and several encoders are for a model. With "
        f"{option('learner')}, {option('way')}, {option('shot')} or a class split, no model is made.",
    )
    return prepare(data, invocation.encoders or [None], options, for_fit=True)


def _asks_for_episodes(data: Dataset, invocation: Invocation, options: Options) -> bool:
    episodes, split = options.episodes, options.selection.split
    if invocation.arguments["learner"] is not None or episodes.way or episodes.shots or episodes.protocol == "paper":
        return True
    if data.has_class_split or split in (None, "all"):
        return data.has_class_split
    # A part may also be one of the class split that a RUN saved.
    encoders = (choose_encoder(one, data, options.images) for one in invocation.encoders or [None])
    return any(one.history.class_split is not None for one in encoders)
