"""What each effort tries, and what that will cost."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch

from shotgap._utils.messages import count, note, option, require, warn
from shotgap._utils.options.images import ImageOptions
from shotgap.data.dataset import Dataset
from shotgap.encoders.arithmetic import embedding_arithmetic
from shotgap.encoders.choose import EncoderChoice, choose_encoder
from shotgap.encoders.embed import has_cached
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.probe import at_half_size, use_intermediate_layers
from shotgap.encoders.text import reads_text
from shotgap.encoders.trials import trial_image
from shotgap.pipeline.augmentation import AugmentationPlan, plan_augmentation

EFFORTS = ("quick", "normal", "thorough")
SECOND_ENCODER = "google/siglip-base-patch16-224"

_SECONDS_ON_TWO_CORES = (1 / 18, 1 / 6)  # for an image, with AVX-512: DINOv2-small, and SigLIP


@dataclass(frozen=True)
class Ingredients:
    """What the candidates are made of, besides views."""

    effort: str
    encoders: Sequence[Encoder]
    uses_names: bool = False
    descriptions: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by class, in place of its name

    def use_intermediate_layers(self, data: Dataset) -> None:
        for encoder in self.encoders:
            use_intermediate_layers(encoder, data)

    def augmentation(self, data: Dataset) -> AugmentationPlan:
        return AugmentationPlan() if self.effort == "quick" or data.images is None else plan_augmentation(data)


def as_list(encoders: EncoderChoice | Sequence[EncoderChoice]) -> list[EncoderChoice]:
    return list(encoders) if isinstance(encoders, list | tuple) else [encoders]  # type: ignore[list-item]


def check_effort(effort: str) -> None:
    require(effort in EFFORTS, f"{option('effort', effort)} is unknown. Use {', '.join(EFFORTS)}.")


def ingredients_for(
    effort: str,
    asked: EncoderChoice | Sequence[EncoderChoice],
    descriptions: Mapping[str, Sequence[str]],
    data: Dataset,
    image_options: ImageOptions,
    seed: int,
) -> Ingredients:
    """Encoders that the user names are the only ones used, and a size that they name is everyone's."""
    choices = as_list(asked) or [None]
    require(
        len(choices) == 1 or data.images is not None,
        f"Several encoders need images, and these are features. Give {option('encoder')} once, or give the images.",
    )
    if effort == "thorough" and data.images is None:
        warn(f"{option('effort', effort)} needs the images. With features, it is the same as normal.")
    is_thorough = effort == "thorough" and data.images is not None
    if is_thorough and choices == [None]:
        choices.append(SECOND_ENCODER)

    def encoder_for(choice: EncoderChoice, is_halved: bool) -> Encoder:
        encoder = choose_encoder(choice, data, image_options, seed)
        return at_half_size(encoder, choice, data, image_options) if is_halved else encoder

    encoders = [encoder_for(choice, effort == "quick") for choice in choices]
    require(
        not descriptions or (data.images is not None and any(map(reads_text, encoders))),
        f"{option('names')} needs images, and an encoder that reads text. Give {option('effort', 'thorough')} and no "
        f"{option('encoder')}, or add {option('encoder', SECOND_ENCODER)}.",
    )
    effort = "normal" if effort == "thorough" and not is_thorough else effort
    return Ingredients(effort, encoders, is_thorough or bool(descriptions), descriptions)


def announce_cost(ingredients: Ingredients, data: Dataset, device: torch.device) -> None:
    """Where the work takes over a minute on this machine, say so before it starts."""
    if all(has_cached(data, encoder) for encoder in ingredients.encoders):
        return
    first, *others = ingredients.encoders
    seconds = (len(data) + len(ingredients.augmentation(data))) * _seconds_per_image(first, device)
    seconds += len(data) * sum(_seconds_per_image(one, device) for one in others if not has_cached(data, one))
    if seconds > 60:
        note(
            f"This takes about {count(round(seconds / 60), 'minute')} here, less what is in the cache. "
            "If it is interrupted, the same command goes on from what was finished."
        )


def thorough_minutes(data: Dataset) -> float:
    """With the default encoders on two cores, where nothing is cached."""
    first, second = _SECONDS_ON_TWO_CORES
    return ((len(data) + len(plan_augmentation(data))) * first + len(data) * second) / 60


@torch.no_grad()
def _seconds_per_image(encoder: Encoder, device: torch.device) -> float:
    assert encoder.backbone is not None
    encoder.place_on(device)
    pixels = trial_image(encoder.backbone).expand(2, -1, -1, -1)
    with embedding_arithmetic(device):
        started = time.perf_counter()
        encoder(pixels).cpu()
    return (time.perf_counter() - started) / len(pixels)
