"""From a teacher and photos to a student that is a `Model` like any other."""

from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from shotgap._utils.messages import option, require, silenced
from shotgap._utils.options.checked import Options
from shotgap._utils.options.images import ImageOptions
from shotgap.data.dataset import Dataset
from shotgap.data.decode import decode_batches
from shotgap.data.leakage import History
from shotgap.data.multi_label import by_rarest_label
from shotgap.distillation.checkpoints import Checkpoints
from shotgap.distillation.photos import Photos
from shotgap.distillation.teacher import answers_for_views
from shotgap.distillation.training import TrainingSet, loss_of, train
from shotgap.distillation.views import views_for_teacher
from shotgap.encoders.choose import EncoderChoice, choose_encoder
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureSet, stacked
from shotgap.encoders.preprocessing import Preprocessing, resized_as_asked
from shotgap.encoders.timm_models import drop_hidden_layer
from shotgap.model.classifier import Classifier, FitSettings
from shotgap.model.head import Head
from shotgap.model.input_features import input_batches
from shotgap.model.mahalanobis import MahalanobisDetector
from shotgap.model.model import Model
from shotgap.model.reference_set import ReferenceSet, choose_exemplars
from shotgap.pipeline.cross_validation import LEAST_SCORED
from shotgap.pipeline.photos import remember_photos

DEFAULT_STUDENT = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
LEARNER = "distilled"

VIEWS_A_STEP = 4  # that the teacher answers. The student meets each about four times.
_LEAST_AREA, _LEAST_AREA_FOR_DETAIL = 0.5, 0.9  # of a crop; a smaller one may cut off a defect
_EXEMPLARS = 10  # of a class. Each adds 4 kB to the ONNX file.


def steps_for(photos: int) -> int:
    return max(300, photos // 2)


def untrained_student(
    choice: EncoderChoice, teacher: Classifier, data: Dataset, size: int | None, seed: int
) -> Encoder:
    """It frames a photo as the teacher does."""
    with silenced():  # what it says of the data's range of values does not hold, since the teacher's is taken
        encoder = choose_encoder(choice or DEFAULT_STUDENT, data, ImageOptions(size), seed)
    backbone, framing = encoder.backbone, teacher.resize_settings
    assert backbone is not None and framing is not None
    require(
        encoder.adapter is None and any(True for _ in backbone.parameters()),
        f"{encoder.name} cannot be trained whole. Leave out {option('encoder')}, or name a network of timm's.",
    )
    backbone.architecture = drop_hidden_layer(backbone.network, backbone.architecture)
    framing = resized_as_asked(replace(framing, canvas=None), backbone.size, framing.resize)
    backbone.preprocessing = replace(backbone.preprocessing, resize_settings=framing, mirror=False)
    backbone.forget_probes()
    return encoder


def distilled(
    teacher: Classifier, encoder: Encoder, photos: Photos, steps: int, options: Options, checkpoints: Checkpoints
) -> tuple[Model, Tensor]:
    """The encoder is trained in place. Returns the student, and its logits for the held-out photos."""
    assert encoder.backbone is not None
    training_set = _training_set(teacher, encoder.backbone.preprocessing, photos, steps, options, checkpoints)
    linear = train(
        encoder.backbone, training_set, teacher.is_multi_label, steps, options.seed, options.device, checkpoints
    )
    batches = input_batches(photos.data, [encoder], linear.weight.shape[2], options.reading, options.device)
    features = stacked([batch.features for batch in batches])
    held_out = features.select(np.flatnonzero(photos.is_held_out))
    head = Head((OUTPUT_KEY,), linear)
    head = head.scaled(
        _inverse_temperature(head.logits(held_out), photos.targets(teacher)[photos.is_held_out], teacher)
    )
    model = _as_model(teacher, encoder, head, photos, features.select(photos.trained_on), held_out, options.seed)
    return model, head.logits(held_out)


def _training_set(
    teacher: Classifier, own: Preprocessing, photos: Photos, steps: int, options: Options, checkpoints: Checkpoints
) -> TrainingSet:
    rows, framing = photos.trained_on, own.resize_settings
    assert teacher.resize_settings is not None
    framing = resized_as_asked(framing, max(framing.size, teacher.resize_settings.size), framing.resize)
    pixels = torch.empty(len(rows), *framing.shape, dtype=torch.uint8)
    for part, decoded in zip(pixels.split(256), decode_batches(photos.data, rows, framing, 256), strict=True):
        require(not decoded.failures, "Some photos have changed while they were in use. Start again.")
        part.copy_(torch.from_numpy(decoded.pixels))
    is_right = teacher.decide(teacher.probabilities(photos.teacher_logits).numpy())[0] == photos.data.labels
    asked = np.flatnonzero(is_right[rows])  # or its answers would contradict a label
    # A teacher that looks at patches needs more pixels than these, and takes long over each view.
    count = 0 if teacher.looks_at_patches or not len(asked) else VIEWS_A_STEP * steps
    views = views_for_teacher(asked, count, np.random.default_rng(options.seed))
    answers = answers_for_views(teacher, views, pixels, options.device, checkpoints)
    least_area = _LEAST_AREA_FOR_DETAIL if teacher.looks_at_patches else _LEAST_AREA
    return TrainingSet(pixels, photos.targets(teacher)[rows], least_area, views, answers)


def _inverse_temperature(logits: Tensor, targets: Tensor, teacher: Classifier) -> float:
    def loss(factor: float) -> float:
        return float(loss_of(factor * logits, targets, teacher.is_multi_label))

    return float(minimize_scalar(loss, bounds=(0.2, 2), method="bounded").x)


def _as_model(
    teacher: Classifier,
    encoder: Encoder,
    head: Head,
    photos: Photos,
    features: FeatureSet,
    held_out: FeatureSet,
    seed: int,
) -> Model:
    """The network pulls the photos that it trains on close to their classes, so only the others can set a threshold."""
    data = photos.data.select(photos.trained_on)
    kinds, unscored = by_rarest_label(data).targets, torch.full((len(data), len(teacher.classes)), torch.nan)
    exemplars = choose_exemplars(kinds, seed, photos.is_labelled[photos.trained_on], _EXEMPLARS)
    # What the teacher learned from has shaped its answers, and so the student.
    inherited = np.concatenate([history.learned for history in teacher.histories])
    learned = np.concatenate([data.digests, np.setdiff1d(inherited, data.digests)])
    encoder.name += ", trained"
    encoder.history = replace(encoder.history, learned=np.union1d(encoder.history.learned, data.digests))
    normal = teacher.normal and teacher.normal.with_scores([])
    model = Model(
        encoders=(encoder,),
        classes=teacher.classes,
        heads=(head,),
        detector=MahalanobisDetector.with_held_out(features.output, kinds, held_out),
        reference=ReferenceSet.of(data, features, unscored, exemplars),
        history=History(learned),
        learner=LEARNER,
        calibrated=teacher.calibrated and len(held_out) >= LEAST_SCORED,
        settings=FitSettings(effort="quick", normal=normal.name if normal else None),
        normal=normal,
        thresholds=teacher.thresholds,
    )
    return remember_photos(model, data, thumbnails=False, earlier=teacher)
