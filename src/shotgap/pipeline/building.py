"""From labelled images to a `Model`: what is embedded, and what a model keeps of its images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import count, note
from shotgap.data.dataset import Array, Dataset, rows_by
from shotgap.encoders.embed import embed, embed_augmented
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.pooling import OUTPUT
from shotgap.inference.answers import DEFAULT_FALSE_POSITIVE_RATE
from shotgap.learners.base import Learner, Linear, unit_length
from shotgap.learners.registry import name_of
from shotgap.model.mahalanobis import Familiarity, small_folds
from shotgap.model.model import Model, nearest_distance
from shotgap.model.reference_set import Memory, Notes, group_digests
from shotgap.pipeline.augmentation import AugmentationPlan
from shotgap.pipeline.efforts import Ingredients
from shotgap.pipeline.fitting import Fitted, fit_classifier
from shotgap.pipeline.mixes import Block
from shotgap.pipeline.names import telling_names

_EXEMPLARS = 32  # for each class
_MOST_PICTURED = 2000


def labelled_blocks(
    first: Dataset, encoders: Sequence[Encoder], augmentation: AugmentationPlan, device: torch.device
) -> list[Block]:
    """`first` is the data under the first encoder. Only that one sees views; a second gains little from them."""
    views, augmented = augmentation.views if len(augmentation) else (), first.select(augmentation.rows)
    if views:
        which = "each image" if len(augmented) == len(first) else count(len(augmented), "image")
        note(f"With so few labels, {count(len(views), 'changed view')} of {which} are used too.")
    blocks = []
    for place, encoder in enumerate(encoders):
        if place == 0:
            embedded = [first, *(embed_augmented(augmented, encoder, view, device) for view in views)]
        else:
            note(f"Then {encoder.name}.")
            whole = embed(first, encoder, device)
            embedded = [whole, *[whole.select(augmentation.rows)] * len(views)]
        for name in (OUTPUT, *embedded[0].pooled):
            matrices = [one.matrix if name == OUTPUT else one.pooled[name] for one in embedded]
            blocks.append(Block(place, name, unit_length(torch.from_numpy(np.concatenate(matrices)).to(device))))
    return blocks


def build_model(
    data: Dataset,
    scorable: Array,
    ingredients: Ingredients,
    learner: str | Learner,
    seed: int,
    device: torch.device,
) -> tuple[Model, Fitted]:
    """`data` is embedded by the first encoder already."""
    encoders, augmentation = list(ingredients.encoders), ingredients.augmentation(data)
    blocks = labelled_blocks(data, encoders, augmentation, device)
    names = telling_names(data, encoders, blocks, ingredients.descriptions) if ingredients.uses_names else None
    encoder_names = [encoder.name for encoder in encoders]
    fitted = fit_classifier(data, scorable, blocks, learner, seed, augmentation, encoder_names, names)

    notes = Notes(
        effort=ingredients.effort,
        learner=name_of(learner),
        uses_names=ingredients.uses_names,
        descriptions={name: list(texts) for name, texts in ingredients.descriptions.items()},
    )
    return model_of(data, encoders, blocks, augmentation, fitted, notes, seed), fitted


def model_of(
    data: Dataset,
    encoders: Sequence[Encoder],
    blocks: Sequence[Block],
    augmentation: AugmentationPlan,
    fitted: Fitted,
    notes: Notes,
    seed: int,
    may_picture: Array | None = None,
) -> Model:
    """The fit, and what a model keeps of its images. `may_picture` marks the rows that its album should prefer."""
    images, rng = len(data), np.random.default_rng(seed)
    shuffled = [rng.permutation(rows) for rows in rows_by(data.targets)]
    kept = np.concatenate([np.sort(rows[:_EXEMPLARS]) for rows in shuffled])
    if may_picture is not None:
        shuffled = [rows[may_picture[rows]] if may_picture[rows].any() else rows for rows in shuffled]
    each = int(np.clip(_MOST_PICTURED // len(data.classes), 1, _EXEMPLARS))
    pictured = np.sort(np.concatenate([rows[:each] for rows in shuffled]))

    first_encoders = blocks[: 1 + len(encoders[0].pooled_names)]
    read_outs = [block.rows[:images].cpu() for block in first_encoders]
    views = torch.cat([block.rows[images:].half() for block in first_encoders], dim=1).cpu()
    familiarity = None
    if fitted.calibrated:
        familiarity = Familiarity.of(read_outs, data.targets, small_folds(data, seed), fitted.scored)
    model = Model(
        encoders=tuple(encoders),
        classes=data.classes,
        learner=fitted.learner,
        head=fitted.plain.classifier,
        scale=fitted.plain.scale,
        calibrated=fitted.calibrated,
        exemplars=read_outs[0][kept],
        exemplar_targets=torch.from_numpy(data.targets[kept]),
        unfamiliar_distance=_unfamiliar_distance(read_outs[0], data, kept, fitted),
        fitted_on=data.digests,
        labelled=torch.cat([block.rows[:images].half() for block in blocks], dim=1).cpu(),
        labelled_targets=torch.from_numpy(data.targets),
        familiarity=familiarity,
        memory=Memory(
            notes,
            groups=torch.from_numpy(group_digests(data)),
            views=views.view(len(augmentation.views), len(augmentation.rows), views.shape[1]),
            augmented=torch.from_numpy(augmentation.rows),
            pictured=torch.from_numpy(pictured),
            held_out_logits=_held_out_logits(fitted, pictured, len(data.classes)),
        ),
    )
    if fitted.blend is not None:
        classifier, scale = fitted.blend.classifier, fitted.blend.scale
        model = replace(model, blend=Linear(scale * classifier.weight, scale * classifier.bias))
    return model


def _held_out_logits(fitted: Fitted, rows: Array, classes: int) -> Tensor:
    logits = torch.full((len(rows), classes), torch.nan)
    if fitted.held_out_logits is not None:
        is_scored, places = fitted.scored[rows], (np.cumsum(fitted.scored) - 1)[rows]
        scale = (fitted.blend or fitted.plain).scale
        logits[torch.from_numpy(is_scored)] = scale * fitted.held_out_logits[places[is_scored]].cpu().float()
    return logits


def _unfamiliar_distance(features: Tensor, data: Dataset, kept: Array, fitted: Fitted) -> float:
    """How far held-out images lie from the other folds' exemplars; failing that, how far apart classes lie."""
    sides, rows = (fitted.folds, fitted.scored) if fitted.calibrated else (data.targets, np.ones(len(data), dtype=bool))
    distances = torch.cat(
        [
            nearest_distance(features[rows & (sides == side)], features[kept[sides[kept] != side]])
            for side in np.unique(sides[rows])
        ]
    )
    return float(
        np.quantile(distances.numpy(), 1 - DEFAULT_FALSE_POSITIVE_RATE if fitted.calibrated else 0.5, method="higher")
    )
