"""A promised recall. Its threshold is a shift of the head's bias, so any program's argmax gives the label."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import InputError, count, require, warn
from shotgap.data.dataset import Array
from shotgap.inference.normal_class import ANOMALY
from shotgap.metrics.accuracy import row_weights
from shotgap.pipeline.cross_validation import CrossValidation

_ROUNDS = 50  # in which one class's threshold may undo another's
_RUINOUS = 0.5
_MARGIN = 1e-3  # so that the photo that sets a threshold passes it


@dataclass(frozen=True)
class Recall:
    """What one threshold does to the held-out photos. Each pair is without the thresholds, and with them."""

    name: str
    asked: float
    labels: int  # of that class, where a group counts once
    labels_needed: int
    recall: tuple[float | None, ...]
    false_alarms: tuple[float | None, ...]  # normal photos that get another label, or else others that get this one


def recall_shifts(cv: CrossValidation, logits: Tensor) -> Tensor:
    """What to add to each class's logit, so that its held-out photos reach their recall. It is never lowered."""
    shifts = torch.zeros(logits.shape[1])
    for _ in range(_ROUNDS):
        before = shifts.clone()
        for name, asked in cv.space.recall.items():
            is_meant = _classes_meant(name, cv)
            own = (logits + shifts)[torch.from_numpy(is_meant[cv.targets])]
            margins = _margins(own, is_meant).sort().values
            # The conformal quantile: a new photo is as likely to take any rank among the held-out ones.
            things = _things(cv, is_meant)
            missed = max(0, math.floor((things + 1) * (1 - asked) + 1e-9) - 1) * len(margins) // things
            if margins[missed] <= 0:
                shifts[is_meant] += _MARGIN - margins[missed]
        if torch.equal(shifts, before):
            return shifts
    raise InputError(
        f"These recalls cannot all be had: one class's threshold takes the photos of another. "
        f"Ask for fewer or lower ones, or for any defect with {ANOMALY}=0.95."
    )


def check_recall(cv: CrossValidation) -> None:
    for name, asked in cv.space.recall.items():
        labels, needed = _things(cv, _classes_meant(name, cv)), labels_needed(asked)
        require(labels, f"No photo of {name} can be held out. A recall of {asked:g} takes {needed:,} labels of it.")
        if labels < needed:
            warn(
                f"{count(labels, 'label')} of {name} can promise a recall of about {labels / (labels + 1):.2f}, and "
                f"no more. The threshold finds all of them. For {asked:g}, label {needed:,} different ones."
            )
    for one in (one for one in recalls_of(cv) if (one.false_alarms[1] or 0) > _RUINOUS):
        is_meant = _classes_meant(one.name, cv)
        margins = np.where(is_meant[cv.targets], _margins(cv.calibrated_logits(), is_meant), np.inf)
        warn(
            f"A recall of {one.asked:g} for {one.name} costs {one.false_alarms[1]:.0%} false alarms. The hardest photo "
            f"is {cv.scored_data.paths[margins.argmin()]}: check its label. Then add labels, or ask for less."
        )


def labels_needed(recall: float) -> int:
    return math.ceil(recall / (1 - recall) - 1e-9)


def recalls_of(cv: CrossValidation) -> list[Recall]:
    if not cv.space.recall:
        return []
    logits = cv.calibrated_logits()
    both = [own.argmax(dim=1).numpy() for own in (logits, logits + recall_shifts(cv, logits))]
    weights, recalls = row_weights(cv.scored_data), []

    def shares(is_counted: Array, among: Array) -> tuple[float | None, ...]:
        """Of the photos of the classes `among`, those that get a class that is counted."""
        rows = among[cv.targets]
        return tuple(
            float(np.average(is_counted[own[rows]], weights=weights[rows])) if rows.any() else None for own in both
        )

    for name, asked in cv.space.recall.items():
        is_meant = _classes_meant(name, cv)
        is_alarm = is_meant if cv.space.normal in (None, name) else np.array(cv.data.classes) != cv.space.normal
        found, false_alarms = shares(is_meant, is_meant), shares(is_alarm, ~is_alarm)
        recalls.append(Recall(name, asked, _things(cv, is_meant), labels_needed(asked), found, false_alarms))
    return recalls


def _classes_meant(name: str, cv: CrossValidation) -> Array:
    classes = np.array(cv.data.classes)
    return np.asarray(classes == name if name in classes else classes != cv.space.normal)


def _margins(logits: Tensor, is_meant: Array) -> Tensor:
    return logits[:, is_meant].amax(dim=1) - logits[:, ~is_meant].amax(dim=1)


def _things(cv: CrossValidation, is_meant: Array) -> int:
    rows, groups = is_meant[cv.targets], cv.scored_data.group_ids
    return int(rows.sum()) if groups is None else len(np.unique(groups[rows]))
