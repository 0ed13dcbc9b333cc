"""A model with more photos or classes, from what it remembers of the old ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import InputError, cause_of, command, count, first_few, note, option, require, warn
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.options.selection import SelectionOptions
from shotgap.data import leakage
from shotgap.data.class_names import NO_CLASS
from shotgap.data.dataset import Array, Dataset, concatenate
from shotgap.data.near_duplicates.groups import group_near_duplicates
from shotgap.learners.base import Learner, unit_length
from shotgap.learners.registry import is_built_in, name_of
from shotgap.model.model import Model, nearest_distance
from shotgap.model.reference_set import Notes, group_digests, group_names
from shotgap.pipeline.album import with_album
from shotgap.pipeline.augmentation import AUGMENTATIONS, AugmentationPlan
from shotgap.pipeline.building import labelled_blocks, model_of
from shotgap.pipeline.efforts import Ingredients
from shotgap.pipeline.fitting import LEAST_SCORED, Fitted, fit_classifier
from shotgap.pipeline.mixes import Block
from shotgap.pipeline.names import Names, telling_names

_SAME_IMAGE = 1e-4  # a cosine distance, where a format 1 model has only its features to know an image by


@dataclass(frozen=True)
class Update:
    """What an update kept and added, and what a fit on all the photos would have done besides."""

    old_images: int
    new_images: int
    replaced_images: int  # old ones that came again, and now have their new labels
    forgotten_images: int  # old ones that are now labelled as of no class
    new_classes: list[str]
    not_redone: list[str]


class Updated(NamedTuple):
    model: Model
    fitted: Fitted
    data: Dataset  # the old rows and then the new
    leaks: leakage.Leakage
    update: Update


def without_unlearned_outsiders(new: Dataset, old: Model) -> Dataset:
    """An image of no class matters to an update only if the model has it to forget."""
    is_idle = (new.labels == NO_CLASS) & ~np.isin(new.digests, old.fitted_on)
    require(not is_idle.all(), f"Every label is {NO_CLASS}, and the model has none of these images to forget.")
    if is_idle.any():
        note(f"Left out {count(int(is_idle.sum()), 'image')} labelled {NO_CLASS}.")
    return new.select(~is_idle)


def update_model(
    old: Model,
    new: Dataset,
    learner: str | Learner,
    descriptions: Mapping[str, Sequence[str]],
    thumbnails: bool,
    reading: ReadOptions,
    selection: SelectionOptions,
    seed: int,
    device: torch.device,
) -> Updated:
    """`new` is embedded by the first encoder already. The encoders stay as they are, and all else is refitted."""
    require(
        new.images is not None or (len(old.encoders) == 1 and tuple(new.pooled) == old.encoder.pooled_names),
        f"These features lack some of the model's read-outs. "
        f"Give the images, or a file that {command('embed')} wrote with its encoder.",
    )
    not_redone: list[str] = []
    notes = old.memory.notes if old.memory else Notes(effort="normal", learner="auto")
    remembered, read_outs = _remembered(old, not_redone)
    added, outsiders = new.select(new.labels != NO_CLASS), new.select(new.labels == NO_CLASS)
    is_replaced = _come_again(old, remembered, added)
    if replaced := int(is_replaced.sum()):
        note(f"The model has {count(replaced, 'image')} of these already. Each counts once, with its new label.")
    is_forgotten = _come_again(old, remembered, outsiders) & ~is_replaced
    kept = ~(is_replaced | is_forgotten)
    data = concatenate([remembered.select(kept), _as_remembered(added)], None)
    require(len(data.classes) >= 2, "With these labels the model would have one class. A classifier needs two.")
    data = group_near_duplicates(data, reading)

    augmentation = _augmentation(old, replace(data, images=new.images), kept, notes.effort, not_redone)
    blocks = _joined_blocks(old, read_outs, kept, new, augmentation, device)
    if any(_is_tuned_on(old, place) for place in range(1, len(old.encoders))):
        not_redone.append(
            "The tuned backbone stays as it was: it has not learned from the new photos. "
            "Since it learned from the old ones, only the others are scored and calibrate the confidence."
        )
    if learner == "auto":
        learner = _remembered_learner(notes, not_redone)
    descriptions = {name: list(texts) for name, texts in (notes.descriptions | dict(descriptions)).items()}
    uses_names = notes.uses_names or bool(descriptions)
    names = _names(data, old, blocks, descriptions, not_redone) if uses_names else None

    histories = [encoder.history for encoder in old.encoders]
    scorable, leaks = leakage.scorable_rows(data, histories, selection, lambda rows, _: len(rows) >= LEAST_SCORED)
    encoder_names = [encoder.name for encoder in old.encoders]
    fitted = fit_classifier(data, scorable, blocks, learner, seed, augmentation, encoder_names, names)
    if fitted.accuracy is not None and len(unscored := np.setdiff1d(data.labels, data.labels[fitted.scored])):
        warn(f"The accuracy leaves out the classes that have too few images to score: {first_few(unscored)}.")

    notes = Notes(effort=notes.effort, learner=name_of(learner), uses_names=uses_names, descriptions=descriptions)
    model = model_of(
        data, old.encoders, blocks, augmentation, fitted, notes, seed, may_picture=_pictured(old, kept, len(added))
    )
    known_only = np.setdiff1d(old.fitted_on, np.concatenate([data.digests, outsiders.digests]))
    model = replace(model, fitted_on=np.concatenate([data.digests, known_only]))
    model = with_album(model, added, thumbnails, earlier=old)
    new_classes = sorted(set(data.classes) - set(old.classes))
    update = Update(int(kept.sum()), len(added), replaced, int(is_forgotten.sum()), new_classes, not_redone)
    return Updated(model, fitted, data, leaks, update)


def _remembered(model: Model, not_redone: list[str]) -> tuple[Dataset, Tensor]:
    """The old images as rows of features, and all their read-outs side by side."""
    read_outs, targets = model.labelled, model.labelled_targets
    if is_format_1 := read_outs is None or targets is None:
        require(model.blend is None, "This model has not kept the read-outs of its images. Fit on all the photos.")
        read_outs, targets = model.exemplars, model.exemplar_targets
        not_redone.append(
            f"This model is from the first release, which kept the last layer of {len(targets):,} of its "
            f"{count(len(model.fitted_on), 'image')}, and no groups. The new one has no further read-outs either."
        )
    assert read_outs is not None and targets is not None
    groups = model.memory.groups.numpy() if model.memory else np.zeros(len(targets), np.int64)
    data = Dataset.of(
        read_outs[:, : model.width].float().numpy(),
        "features",
        np.array(model.classes)[targets.numpy()],
        paths=(f"the model's image {row + 1}" for row in range(len(targets))),
        groups=group_names(groups),
    )
    return data if is_format_1 else replace(data, digests=model.fitted_on[: len(data)]), read_outs


def _as_remembered(data: Dataset) -> Dataset:
    groups = group_names(group_digests(data))
    return replace(data, features=unit_length(torch.from_numpy(data.matrix)).numpy(), groups=groups)


def _come_again(model: Model, remembered: Dataset, new: Dataset) -> Array:
    """The old rows that the new data holds too."""
    if model.labelled is None and (known := np.isin(new.digests, model.fitted_on)).any():
        return nearest_distance(model.exemplars, unit_length(torch.from_numpy(new.matrix[known]))).numpy() < _SAME_IMAGE
    return np.isin(remembered.digests, new.digests)


def _augmentation(model: Model, data: Dataset, kept: Array, effort: str, not_redone: list[str]) -> AugmentationPlan:
    """That of a fit on all the photos, as far as the old ones and the new can both give it."""
    wanted = Ingredients(effort, model.encoders).augmentation(data)
    if model.memory is None or len(model.memory.views) != len(AUGMENTATIONS):
        if len(wanted):
            not_redone.append(
                "The model has no changed views of its old photos, so none are used. They help with few labels."
            )
        return AugmentationPlan()
    if data.images is None:
        not_redone.append("Features have no changed views, so those of the old photos are dropped too.")
    lacking = np.flatnonzero(~np.isin(np.flatnonzero(kept), model.memory.augmented.numpy()))
    rows = np.setdiff1d(wanted.rows, lacking)
    return replace(wanted, rows=rows) if len(rows) else AugmentationPlan()


def _joined_blocks(
    model: Model, read_outs: Tensor, kept: Array, new: Dataset, augmentation: AugmentationPlan, device: torch.device
) -> list[Block]:
    """The old images and then the new ones that have a class, and the same in each view."""
    added = np.flatnonzero(new.labels != NO_CLASS)
    views, rows, old_images = len(augmentation.views), augmentation.rows, int(kept.sum())
    of_old = torch.from_numpy(np.flatnonzero(kept)[rows[rows < old_images]])
    of_new = replace(augmentation, rows=added[rows[rows >= old_images] - old_images])
    blocks = labelled_blocks(new, model.encoders, of_new, device)

    old_views = read_outs[of_old].repeat(views, 1, 1)  # (views, images, width); only the first encoder sees them
    if views and model.memory:
        remembered = model.memory.views[:, torch.searchsorted(model.memory.augmented, of_old)]
        old_views[:, :, : remembered.shape[2]] = remembered
    widths = [block.rows.shape[1] for block in blocks]
    old_parts = (read_outs[torch.from_numpy(kept)].split(widths, dim=1), old_views.split(widths, dim=2))
    joined = []
    for block, images, viewed in zip(blocks, *old_parts, strict=True):
        new_views = block.rows[len(new) :].unflatten(0, (views, len(of_new.rows)))
        both = torch.cat([unit_length(viewed.to(block.rows)), new_views], dim=1).flatten(0, 1)
        joined.append(replace(block, rows=torch.cat([unit_length(images.to(both)), block.rows[added], both])))
    return joined


def _is_tuned_on(model: Model, place: int) -> bool:
    return bool(np.isin(model.fitted_on, model.encoders[place].history.learned).any())


def _remembered_learner(notes: Notes, not_redone: list[str]) -> str:
    """A stored name may be a plug-in's, and opening a model must never import one."""
    if is_built_in(notes.learner):
        return notes.learner
    not_redone.append(
        f"Your own learner, {notes.learner}, is not stored. To use it again, give it as {option('learner')}."
    )
    return "auto"


def _names(
    data: Dataset,
    model: Model,
    blocks: Sequence[Block],
    descriptions: Mapping[str, Sequence[str]],
    not_redone: list[str],
) -> Names | None:
    try:
        return telling_names(data, model.encoders, blocks, descriptions)
    except InputError as error:  # the part of the encoder that reads text is not stored
        not_redone.append(f"The class names are not used: {cause_of(error)}")
        return None


def _pictured(model: Model, kept: Array, new_images: int) -> Array:
    """The rows of which there can be a thumbnail."""
    has_one = np.ones(len(kept), dtype=bool)
    if model.memory is not None:
        has_one = np.isin(np.arange(len(kept)), model.memory.pictured.numpy())
    return np.concatenate([has_one[kept], np.ones(new_images, dtype=bool)])
