"""Whether a fit looks at patches, and in how many tiles: each step doubles the resolution, for as long as that pays."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from shotgap._utils.messages import option, require
from shotgap.data.dataset import Array, Dataset
from shotgap.data.survey import sizes_of
from shotgap.encoders.backbones.pixels import Pixels
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.feature_set import FeatureSet
from shotgap.encoders.patch_backbone import PatchBackbone
from shotgap.encoders.tiles import FULL_RESOLUTION, Tiling
from shotgap.metrics.folds import cross_fit_folds, most_shots
from shotgap.pipeline.cross_validation import CrossValidation
from shotgap.pipeline.patch_features import patch_features
from shotgap.pipeline.search_space import SearchSpace
from shotgap.pipeline.trial import Mistakes, trial_rows

STEPS = (1, 4, 16, 64, 256)  # about so many tiles
TILES_IN_ALL = 5000  # the most that a step beyond the usual may take: a few minutes on two cores
WORTH_LOOKING = 0.05  # the least error

_USUAL_TILES, _THOROUGH_TILES = 16, 64  # a photo, however many photos there are
_UNTESTED_SHRINK = 3.0  # where no label can say how small the defects are
_NEARLY = 1.25  # errors within this factor of each other are alike
_SIZES_SEEN = 24


class Choice(NamedTuple):
    backbone: PatchBackbone | None  # None where the whole frame does as well
    untried_tiles: int | None = None  # the next step, if only its cost stopped the search


def shows_patches(encoder: Encoder) -> bool:
    return encoder.backbone is not None and bool(encoder.pooled_names)


def typical_size(data: Dataset, encoder: Encoder) -> tuple[float, float]:
    """The width and height of what is looked at. Most photos are no larger."""
    assert encoder.resize_settings is not None
    region = encoder.resize_settings.region
    width, height = region[2:] if region else np.quantile(sizes_of(data, _SIZES_SEEN) or [(1, 1)], 0.75, axis=0)
    return float(width), float(height)


def untested_patches(data: Dataset, space: SearchSpace) -> PatchBackbone:
    """Where nothing can be compared: in the tiles that were asked for, or in as many as the photos' size suggests."""
    whole = space.encoders[0]
    require(
        data.images is not None
        and whole.backbone
        and (shows_patches(whole) or isinstance(whole.backbone.network, Pixels)),
        f"A detector and {option('tiles')} look at patches, so they need the images, and an encoder that shows its "
        "layers, as the default one does. For a classifier, put each class in a folder of its own.",
    )
    assert whole.backbone is not None
    start, size = PatchBackbone.of(whole.backbone), typical_size(data, whole)
    if space.tiles or space.effort == "thorough":
        return start.in_tiles(start.tiling.about(space.tiles or _THOROUGH_TILES, size))
    if not space.searches_resolution:
        return start
    return start.in_tiles(
        min(start.tiling.covering(size, _UNTESTED_SHRINK), start.tiling.about(_USUAL_TILES, size), key=len)
    )


def choose_patches(
    data: Dataset, features: FeatureSet, space: SearchSpace, scorable: Array, seed: int, device: torch.device
) -> Choice:
    whole, normal = space.encoders[0], space.normal
    if space.tiles is not None:
        return Choice(untested_patches(data, space) if space.tiles else None)
    if data.images is None or whole.backbone is None or not shows_patches(whole):
        return Choice(None)
    size = typical_size(data, whole)
    if normal is None and (not space.searches_resolution or max(size) <= FULL_RESOLUTION * whole.backbone.size):
        return Choice(None)
    if (cv := _trial_of_whole_frame(data, features, scorable, seed, device)) is None:
        return Choice(None if normal is None else untested_patches(data, space))
    of_whole = Mistakes.of(cv)
    if normal is None and of_whole.error < WORTH_LOOKING:
        return Choice(None)

    start = PatchBackbone.of(whole.backbone)
    steps = (
        {start.tiling.about(step, size): step for step in STEPS[::-1]}
        if space.searches_resolution
        else {start.tiling: 1}
    )
    tried, untried = _search(start, steps, cv, of_whole, space, len(data), device)
    tiling = _best_of(tried, cv, of_whole)
    mistakes = tried[tiling]
    if normal is None:
        pays = mistakes.are_clearly_fewer(of_whole) or _NEARLY * mistakes.expected_error < of_whole.expected_error
    else:
        pays = not (space.is_normal_guessed and of_whole.are_clearly_fewer(mistakes))
    # A second look at each place evens out how the network happened to see it, at twice the time.
    turns = space.searches_resolution and mistakes.error > 0 and steps[tiling] <= _USUAL_TILES
    return Choice(start.in_tiles(replace(tiling, is_turned_too=turns)) if pays else None, untried)


def _search(
    start: PatchBackbone,
    steps: dict[Tiling, int],
    cv: CrossValidation,
    of_whole: Mistakes,
    space: SearchSpace,
    photos: int,
    device: torch.device,
) -> tuple[dict[Tiling, Mistakes], int | None]:
    """It goes on while the last step gained; or while all is little better than guessing, as a tiny defect makes it."""
    tried, usual = dict[Tiling, Mistakes](), _THOROUGH_TILES if space.effort == "thorough" else _USUAL_TILES
    for tiling in sorted(steps, key=len):
        if steps[tiling] > usual and len(tiling) * photos > TILES_IN_ALL:
            return tried, steps[tiling]
        tried[tiling] = latest = _try_patches(start.in_tiles(tiling), cv, space.normal, device)
        best = min(tried.values(), key=lambda one: one.expected_error)
        gained = best is latest and best.expected_error < _NEARLY * of_whole.expected_error
        if not best.error or not (gained or _are_poor(cv, best, of_whole)):
            break
    return tried, None


def _best_of(tried: dict[Tiling, Mistakes], cv: CrossValidation, of_whole: Mistakes) -> Tiling:
    """Finer tiles do better on new photos more often than a trial of a few can show, so they win a near tie."""
    best, finest = min(tried, key=lambda one: tried[one].expected_error), max(tried, key=len)
    is_near = tried[finest].expected_error < _NEARLY * tried[best].expected_error
    return finest if is_near and not _are_poor(cv, tried[best], of_whole) else best


def _are_poor(cv: CrossValidation, *trials: Mistakes) -> bool:
    return min(one.error for one in trials) > (1 - 1 / len(cv.scored_data.classes)) / 2


def _trial_of_whole_frame(
    data: Dataset, features: FeatureSet, scorable: Array, seed: int, device: torch.device
) -> CrossValidation | None:
    """None where too few photos can be scored to compare anything."""
    folds = cross_fit_folds(data.targets, data.group_ids, seed)
    scored = (most_shots(data.targets, folds) > 0)[data.targets] & scorable
    if len(np.unique(data.targets[scored])) < 2:
        return None
    rows = trial_rows(data.targets, scored, folds, seed)
    cv = CrossValidation(data.select(rows), features.select(rows).to(device), SearchSpace(), seed)
    return cv if cv.is_calibrated else None


def _try_patches(backbone: PatchBackbone, like: CrossValidation, normal: str | None, device: torch.device) -> Mistakes:
    """On the photos and folds of that cross-validation."""
    normal = normal if normal in like.data.classes else None
    learned = patch_features(backbone, like.data, like.folds, normal, device, nested=False)
    features = learned.added_to(FeatureSet({}), 0).to(device)
    return Mistakes.of(CrossValidation(like.data, features, SearchSpace(normal=normal), like.seed))
