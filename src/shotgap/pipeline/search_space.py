"""What a fit may try, at each effort."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from shotgap._utils.messages import note, option, require, warn
from shotgap._utils.options.checked import Options
from shotgap._utils.options.images import Region
from shotgap.data.dataset import Dataset
from shotgap.data.descriptions import Descriptions, read_descriptions
from shotgap.data.label_sets import NO_CLASS
from shotgap.data.leakage import History
from shotgap.data.multi_label import by_rarest_label
from shotgap.encoders.augmentation import AugmentationPlan, plan_augmentation
from shotgap.encoders.choose import EncoderChoice, choose_encoder
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.patch_backbone import patch_backbone_of
from shotgap.encoders.probe import at_half_size
from shotgap.encoders.text import reads_text
from shotgap.inference.answers import DEFAULT_FALSE_POSITIVE_RATE
from shotgap.inference.normal_class import ANOMALY, NormalClass
from shotgap.learners.base import Learner
from shotgap.learners.registry import name_of
from shotgap.model.classifier import FitSettings
from shotgap.pipeline.good_parts import class_named, normal_among

EFFORTS = ("quick", "normal", "thorough")
SECOND_ENCODER = "google/siglip-base-patch16-224"

EncoderChoices = EncoderChoice | Sequence[EncoderChoice]


@dataclass(frozen=True)
class SearchSpace:
    encoders: Sequence[Encoder] = ()  # none where the features are all that is known
    effort: str = "normal"
    learner: str | Learner = "auto"
    uses_names: bool = False  # for a zero-shot head
    descriptions: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by class, in place of its name
    named_classes: Sequence[str] = ()  # those that the model began from, which need no photo
    can_read_names: bool = True  # False where an update lacks the text tower, and goes without it this once
    normal: str | None = None
    is_normal_guessed: bool = False  # from its name
    tiles: int | None = None  # as they were asked for
    searches_resolution: bool = False
    untried_tiles: int | None = None  # the next step of that search, where only its cost stopped it
    recall: Mapping[str, float] = field(default_factory=dict)  # by class
    false_alarms: float = DEFAULT_FALSE_POSITIVE_RATE  # among normal photos
    normal_scores: Sequence[float] = ()  # their anomaly scores while they were held out, once there are patches

    @property
    def histories(self) -> list[History]:
        return [encoder.history for encoder in self.encoders]

    @property
    def region(self) -> Region | None:
        settings = self.encoders[0].resize_settings if self.encoders else None
        return settings.region if settings else None

    def augmentation_for(self, data: Dataset) -> AugmentationPlan:
        if self.effort == "quick" or data.images is None or any(map(patch_backbone_of, self.encoders[:1])):
            return AugmentationPlan()
        return plan_augmentation(by_rarest_label(data))

    def for_classes(self, classes: Sequence[str], guesses_normal: bool = True) -> Self:
        """With its normal class found among them, and its recalls checked."""
        normal = normal_among(classes, self.normal) if guesses_normal or self.normal else None
        named = [*classes, *[ANOMALY] * (normal is not None and ANOMALY not in classes)]
        recall = {class_named(name, named, "recall"): share for name, share in self.recall.items()}
        if is_guessed := self.normal is None and normal is not None and len(classes) > 1:
            note(f"{normal} is taken for the class without defects. For another, give {option('normal')}.")
        return replace(self, normal=normal, is_normal_guessed=is_guessed, recall=recall)

    def for_labels(self, data: Dataset) -> Self:
        """For multi-label data, whose images with no label are the normal ones, unless a label says so."""
        require(
            not self.recall,
            f"{option('recall')} is for one label to an image. Put your own threshold on a label's probability.",
        )
        alone = [name for name in data.label_names if name in data.classes]
        normal = normal_among([*alone, NO_CLASS], self.normal) or (NO_CLASS if NO_CLASS in data.classes else None)
        return replace(self, normal=normal if normal in data.classes else None, is_normal_guessed=self.normal is None)

    def normal_class(self) -> NormalClass | None:
        if self.normal is None:
            return None
        return NormalClass(name=self.normal, false_alarms=self.false_alarms).with_scores(self.normal_scores)

    def settings(self) -> FitSettings:
        texts = {name: list(own) for name, own in self.descriptions.items()}
        learner = name_of(self.learner)
        return FitSettings(
            effort=self.effort,
            learner=learner,
            uses_names=self.uses_names,
            descriptions=texts,
            recall=dict(self.recall),
            normal=self.normal,
            named_classes=list(self.named_classes),
        )


def search_space_for(
    data: Dataset,
    options: Options,
    effort: str,
    encoders: EncoderChoices,
    learner: str | Learner = "auto",
    names: Descriptions | None = None,
) -> SearchSpace:
    """Encoders that the user names are the only ones used, and a size that they name is everyone's."""
    descriptions = read_descriptions(names, data.label_names, options.reading.encoding)
    choices = as_list(encoders) or [None]
    require(
        len(choices) == 1 or data.images is not None,
        f"Several encoders need images, and these are features. Give {option('encoder')} once, or give the images.",
    )
    if effort == "thorough" and data.images is None:
        warn(f"{option('effort', effort)} needs the images. With features, it is the same as normal.")
        effort = "normal"
    if effort == "thorough" and choices == [None]:
        choices.append(SECOND_ENCODER)

    def encoder_for(choice: EncoderChoice) -> Encoder:
        encoder = choose_encoder(choice, data, options.images, options.seed)
        return at_half_size(encoder, choice, data, options.images) if effort == "quick" else encoder

    chosen = list(map(encoder_for, choices))
    require(
        not descriptions or (data.images is not None and any(map(reads_text, chosen))),
        f"{option('names')} needs images, and an encoder that reads text. Give {option('effort', 'thorough')} and no "
        f"{option('encoder')}, or add {option('encoder', SECOND_ENCODER)}.",
    )
    return SearchSpace(
        chosen,
        effort,
        learner,
        effort == "thorough" or bool(descriptions),
        descriptions,
        normal=options.inspection.normal,
        tiles=options.inspection.tiles,
        searches_resolution=effort != "quick"
        and not options.images.image_size
        and options.images.resize in (None, "squash"),
        recall=options.inspection.checked_recall(),
    )


def as_list(encoders: EncoderChoices) -> list[EncoderChoice]:
    return list(encoders) if isinstance(encoders, list | tuple) else [encoders]  # type: ignore[list-item]


def check_effort(effort: str) -> None:
    require(effort in EFFORTS, f"{option('effort', effort)} is unknown. Use {', '.join(EFFORTS)}.")
