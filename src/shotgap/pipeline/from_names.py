"""A model from class names alone; and, while photos come in, the classes that still have only their names."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from shotgap._utils.messages import first_few, option, require
from shotgap._utils.options.bands import checked_bands
from shotgap._utils.options.checked import Options
from shotgap.data.chosen_bands import with_bands
from shotgap.data.dataset import Dataset, text_array
from shotgap.data.descriptions import Descriptions, read_descriptions
from shotgap.data.leakage import History
from shotgap.data.sources import EncodedImages
from shotgap.encoders.choose import EncoderChoice, choose_encoder
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureSet, keys_of
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.encoders.text import reads_text
from shotgap.learners.base import Linear
from shotgap.model.head import Head
from shotgap.model.model import Model
from shotgap.model.ood import FURTHEST, NearestExemplarDetector
from shotgap.model.reference_set import ReferenceSet, choose_exemplars
from shotgap.pipeline import search_space
from shotgap.pipeline.search_space import SearchSpace
from shotgap.pipeline.zero_shot import ZERO_SHOT, class_vectors

_LOGIT_SCALE = 100  # on a cosine; about what SigLIP and CLIP learned
_NAME_SHARES = (1.0, 0.5, 0.25, 0.0)  # the first wins a tie
_WORD = re.compile(r"[^\W\d_]{2,}|[\u2e80-\U0003ffff]")  # one Chinese character is a word
_PLACEHOLDER = re.compile(r"(?:class|cls|label|category|type|kind|group|folder|item|name|set|id|no)(?:e?s)?")


def checked_classes(classes: str | Sequence[object]) -> list[str]:
    names = text_array(classes.split(",") if isinstance(classes, str) else classes).tolist()
    distinct = list(dict.fromkeys(filter(None, map(str.strip, names))))
    require(len(distinct) >= 2, f"{option('classes')} needs two different names or more, such as cat,dog.")
    return distinct


def meaningless(classes: Sequence[str], descriptions: Descriptions | None, encoding: str | None) -> list[str]:
    """Those, such as `0` and `class_b`, that have neither a word of their own nor a description."""
    described = read_descriptions(descriptions, classes, encoding)
    words = {name: _WORD.findall(name.casefold()) for name in classes if name not in described}
    return [name for name, own in words.items() if all(map(_PLACEHOLDER.fullmatch, own))]


def model_from_names(
    classes: list[str], descriptions: Descriptions | None, choice: EncoderChoice, options: Options
) -> Model:
    useless = meaningless(classes, descriptions, options.reading.encoding)
    require(
        not useless,
        f"{first_few(useless)} says nothing of what a photo shows, so it cannot be told by its name. Give names "
        f"such as cat,dog; or describe these with {option('names')}; or fit on labelled photos.",
    )
    blank = with_bands(Dataset.of(EncodedImages([]), "no images"), checked_bands(options.reading.bands))
    blank = replace(blank, value_range=options.reading.black_and_white())
    encoder = choose_encoder(search_space.SECOND_ENCODER if choice is None else choice, blank, options.images)
    require(
        reads_text(encoder),
        f"{option('classes')} needs an encoder that reads text, such as SigLIP or CLIP. Leave out {option('encoder')}.",
    )
    described = read_descriptions(descriptions, classes, options.reading.encoding)
    space = SearchSpace(
        [use_intermediate_layers(encoder, blank)], uses_names=True, descriptions=described, named_classes=classes
    )
    return by_names_alone(space, blank, None, options.seed)


def by_names_alone(space: SearchSpace, data: Dataset, features: FeatureSet | None, seed: int) -> Model:
    """Photos of one class teach nothing yet, so they are only kept."""
    classes = sorted({*space.named_classes, *data.classes})
    vectors = class_vectors(space.encoders[0], classes, space)
    if features is None:
        features, exemplars = FeatureSet(dict.fromkeys(keys_of(space.encoders), vectors[:0])), np.arange(0)
    else:
        exemplars = choose_exemplars(data.targets, seed)
    reference = ReferenceSet.of(data, features, torch.full((len(data), len(classes)), torch.nan), exemplars)
    return Model(
        encoders=tuple(space.encoders),
        classes=classes,
        heads=(Head((OUTPUT_KEY,), Linear.without_bias(_LOGIT_SCALE * vectors[None])),),
        detector=NearestExemplarDetector(vectors, FURTHEST),
        reference=replace(reference, label_sets=data.classes),
        history=History(data.digests),
        learner=ZERO_SHOT,
        calibrated=False,
        settings=space.settings(),
    )


def with_named_classes(model: Model, space: SearchSpace, data: Dataset, features: FeatureSet) -> Model:
    """A class with photos adds what was learned to its name, or it would lose to a like class that has only a name.

    Among those classes the names count only as far as the labelled photos bear them out.
    """
    classes = sorted({*space.named_classes, *model.classes})
    if classes == model.classes:
        return model
    has_photos = torch.tensor([name in model.classes for name in classes])
    by_name = _LOGIT_SCALE * class_vectors(model.encoder, classes, space)
    features = features.to(torch.device("cpu"))
    of_photos, of_names = model.logits(features), features.output @ by_name[has_photos].T
    targets = torch.from_numpy(data.targets)
    share = min(_NAME_SHARES, key=lambda one: float(cross_entropy(of_photos + one * of_names, targets)))

    def merged(learned: Tensor, named: Tensor) -> Tensor:
        named, own = named.clone(), named[has_photos]
        named[has_photos] = learned[0] - learned[0].mean(dim=0) + own.mean(dim=0).lerp(own, share)
        return named[None]

    def widened(head: Head) -> Head:
        weight, bias = head.linear.weight, head.linear.bias
        named = torch.nn.functional.pad(by_name, (0, weight.shape[2] - by_name.shape[1]))
        return Head(head.keys, Linear(merged(weight, named), merged(bias, torch.zeros(len(classes)))))

    unscored = torch.full((len(model.exemplars), len(classes)), torch.nan)
    return replace(
        model,
        classes=classes,
        heads=tuple(map(widened, model.heads)),
        detector=NearestExemplarDetector(by_name / _LOGIT_SCALE, FURTHEST),  # or those classes would all be unfamiliar
        reference=replace(model.reference, label_sets=model.classes, held_out_logits=unscored),
        calibrated=False,
    )
