"""evaluate. Whatever needs torch is imported where it is used, since an ONNX file does without."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shotgap._utils.extras import needing_full_install
from shotgap._utils.messages import collected_warnings, option, require
from shotgap._utils.options.checked import Options
from shotgap._utils.options.episodes import EpisodeOptions, TransductiveOptions
from shotgap._utils.options.general import GeneralOptions
from shotgap._utils.options.images import ImageOptions
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.options.selection import SelectionOptions
from shotgap._utils.storage.outputs import check_output
from shotgap.api.arguments import Device, ModelChoice, PathLike, as_model, as_predictor, documents_shared_options
from shotgap.data import leakage
from shotgap.data.class_names import spelt_as
from shotgap.data.dataset import Dataset
from shotgap.data.decode import report_unreadable
from shotgap.data.load import load
from shotgap.inference.answers import AnswerBatch, check_false_alarms
from shotgap.inference.assessment import assess
from shotgap.inference.exported import ExportedModel
from shotgap.inference.inputs import check_takes
from shotgap.inference.normal_class import name_of_good_parts
from shotgap.inference.pictures import pictures_of_mistakes
from shotgap.inference.prediction import DecisionRules, predicted_images
from shotgap.inference.predictor import Predictor
from shotgap.report.evaluate import ModelEvaluation, model_accuracy_sentence
from shotgap.report.gallery import Gallery, check_labelled
from shotgap.report.result import DataSummary

if TYPE_CHECKING:
    from shotgap.encoders.choose import EncoderChoice
    from shotgap.learners.registry import LearnerChoice
    from shotgap.research.report.evaluate import Evaluation


@documents_shared_options
def evaluate(
    data: Any,
    *,
    encoder: "EncoderChoice" = None,
    learner: "LearnerChoice" = "pn",
    centre: bool = False,
    episodes_from: PathLike | None = None,
    save_episodes: PathLike | None = None,
    model: ModelChoice | None = None,
    report: PathLike | None = None,
    labelled: Any = None,
    false_alarms: float | None = None,
    overwrite: bool = False,
    transductive: bool = False,
    method: str = TransductiveOptions.method,
    dirichlet: float | None = None,
    distractors: float = 0.0,
    image_size: int | None = None,
    resize: str | None = None,
    region: str | Sequence[int] | None = None,
    mirror: bool | None = None,
    split: str | None = None,
    include_learned: bool = False,
    way: int | str | None = None,
    shot: int | str | Sequence[int] | None = None,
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
) -> "Evaluation | ModelEvaluation":
    """Measure few-shot accuracy over sampled episodes; or, with `model`, how a model does on labelled images.

    Args:
        data: A folder with one folder for each class, an archive, a label table or a feature file; or data in memory,
            such as (images, labels) or (features, labels).
        encoder: A Hugging Face or timm model, a RUN, a .pth file, convnet64, resnet12, pixels, or your own `nn.Module`.
            Default: facebook/dinov2-small.
        learner: pn, euclidean, rr, lr, lda, auto, package.module:name or a function; or several, in a list or with
            commas.
        centre: Subtract the base classes' mean before scaling to unit length, as SimpleShot's CL2N does. Without base
            classes, subtract the mean of each episode's shots.
        episodes_from: Score the episodes in this JSON file, and draw none. It is a list such as
            `[{"support": ["bolt/1.png", "nut/4.png"], "query": ["bolt/2.png", "nut/9.png"]}]`.
        save_episodes: Write each episode and its accuracy to this JSON file, which `episodes_from` reads.
        model: Score this `Model`, `Fit`, MODEL folder or ONNX file as it is, and sample no episodes.
        report: With `model`, write an HTML gallery, mistakes first, of each photo beside the nearest labelled ones.
        labelled: For `report`: the photos that the model was fitted on, if they have moved or that was on another
            machine.
        false_alarms: With `model`, the false-positive rate of the `unfamiliar` flag. Default: 0.025.
        overwrite: Replace a file that shotgap did not write, or that has changed since.

    Example:
        >>> result = shotgap.evaluate("photos", learner="pn,lda", shot=1, episodes=100)
        >>> [(score.learner, score.accuracy.mean > 0.9) for score in result.results]
        [('pn', True), ('lda', True)]
        >>> shotgap.evaluate("new_photos", model=shotgap.fit("photos")).data.images
        12
    """
    arguments = dict(locals())
    check_labelled(labelled, report)
    if model is not None:
        GeneralOptions.among(arguments)  # refuses bad values
        reading, selection = ReadOptions.among(arguments), SelectionOptions.among(arguments)
        is_about_episodes = transductive or centre or episodes_from is not None or save_episodes is not None
        require(
            encoder is None
            and learner == "pn"
            and not is_about_episodes
            and EpisodeOptions.among(arguments) == EpisodeOptions(seed=seed),
            f"{option('model')} scores a saved model as it is. "
            f"Leave out {option('encoder')}, {option('learner')} and the options of episodes.",
        )
        require(
            ImageOptions.among(arguments) == ImageOptions(),
            f"A model keeps its own preprocessing. Leave out {ImageOptions.listed()}.",
        )
        if report is not None:
            check_output(Path(report), overwrite, "report")
        return _evaluate_model(data, model, report, labelled, false_alarms, reading, selection, device)
    require(
        report is None and false_alarms is None,
        f"{option('report')} and {option('false_alarms')} are for a saved model. Give it as {option('model')}.",
    )
    with needing_full_install(f"Without {option('model')}, evaluating"):
        from shotgap.research.evaluate import evaluate_in_episodes

    return evaluate_in_episodes(
        data,
        Options.among(arguments),
        encoder=encoder,
        learner=learner,
        centre=centre,
        episodes_from=episodes_from,
        save_episodes=save_episodes,
        overwrite=overwrite,
        transductive=transductive,
        method=method,
    )


def _evaluate_model(
    source: Any,
    choice: ModelChoice,
    report: PathLike | None,
    labelled: Any,
    false_alarms: float | None,
    reading: ReadOptions,
    selection: SelectionOptions,
    device: Device,
) -> ModelEvaluation:
    check_false_alarms(false_alarms)
    with collected_warnings() as warnings:
        model = as_predictor(choice, needs_flag=false_alarms is not None)
        rules = DecisionRules(top=2, false_alarms=false_alarms)
        require(false_alarms is None or not model.is_detector, f"Give a detector's {option('false_alarms')} to fit.")
        gallery = None if report is None else Gallery(model, rules, labelled, reading)
        name_all = partial(name_of_good_parts, None, known=model.normal.name) if model.normal else None
        data = load(source, model.reading_as_fitted(reading), name_all=name_all)
        data = check_takes(spelt_as(data, model.classes), model.resize_settings)
        if not (isinstance(model, ExportedModel) or model.is_multi_label):
            from shotgap.model.renamed_classes import renamed_as_in

            data = renamed_as_in(as_model(model), data)
        split = leakage.part_for_model(data, selection.split)
        data = leakage.select_part(data, split, model.histories)
        data, leaks = leakage.select_scorable(data, model.histories, selection)
        data, batches = _answered(model, data, reading, device, with_heat=gallery is not None)
        assessment = assess(model, data, batches, false_alarms)
        result = ModelEvaluation(
            **vars(assessment),
            pictures=pictures_of_mistakes(data, assessment.confusions),
            **vars(leaks),
            data=DataSummary.of(data, split),
            calibrated=model.calibrated,
            warnings=warnings,
        )
        if gallery is None or report is None:
            return result
        for batch in batches:
            gallery.add(model.in_own_classes(batch.data), predicted_images(batch, model, rules), is_labelled=True)
        shown = gallery.write(Path(report), [model_accuracy_sentence(result)], warnings)
    return replace(result, report=str(report), labelled_in_report=shown)


def _answered(
    model: Predictor, data: Dataset, reading: ReadOptions, device: Device, with_heat: bool
) -> tuple[Dataset, list[AnswerBatch]]:
    """The rows that can be read, and their answers. A folder's model goes through the cache, which has no maps."""
    if not (isinstance(model, ExportedModel) or (with_heat and data.images is not None)):
        from shotgap._utils.hardware import choose_device
        from shotgap.model.input_features import cached_features, in_batches

        classifier = as_model(model)
        data, features = cached_features(data, classifier.encoders, choose_device(device), reading.skip_bad)
        return data, [classifier.answer(batch) for batch in in_batches(data, features)]
    batches = list(model.answers(data, reading, None if isinstance(model, ExportedModel) else device, with_heat))
    starts = np.cumsum([0, *(len(batch.data) for batch in batches[:-1])]).tolist()
    failures = {
        start + row: cause
        for start, batch in zip(starts, batches, strict=True)
        for row, cause in batch.failures.items()
    }
    report_unreadable(data, failures, reading.skip_bad)
    return data.select(~np.isin(np.arange(len(data)), list(failures))), batches
