"""What each effort tries, and what that will cost."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch

from shotgap.classifier import tuning
from shotgap.classifier.augmentation import Augmentation, augmentation_for
from shotgap.classifier.fitting import LEAST_SCORED
from shotgap.data.collection import Collection
from shotgap.encoders.arithmetic import embedding_arithmetic
from shotgap.encoders.choose import EncoderChoice, choose_encoder
from shotgap.encoders.embedding import has_cached
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.probing import at_half_size, read_further
from shotgap.encoders.text import reads_text
from shotgap.encoders.trials import trial_image
from shotgap.episodes.folds import fold_count
from shotgap.messages import command, count, note, option, require, warn
from shotgap.options.images import ImageOptions

EFFORTS = ("quick", "normal", "thorough")
SECOND_ENCODER = "google/siglip-base-patch16-224"

_TRAINING_COST = 2.3  # of an image, in forward passes
_SECONDS_ON_TWO_CORES = (1 / 9, 1 / 3, 1 / 36)  # for an image: DINOv2-small, SigLIP, and DINOv2-small at half size


@dataclass(frozen=True)
class Ingredients:
    """What the candidates are made of, besides views."""

    effort: str
    encoders: Sequence[Encoder]
    to_tune: Encoder | None = None
    uses_names: bool = False
    descriptions: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by class, in place of its name

    def read_further(self, data: Collection) -> None:
        for encoder in filter(None, [*self.encoders, self.to_tune]):
            read_further(encoder, data)

    def augmentation(self, data: Collection) -> Augmentation:
        return Augmentation() if self.effort == "quick" or data.images is None else augmentation_for(data)


def as_list(encoders: EncoderChoice | Sequence[EncoderChoice]) -> list[EncoderChoice]:
    return list(encoders) if isinstance(encoders, list | tuple) else [encoders]  # type: ignore[list-item]


def check_effort(effort: str) -> None:
    require(effort in EFFORTS, f"{option('effort', effort)} is unknown. Use {', '.join(EFFORTS)}.")


def ingredients_for(
    effort: str,
    asked: EncoderChoice | Sequence[EncoderChoice],
    descriptions: Mapping[str, Sequence[str]],
    data: Collection,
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
    to_tune = encoder_for(choices[0], True) if is_thorough and _can_tune(encoders[0], data) else None
    effort = "normal" if effort == "thorough" and not is_thorough else effort
    return Ingredients(effort, encoders, to_tune, is_thorough or bool(descriptions), descriptions)


def _can_tune(encoder: Encoder, data: Collection) -> bool:
    if encoder.backbone is None or not encoder.backbone.is_pretrained:
        return False
    if len(data) > tuning.MOST_IMAGES:
        note(f"To tune on over {tuning.MOST_IMAGES:,} images, run {command('train')} with {option('lora', True)}.")
    return len(data) <= tuning.MOST_IMAGES


def announce_cost(ingredients: Ingredients, data: Collection, device: torch.device) -> None:
    """Where the work takes over a minute on this machine, say so before it starts."""
    if ingredients.to_tune is None and all(has_cached(data, encoder) for encoder in ingredients.encoders):
        return
    first = _seconds_per_image(ingredients.encoders[0], device)
    further = [_seconds_per_image(one, device) for one in ingredients.encoders[1:] if not has_cached(data, one)]
    tuned = 0.0 if ingredients.to_tune is None else _seconds_per_image(ingredients.to_tune, device)
    seconds = _seconds(data, len(ingredients.augmentation(data)), first, sum(further), tuned)
    if seconds > 60:
        note(
            f"This takes about {count(round(seconds / 60), 'minute')} here, less what is in the cache. "
            "If it is interrupted, the same command goes on from what was finished."
        )


def thorough_minutes(data: Collection) -> float:
    """With the default encoders on two cores, where nothing is cached."""
    return _seconds(data, len(augmentation_for(data)), *_SECONDS_ON_TWO_CORES) / 60


def _seconds(data: Collection, views: int, first: float, further: float, tuned: float) -> float:
    """From the seconds that an image takes in the first encoder, in the others, and in the one that is tuned."""
    seconds = (len(data) + views) * first + len(data) * further
    if len(data) > tuning.MOST_IMAGES or len(data) - len(data.classes) < LEAST_SCORED // 2:
        return seconds
    stages = 1 + len(tuning.tuning_recipe(len(data)).betas)
    passes = _TRAINING_COST * tuning.images_shown(len(data)) + stages * len(data)
    return seconds + (1 + fold_count(data.targets, data.group_ids)) * passes * tuned


@torch.no_grad()
def _seconds_per_image(encoder: Encoder, device: torch.device) -> float:
    assert encoder.backbone is not None
    encoder.place_on(device)
    pixels = trial_image(encoder.backbone).expand(2, -1, -1, -1)
    with embedding_arithmetic(device):
        started = time.perf_counter()
        encoder(pixels).cpu()
    return (time.perf_counter() - started) / len(pixels)
