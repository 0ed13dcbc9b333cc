"""A trial of what the model does not see: what a crop cuts off, what shrinking blurs, and finer tiles."""

from dataclasses import dataclass, replace

import torch

from shotgap._utils.messages import note, silenced
from shotgap._utils.options.checked import Options
from shotgap.encoders.choose import EncoderChoice
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.extract import extract_features
from shotgap.encoders.patch_backbone import patch_backbone_of
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.encoders.tiles import FULL_RESOLUTION
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.fit import with_patches
from shotgap.pipeline.resolution import TILES_IN_ALL, WORTH_LOOKING, typical_size
from shotgap.pipeline.search_space import search_space_for
from shotgap.pipeline.trial import MOST_PHOTOS, Mistakes, trial_rows


@dataclass(frozen=True, eq=False)
class DetailTrial:
    """The same photos under the same folds, as the model sees them and as a fit without the user's limits would."""

    cv: CrossValidation  # of the latter
    own: Mistakes
    other: Mistakes
    photo_size: tuple[float, float]
    seen: str  # by the model, in words
    then_seen: str
    tiles: int | None  # that a fit must be told to use


def try_more_detail(cv: CrossValidation, encoder: EncoderChoice, options: Options) -> DetailTrial | None:
    """None where nothing is left to see. `encoder` is the model's first, as it was named."""
    if cv.data.images is None or cv.accuracy is None or 1 - cv.accuracy.mean < WORTH_LOOKING:
        return None
    whole, tiles = cv.space.encoders[0], cv.space.untried_tiles
    size, is_limited = typical_size(cv.data, whole), cv.space.tiles is not None or not cv.space.searches_resolution
    if not (is_limited or tiles):
        return None
    rows = trial_rows(cv.data.targets, cv.scored, cv.folds, cv.seed, min(MOST_PHOTOS, TILES_IN_ALL // (tiles or 1)))
    sample, device = cv.data.select(rows), options.device
    own = CrossValidation(sample, cv.features.to(torch.device("cpu")).select(rows).to(device), cv.space, cv.seed)
    if not own.is_calibrated:
        return None

    unlimited = replace(options, images=replace(options.images, image_size=None, resize=None))
    with silenced():
        space = search_space_for(sample, unlimited, "normal", encoder)
    space = replace(space, normal=cv.space.normal if cv.space.normal in sample.classes else None, tiles=tiles)
    if not (tiles or cv.space.tiles is not None or _loses_pixels(whole, size)):
        return None
    note(f"Trying more detail on {len(sample)} photos.")
    features = extract_features(sample, [use_intermediate_layers(space.encoders[0], sample)], device)[1]
    features, space = with_patches(sample, features, space, own.scorable, options)
    other = CrossValidation(sample, features.to(device), space, cv.seed)
    finest, then_finest = (one.encoders[-1 if patch_backbone_of(one.encoders[-1]) else 0] for one in (cv.space, space))
    if (finest.resize_settings, finest.pooled_names) == (then_finest.resize_settings, then_finest.pooled_names):
        return None
    mistakes = Mistakes.of(own), Mistakes.of(other)
    return DetailTrial(other, *mistakes, size, _in_words(finest), _in_words(then_finest), tiles)


def _loses_pixels(encoder: Encoder, size: tuple[float, float]) -> bool:
    assert encoder.resize_settings is not None
    return encoder.resize_settings.resize == "crop" or max(size) > FULL_RESOLUTION * encoder.resize_settings.size


def _in_words(encoder: Encoder) -> str:
    assert encoder.resize_settings is not None
    (height, width, _), patched = encoder.resize_settings.shape, patch_backbone_of(encoder)
    part = {"crop": "only the centre", "pad": "the padded frame"}.get(encoder.resize_settings.resize, "the whole frame")
    return f"{'each patch of ' if patched else ''}{part} at {width} by {height} pixels"
