"""distill."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shotgap._utils.messages import collected_warnings, command, count, first_few, option, require, warn
from shotgap._utils.options.checked import Options
from shotgap.api.arguments import Device, ModelChoice, PathLike, as_model, documents_shared_options
from shotgap.data.class_names import spelt_as
from shotgap.data.dataset import Dataset
from shotgap.data.leakage import rows_to_fit
from shotgap.data.load import is_path, load
from shotgap.distillation.assessment import Comparison
from shotgap.distillation.checkpoints import checkpoints_of
from shotgap.distillation.photos import MOST_UNLABELLED, Photos
from shotgap.distillation.student import distilled, steps_for, untrained_student
from shotgap.encoders.choose import EncoderChoice
from shotgap.encoders.fingerprints import fingerprint
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.inference.inputs import check_takes
from shotgap.model.folder import claimed_model_folder, write_model
from shotgap.model.model import Model
from shotgap.model.reference_set import group_names
from shotgap.report.distill import Distillation

_FEW = 20  # photos of a class
_FAR_UNDER = 0.05  # of accuracy


@documents_shared_options
def distill(
    model: ModelChoice,
    unlabelled: Any,
    *,
    labelled: Any = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    encoder: EncoderChoice = None,
    image_size: int | None = None,
    steps: int | None = None,
    class_level: int | None = None,
    group_by: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    images: PathLike | None = None,
    encoding: str | None = None,
    seed: int = 0,
    device: Device = None,
) -> Distillation:
    """Train a small, quick network to answer as a model does. After an interruption, the same call goes on.

    Args:
        model: The teacher: a `Model`, what `fit` returned, or a MODEL folder.
        unlabelled: Photos from where the model will run, in any form that `fit` takes. Any labels are ignored.
        labelled: Photos with labels. Default: those that the model was fitted on, up to 32 a class, if they still lie
            where they did on this machine.
        out: Save the student in this MODEL folder.
        overwrite: Replace a model that is there.
        encoder: The network to train. Default: timm/mobilenetv4_conv_small.e2400_r224_in1k.
        image_size: The side of the student's images. A smaller one is quicker. Default: the network's own.
        steps: Batches of 32 images to train on. Default: half as many as the photos, and at least 300.

    Example:
        >>> fitted = shotgap.fit("photos")
        >>> shotgap.distill(fitted, "new_photos", encoder="convnet64", steps=2).model.classes
        ['bolt', 'nut', 'washer']
    """
    options = Options.among(locals())
    require(steps is None or steps >= 1, f"{option('steps', steps)} is out of range. Use 1 or more.")
    require(
        not (out is not None and is_path(model) and Path(out).resolve() == Path(str(model)).resolve()),
        f"{option('out')} would replace the teacher. Choose another folder.",
    )
    with claimed_model_folder(out, overwrite), collected_warnings() as warnings:
        teacher = _checked_teacher(as_model(model))
        pool = _images(load(unlabelled, teacher.reading_as_fitted(options.reading), "ignored"), teacher)
        student = untrained_student(encoder, teacher, pool, image_size, seed)
        photos = Photos.of(teacher, pool, _labelled(labelled, teacher, options), options)
        steps = steps or steps_for(len(photos.data))
        work = [teacher.fingerprint(), student.fingerprint(), photos.data.fingerprint, steps, seed]
        with checkpoints_of(fingerprint([*work, photos.is_labelled.tolist()], ())) as checkpoints:
            made, logits = distilled(teacher, student, photos, steps, options, checkpoints)
            comparison = Comparison.of(made, teacher, photos, logits, options)
            _advise(made, teacher, photos, comparison)
            if out is not None:
                write_model(made, Path(out))
    return Distillation(
        **vars(comparison),
        model=made,
        path=None if out is None else os.fspath(out),
        classes=made.classes,
        steps=steps,
        trained_on=len(photos.trained_on),
        labelled=int(photos.is_labelled[photos.trained_on].sum()),
        held_out=int(photos.is_held_out.sum()),
        held_out_labelled=int(photos.is_labelled[photos.is_held_out].sum()),
        warnings=warnings,
    )


def _checked_teacher(teacher: Model) -> Model:
    require(
        teacher.resize_settings is not None,
        f"This model was fitted on a feature file, and a student learns from photos. Run {command('fit')} on those.",
    )
    require(
        not teacher.is_detector,
        "A detector finds defects that it has never seen, and a student learns only what it is shown. "
        f"Add labelled defects with {command('fit')}; or, for a smaller file, use {command('export')} with int8.",
    )
    if teacher.settings.recall or (teacher.normal and teacher.normal.threshold):
        warn(
            "A student has no patches to find new kinds of defect by, and keeps no promised recall. "
            f"Measure it with {command('evaluate')}."
        )
    return teacher


def _images(data: Dataset, teacher: Model) -> Dataset:
    require(data.images is not None, "A student learns from photos, and these are features. Give the images.")
    return check_takes(data, teacher.resize_settings)


def _labelled(source: Any, teacher: Model, options: Options) -> Dataset | None:
    if source is None:
        return _own_photos(teacher)
    data = _images(spelt_as(load(source, teacher.reading_as_fitted(options.reading)), teacher.classes), teacher)
    data = rows_to_fit(data, None, [])
    unknown = sorted(set(data.label_names) - set(teacher.classes))
    require(
        not unknown,
        f"The model does not know {first_few(unknown)}. Add that to it with {command('fit')} first, or leave it out.",
    )
    return data


def _own_photos(teacher: Model) -> Dataset | None:
    """A stand-in is no photo to train on. And what a student trained on may have only its teacher's guess."""
    own, reference = ExemplarPhotos(teacher).photos(), teacher.reference
    own = own.select((own.paths != "") & ~np.isin(own.digests, teacher.encoder.history.learned))
    if len(own) < len(teacher.exemplars):
        warn(
            f"{count(len(teacher.exemplars) - len(own), 'photo')} that the model learned from cannot be found with "
            f"their labels. To learn from them, and to measure an accuracy, give them as {option('labelled')}."
        )
    group_of = dict(zip(reference.digests.tolist(), reference.groups.tolist(), strict=True))
    groups = group_names(np.array([group_of[one] for one in own.digests.tolist()]))
    return replace(own, groups=groups) if len(own) else None


def _advise(student: Model, teacher: Model, photos: Photos, comparison: Comparison) -> None:
    sizes = photos.data.label_sizes()
    if few := [f"{name} ({size})" for name, size in sizes.items() if size < _FEW]:
        warn(f"There are too few photos of {first_few(few)}. A student does well from 50 a class: add unlabelled ones.")
    if (loss := _loss(comparison)) <= _FAR_UNDER:
        return
    assert student.resize_settings is not None
    remedies = ["more unlabelled photos"] * (len(photos.data) < MOST_UNLABELLED)
    seen = max(side for one in teacher.encoders if one.resize_settings for side in one.resize_settings.shape)
    if seen > student.resize_settings.size:
        remedies.append(f"{option('image_size', seen)}, since the teacher sees finer detail")
    remedies.append(f"a larger {option('encoder')}")
    warn(
        f"The student is about {100 * loss:.0f} points under its teacher. What may help, the likeliest first: "
        f"{'; '.join(remedies)}. For the teacher's accuracy in a third of its size, use {command('export')} with int8."
    )


def _loss(comparison: Comparison) -> float:
    """By the labels where they are enough to show it, and else by the teacher's confidence."""
    own, taught = comparison.student.accuracy, comparison.teacher.accuracy
    if own and taught and not own.low <= taught.mean <= own.high:
        return taught.mean - own.mean
    return comparison.expected_loss or 0.0
