"""A class that was renamed for a model, in a table, and whose folders still have the old name."""

from collections import Counter
from dataclasses import replace

import numpy as np

from shotgap._utils.messages import note
from shotgap.data.dataset import Dataset
from shotgap.model.model import Model


def renamed_as_in(model: Model, data: Dataset) -> Dataset:
    """A class that the model lacks takes the name under which the model learned most of its training part."""
    target_of = dict(zip(model.reference.digests.tolist(), model.reference.targets.tolist(), strict=True))
    for old in sorted(set(data.classes) - set(model.classes)):
        digests = data.digests[(data.labels == old) & (data.splits != "test")].tolist()
        for target, size in Counter(target_of[one] for one in digests if one in target_of).most_common(1):
            if 2 * size > len(digests):
                note(f"Read {old} as {model.classes[target]}, the name under which the model learned its images.")
                data = replace(data, labels=np.where(data.labels == old, model.classes[target], data.labels))
    return data
