"""Out-of-fold answers: of any candidates, on shared folds, for a batch of episodes at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from shotgap.data.dataset import Array, Dataset
from shotgap.learners.base import Learner, Support


class Fold:
    """One round: the rows that a candidate may learn from, and the rows that it must answer."""

    def __init__(self, labelled: Support, is_held_out: Tensor) -> None:
        self.labelled = labelled
        present = labelled.weights > 0
        # Row numbers, (episodes, count), and which of them are no padding.
        self.fitted_rows, self.is_fitted = _rows_where(present & ~is_held_out)
        self.held_out_rows, self.is_held_out = _rows_where(present & is_held_out)

    @cached_property
    def support(self) -> Support:
        labelled, rows = self.labelled, self.fitted_rows
        folds = None if labelled.folds is None else take(labelled.folds, rows)
        return Support.balanced(
            take(labelled.features, rows), take(labelled.labels, rows), labelled.way, self.is_fitted, folds
        )

    @cached_property
    def queries(self) -> Tensor:
        return take(self.labelled.features, self.held_out_rows)

    @cached_property
    def query_labels(self) -> Tensor:
        return take(self.labelled.labels, self.held_out_rows)

    @cached_property
    def is_scored(self) -> Tensor:
        """A held-out row says nothing if no row of its class is left to learn from."""
        return self.is_held_out & take(self.support.class_weights() > 0, self.query_labels)


# From a fold to the logits of its held-out rows: (episodes, rows, way).
# One that has features of its own goes by the fold's row numbers.
FoldAnswerer = Callable[[Fold], Tensor]


def answerer_of(learner: Learner) -> FoldAnswerer:
    return lambda fold: learner(fold.support).logits(fold.queries)


@dataclass(frozen=True)
class OutOfFold:
    """Each row's answer, from a classifier that saw nothing of its fold."""

    answers: Tensor  # (candidates, episodes, rows, way), or with the summary in place of the last axis
    is_scored: Tensor  # (episodes, rows); the other answers mean nothing


@torch.no_grad()
def answer_out_of_fold(
    candidates: Sequence[FoldAnswerer],
    labelled: Support,
    folds: Tensor,
    summary: Callable[[Tensor, Fold], Tensor] | None = None,
) -> OutOfFold:
    """`folds` is (episodes, rows), and a row of fold -1 is never held out.

    A `summary` keeps one number of each row's logits, where all of them would not fit.
    """
    shape = (len(candidates), *folds.shape)
    answers = labelled.features.new_zeros(shape if summary else (*shape, labelled.way))
    is_scored = torch.zeros_like(folds, dtype=torch.bool)
    for number in folds[(labelled.weights > 0) & (folds >= 0)].unique():
        fold = Fold(labelled, folds == number)
        if not fold.is_scored.any():
            continue
        episodes, places = fold.is_held_out.nonzero(as_tuple=True)
        rows = fold.held_out_rows[episodes, places]
        is_scored[episodes, rows] = fold.is_scored[episodes, places]
        for index, candidate in enumerate(candidates):
            logits = candidate(fold)
            answers[index, episodes, rows] = (summary(logits, fold) if summary else logits)[episodes, places]
    return OutOfFold(answers, is_scored)


def take(values: Tensor, rows: Tensor) -> Tensor:
    """Each episode's own rows: (episodes, all rows, ...) and (episodes, count) -> (episodes, count, ...)"""
    return values[torch.arange(len(rows), device=rows.device)[:, None], rows]


def _rows_where(chosen: Tensor) -> tuple[Tensor, Tensor]:
    """Row numbers with the chosen ones in front, cut to the most that any episode chose; and which were chosen."""
    most = max(1, int(chosen.sum(dim=1).max()))
    rows = (~chosen).to(torch.uint8).argsort(dim=1, stable=True)[:, :most]
    return rows, take(chosen, rows)


def support_of(features: Tensor, data: Dataset, folds: Array) -> Support:
    """All the labels as one episode. Where there are groups, any cross-validation inside must keep to the folds."""
    labels = torch.from_numpy(data.targets).to(features.device)[None]
    inner_folds = None if data.group_ids is None else torch.from_numpy(folds).to(labels)[None]
    return Support.balanced(features[None], labels, len(data.classes), folds=inner_folds)


def out_of_fold_logits(candidates: Sequence[FoldAnswerer], labelled: Support, folds: Array) -> Tensor:
    """For one episode, on the CPU: (candidates, rows, classes)."""
    return (
        answer_out_of_fold(candidates, labelled, torch.from_numpy(folds).to(labelled.labels)[None]).answers[:, 0].cpu()
    )
