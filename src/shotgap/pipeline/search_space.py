"""What a fit may try, at each effort."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from shotgap._utils.messages import option, require, warn
from shotgap._utils.options.checked import Options
from shotgap.data.dataset import Dataset
from shotgap.data.descriptions import Descriptions, read_descriptions
from shotgap.data.leakage import History
from shotgap.encoders.augmentation import AugmentationPlan, plan_augmentation
from shotgap.encoders.choose import EncoderChoice, choose_encoder
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.probe import at_half_size
from shotgap.encoders.text import reads_text
from shotgap.learners.base import Learner
from shotgap.learners.registry import name_of
from shotgap.model.classifier import FitSettings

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

    @property
    def histories(self) -> list[History]:
        return [encoder.history for encoder in self.encoders]

    def augmentation_for(self, data: Dataset) -> AugmentationPlan:
        return AugmentationPlan() if self.effort == "quick" or data.images is None else plan_augmentation(data)

    def settings(self) -> FitSettings:
        texts = {name: list(own) for name, own in self.descriptions.items()}
        learner = name_of(self.learner)
        return FitSettings(effort=self.effort, learner=learner, uses_names=self.uses_names, descriptions=texts)


def search_space_for(
    data: Dataset,
    options: Options,
    effort: str,
    encoders: EncoderChoices,
    learner: str | Learner = "auto",
    names: Descriptions | None = None,
) -> SearchSpace:
    """Encoders that the user names are the only ones used, and a size that they name is everyone's."""
    descriptions = read_descriptions(names, data.classes, options.reading.encoding)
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
    return SearchSpace(chosen, effort, learner, effort == "thorough" or bool(descriptions), descriptions)


def as_list(encoders: EncoderChoices) -> list[EncoderChoice]:
    return list(encoders) if isinstance(encoders, list | tuple) else [encoders]  # type: ignore[list-item]


def check_effort(effort: str) -> None:
    require(effort in EFFORTS, f"{option('effort', effort)} is unknown. Use {', '.join(EFFORTS)}.")
