"""The steps that fit and diagnose share: from loaded data to a fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shotgap._utils.messages import first_few, require, warn
from shotgap._utils.options.checked import Options
from shotgap.data import leakage
from shotgap.data.dataset import Array, Dataset
from shotgap.data.descriptions import Descriptions, read_descriptions
from shotgap.data.near_duplicates.groups import group_near_duplicates
from shotgap.encoders.choose import EncoderChoice
from shotgap.encoders.embed import embed
from shotgap.learners.base import Learner
from shotgap.model.model import Model
from shotgap.pipeline.building import build_model
from shotgap.pipeline.efforts import Ingredients, announce_cost, ingredients_for
from shotgap.pipeline.fitting import LEAST_SCORED, Fitted

EncoderChoices = EncoderChoice | Sequence[EncoderChoice]


@dataclass(frozen=True)
class Labelled:
    """The rows to fit on, under the first encoder."""

    data: Dataset
    scorable: Array
    leaks: leakage.Leakage
    ingredients: Ingredients
    options: Options

    def fit(self, learner: str | Learner = "auto", ingredients: Ingredients | None = None) -> tuple[Model, Fitted]:
        ingredients = ingredients or self.ingredients
        model, fitted = build_model(
            self.data, self.scorable, ingredients, learner, self.options.seed, self.options.device
        )
        unscored = np.setdiff1d(self.data.labels[self.scorable], self.data.labels[fitted.scored])
        if fitted.accuracy is not None and len(unscored):
            warn(f"The accuracy leaves out the classes that have only one image or group: {first_few(unscored)}.")
        return model, fitted


def prepare_labelled(
    data: Dataset, effort: str, encoder: EncoderChoices, names: Descriptions | None, options: Options
) -> Labelled:
    descriptions = read_descriptions(names, data.classes, options.reading.encoding)
    ingredients = ingredients_for(effort, encoder, descriptions, data, options.images, options.seed)
    histories = [one.history for one in ingredients.encoders]
    data = _with_two_classes(leakage.rows_to_fit(data, options.selection.split, histories))
    ingredients.use_intermediate_layers(data)
    announce_cost(ingredients, data, options.device)
    data = _with_two_classes(embed(data, ingredients.encoders[0], options.device, options.reading.skip_bad))
    data = group_near_duplicates(data, options.reading)
    scorable, leaks = leakage.scorable_rows(
        data, histories, options.selection, is_enough=lambda untouched, _: len(untouched) >= LEAST_SCORED
    )
    return Labelled(data, scorable, leaks, ingredients, options)


def _with_two_classes(data: Dataset) -> Dataset:
    require(len(data.classes) >= 2, "A classifier needs two classes. Put each class in a folder of its own.")
    return data
