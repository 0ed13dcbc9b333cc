"""fit: a new model, or an old one with more photos."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from shotgap._utils.messages import collected_warnings, command, first_few, note, option, require, warn
from shotgap._utils.options.checked import Options
from shotgap._utils.options.images import ImageOptions
from shotgap._utils.options.inspection import InspectionOptions, RecallChoice
from shotgap.advice.causes.base import Cause
from shotgap.advice.diagnose import by_weight, find_causes
from shotgap.advice.diagnose_labels import causes_by_label
from shotgap.advice.situation import Situation
from shotgap.api.arguments import Device, ModelChoice, PathLike, as_model, documents_shared_options, is_onnx
from shotgap.data.descriptions import Descriptions
from shotgap.data.load import as_paths, is_path, load
from shotgap.encoders.choose import EncoderChoice
from shotgap.encoders.stored import WEIGHTS_FILE
from shotgap.inference.answers import check_false_alarms
from shotgap.inference.normal_class import name_of_good_parts
from shotgap.learners.base import Learner
from shotgap.learners.registry import find_learner
from shotgap.model.folder import MODEL_FILE, claimed_model_folder, write_model
from shotgap.model.model import Model
from shotgap.pipeline.binary_relevance import BinaryRelevance
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.fit import fit_model
from shotgap.pipeline.from_names import checked_classes, meaningless, model_from_names
from shotgap.pipeline.search_space import EncoderChoices, as_list, check_effort, search_space_for
from shotgap.pipeline.update import update_model
from shotgap.report.fit import Fit


@documents_shared_options
def fit(
    data: Any = None,
    labels: Any = None,
    *,
    classes: str | Sequence[str] | None = None,
    out: PathLike | None = None,
    effort: str = "normal",
    encoder: EncoderChoice | Sequence[EncoderChoice] = None,
    learner: str | Learner = "auto",
    multi_label: bool = False,
    names: Descriptions | None = None,
    normal: str | None = None,
    tiles: int | None = None,
    recall: RecallChoice | None = None,
    false_alarms: float | None = None,
    overwrite: bool = False,
    thumbnails: bool = False,
    image_size: int | None = None,
    resize: str | None = None,
    region: str | Sequence[int] | None = None,
    mirror: bool | None = None,
    split: str | None = None,
    include_learned: bool = False,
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
) -> Fit:
    """Cross-validate many linear heads, and fit an ensemble of the best on all your labels.

    Good parts alone give a detector, which predicts their class or "anomaly". Names alone give a zero-shot model.

    Args:
        data: A folder with one folder for each class, an archive, a label table or a feature file; or data in memory,
            such as (images, labels) or (features, labels). A list of paths is read as one.
            Or a model, to add photos or classes to it without its old photos: `fit(model, new_data)`.
        labels: One label for each image or row. They take the place of any that the data has. After a model: the data.
        classes: Make a model from these names, with no photos. Any `data` is then added to it, as in an update.
        out: Save the model in this MODEL folder.
        effort: quick works on smaller images. normal also augments the images while labels are few.
            thorough adds a second encoder and the class names.
        encoder: A Hugging Face or timm model, a RUN, a .pth file, convnet64, resnet12, pixels, or your own `nn.Module`.
            A list of them is used together. Default: facebook/dinov2-small.
        learner: auto weighs several. To fix one: pn, rr, lr, lda, package.module:name or a function.
        multi_label: An image may have several labels, or none. Each label gets its own probability and threshold.
        names: What the classes look like, where their labels do not say: a dictionary, or a table with a class and a
            description in each row.
        recall: The share of a class that must be found, such as {"crack": 0.95}; or of all defects, as "anomaly".
        false_alarms: The share of good parts that a detector may call anomalies, or that a model with a normal class
            may flag as unfamiliar. Default: 0.025.
        overwrite: Replace the model that `out` holds.
        thumbnails: Put small copies of some labelled photos, and their names, in the model, for galleries elsewhere.

    Example:
        >>> fitted = shotgap.fit("photos", out="model")
        >>> fitted.accuracy.mean > 0.9
        True
        >>> images = ["photos/bolt/000.png", "photos/nut/000.png"]
        >>> shotgap.fit(images, ["bolt", "nut"]).model.predict("new_photos/nut/050.png")
        ['nut']
        >>> shotgap.fit("model", "new_photos", out="model2").update.new_images
        12
    """
    options = Options.among(locals())
    find_learner(learner)  # refuses an unknown one before the long work
    check_effort(effort)
    check_false_alarms(false_alarms)
    start, data, options = _model_to_update(data, options)
    require(data is not None or classes is not None, f"Give labelled data, or class names as {option('classes')}.")
    require(start is None or classes is None, f"A model has its classes. Leave out {option('classes')}.")
    with claimed_model_folder(out, overwrite), collected_warnings() as warnings:
        if start is not None:
            _refuse_what_an_update_keeps(effort, encoder, options)
        elif classes is not None:
            start = _from_names(sorted(checked_classes(classes)), names, data is not None, effort, encoder, options)
        if data is None:
            model, dataset, cv, update = as_model(cast(Model, start)), None, None, None
        elif start is None:
            dataset, update = load(data, options.reading, name_all=partial(name_of_good_parts, normal)), None
            space = search_space_for(dataset, options, effort, encoder, learner, names)
            space = replace(space, false_alarms=false_alarms or space.false_alarms)
            model, dataset, cv = fit_model(dataset, space, options, thumbnails)
        else:
            old = as_model(start)
            name_all = partial(name_of_good_parts, normal, known=old.normal.name if old.normal else None)
            require(
                old.is_multi_label or not multi_label,
                f"This model gives one label to an image. For {option('multi_label')}, fit on all the photos.",
            )
            reading = old.reading_as_fitted(options.reading)
            dataset = load(data, reading, keeps_outsiders=True, name_all=name_all)
            model, dataset, cv, update = update_model(old, dataset, learner, names, false_alarms, options, thumbnails)
        if false_alarms is not None and not (model.normal and model.normal.threshold):
            warn(
                f"{option('false_alarms')} is not used: it is for the patches of a normal class, and this model has "
                f"none. For the rate of its `unfamiliar` flag, give it to {command('predict')}."
            )
        causes = [] if cv is None else _doubts_about(cv)
        for one in model.encoders:
            one.build()  # a model must outlive the files that it came from
        if out is not None:
            write_model(model, Path(out))
    return Fit.of(model, dataset, cv, None if out is None else os.fspath(out), split, update, causes, warnings)


def _from_names(
    classes: list[str],
    names: Descriptions | None,
    has_data: bool,
    effort: str,
    encoder: EncoderChoices,
    options: Options,
) -> Model | None:
    """None where the names say nothing, and there are photos to learn from instead."""
    if has_data and (useless := meaningless(classes, names, options.reading.encoding)):
        note(f"{first_few(useless)} says nothing of what a photo shows, so {option('classes')} is not used.")
        return None
    require(
        effort == "normal"
        and len(as_list(encoder)) <= 1
        and options.inspection == InspectionOptions()
        and not options.reading.multi_label,
        f"{option('classes')} gives one label to an image, by one encoder. Leave out {option('effort')}, "
        f"{option('multi_label')}, any second {option('encoder')} and the options of inspection.",
    )
    return model_from_names(classes, names, next(iter(as_list(encoder)), None), options)


def _doubts_about(cv: CrossValidation | BinaryRelevance) -> list[Cause]:
    """The causes that void the accuracy."""
    kinds = ("chance", "shortcut")
    if isinstance(cv, BinaryRelevance):
        if rare := [name for name, own in cv.by_label.items() if not own.is_calibrated]:
            warn(f"Too few images can be held out, so the threshold is a guess for: {first_few(rare)}.")
        causes = causes_by_label({name: Situation(own) for name, own in cv.by_label.items()}, kinds)[0]
    else:
        if not cv.is_calibrated:
            warn("Too few images can be held out, so the confidence and the `unfamiliar` flag are uncalibrated.")
        causes = [] if cv.accuracy is None else by_weight(find_causes(Situation(cv), kinds))
    for cause in causes:
        doubt = "The accuracy may come from a shortcut, and not hold for new photos."
        doubt = f"{cause.label}: {doubt}" if cause.label else doubt
        warn(f"{cause.title if cause.kind == 'chance' else doubt} {command('diagnose')} says what to do.")
    return causes


def _model_to_update(data: Any, options: Options) -> tuple[ModelChoice | None, Any, Options]:
    """The model, if there is one, and the rest: from `fit(model, data)`, or from a list that starts with it."""
    if _is_model(data):
        start, rest = data, options.reading.labels
        options = replace(options, reading=replace(options.reading, labels=None))
    elif isinstance(data, list | tuple) and data and _is_model(data[0]):
        start, rest = data[0], (data[1] if len(data) == 2 else list(data[1:]) or None)
    else:
        late = [str(one) for one in as_paths(data) or () if _is_model(one)]
        require(not late, f"{first_few(late)} is a model. To update it, give it first, and then the new data.")
        return None, data, options
    require(rest is not None, "That is a model. To update it, give the new labelled data after it.")
    return start, rest, options


def _is_model(value: object) -> bool:
    if is_path(value) and not is_onnx(value):
        return all((Path(cast(PathLike, value)) / name).is_file() for name in (MODEL_FILE, WEIGHTS_FILE))
    return is_onnx(value) or isinstance(value, Model | Fit)


def _refuse_what_an_update_keeps(effort: str, encoder: EncoderChoices, options: Options) -> None:
    require(
        effort == "normal"
        and encoder in (None, [])
        and options.images == ImageOptions()
        and options.inspection.tiles is None,
        "An update keeps the model's encoders and preprocessing, since it cannot embed the old photos again. "
        f"Leave out {option('effort')}, {option('encoder')}, {option('tiles')}, {ImageOptions.listed()}; "
        "or fit on all the photos, without the model.",
    )
