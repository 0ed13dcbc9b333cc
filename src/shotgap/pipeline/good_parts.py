"""Which class is the one without defects, and how unlike the others its own held-out photos are."""

from collections.abc import Sequence

import numpy as np

from shotgap._utils.messages import first_few, option, require
from shotgap.data.dataset import Array, Dataset, text_array
from shotgap.encoders.feature_set import FeatureSet, score_key
from shotgap.encoders.patch_gaussian import scores_in
from shotgap.inference.normal_class import says_normal


def normal_among(classes: Sequence[str], asked: str | None) -> str | None:
    """The one that was asked for, or else the only one, or the only one that is named like it."""
    if asked is not None:
        return class_named(asked, classes, "normal")
    plain = classes if len(classes) == 1 else list(filter(says_normal, classes))
    return plain[0] if len(plain) == 1 else None


def class_named(asked: object, classes: Sequence[str], keyword: str) -> str:
    name = str(text_array([asked])[0])
    require(
        name in classes, f"{option(keyword)} names {name}, which is no class. The classes are {first_few(classes)}."
    )
    return name


def scores_of(rows: Array, data: Dataset, features: FeatureSet) -> list[float]:
    """The highest in each group. One part under five lights says no more of the next part than one photo does."""
    key = score_key(features.keys)
    assert key is not None
    scores = scores_in(features.pooled[key]).numpy()[rows]
    things = (np.arange(len(data)) if data.group_ids is None else data.group_ids)[rows]
    return [max(float(scores[things == thing].max()), 1e-6) for thing in np.unique(things)]
