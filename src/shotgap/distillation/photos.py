"""The photos that a student learns from and is judged on, with the teacher's answers for them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from shotgap._utils.messages import command, count, first_few, note, option, require, silenced, warn
from shotgap._utils.options.checked import Options
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import UNLABELLED, Array, Dataset, chained
from shotgap.data.load import with_copies_grouped
from shotgap.data.multi_label import by_rarest_label
from shotgap.data.near_duplicates.groups import group_near_duplicates
from shotgap.metrics.folds import partition
from shotgap.model.classifier import Classifier
from shotgap.model.input_features import InputBatch, cached_features
from shotgap.model.reference_set import group_digests, group_names

MOST_UNLABELLED = 5000  # their pixels take 750 MB

_LEAST = 20  # photos
_LEAST_OF_A_CLASS = 3
_PARTS = 6  # one of which is held out
_MOST_HELD_OUT = 500
_MANY_UNFAMILIAR = 0.2


@dataclass(frozen=True, eq=False)
class Photos:
    data: Dataset  # a photo that came with no label has the teacher's answer
    is_labelled: Array
    is_held_out: Array
    teacher_logits: Tensor

    @classmethod
    def of(cls, teacher: Classifier, unlabelled: Dataset, labelled: Dataset | None, options: Options) -> Self:
        data = _joined(unlabelled, labelled, options.seed)
        data = replace(data, groups=group_names(group_digests(data)))  # as the teacher's own photos name theirs
        data, features = cached_features(data, teacher.encoders, options.device, skip_bad=True)
        logits = teacher.logits(features)
        answers = teacher.answer(InputBatch(data, features, {}), logits)
        is_labelled = data.labels != UNLABELLED
        labels = np.where(is_labelled, data.labels, teacher.decide(answers.probabilities)[0])
        data = replace(data, labels=labels, is_multi_label=teacher.is_multi_label)
        kept = np.flatnonzero(~_strangers(np.asarray(answers.unfamiliar(None)), is_labelled))
        data, is_labelled = data.select(kept), is_labelled[kept]
        _require_enough(teacher, data)
        with silenced():  # what it says is of labels, and most of these are guesses
            data = _with_copies_together(data, options.reading)
        held_out = _held_out(data, is_labelled, options.seed)
        return cls(replace(data, features=None, pooled={}), is_labelled, held_out, logits[kept])

    @property
    def trained_on(self) -> Array:
        return np.flatnonzero(~self.is_held_out)

    def targets(self, teacher: Classifier) -> Tensor:
        """(photos, classes): the label where there is one, and else the teacher's probabilities."""
        truths, answers = teacher.indicators_of(self.data.labels), teacher.probabilities(self.teacher_logits)
        return torch.where(torch.from_numpy(self.is_labelled[:, None]), torch.from_numpy(truths).float(), answers)


def _joined(unlabelled: Dataset, labelled: Dataset | None, seed: int) -> Dataset:
    """Each photo once, and with its label if it has one."""
    rows = np.sort(np.unique(unlabelled.digests, return_index=True)[1])
    rows = rows if labelled is None else rows[~np.isin(unlabelled.digests[rows], labelled.digests)]
    if len(rows) > MOST_UNLABELLED:
        note(f"Took a random {MOST_UNLABELLED:,} of the {len(rows):,} unlabelled photos.")
        rows = np.sort(np.random.default_rng(seed).permutation(rows)[:MOST_UNLABELLED])
    blank = replace(unlabelled.select(rows), labels=np.full(len(rows), UNLABELLED))
    if labelled is None:
        return blank
    return chained([labelled.select(np.sort(np.unique(labelled.digests, return_index=True)[1])), blank])


def _with_copies_together(data: Dataset, reading: ReadOptions) -> Dataset:
    """They are sought across the classes, since the teacher may answer two copies of a photo differently."""
    as_one_class = replace(data, labels=np.full(len(data), "photo"), is_multi_label=False)
    return group_near_duplicates(replace(data, groups=with_copies_grouped(as_one_class, reading).groups), reading)


def _strangers(is_unfamiliar: Array, is_labelled: Array) -> Array:
    """A student that learned them as of some class would no longer flag their like."""
    strangers = np.asarray(is_unfamiliar & ~is_labelled)
    left_out = f"Left out {count(int(strangers.sum()), 'unlabelled photo')} that the model finds unfamiliar."
    if strangers.sum() > _MANY_UNFAMILIAR * (~is_labelled).sum():
        warn(f"{left_out} So many are a sign of a shift or a new class: give them to {command('diagnose')} as new.")
    elif strangers.any():
        note(left_out)
    return strangers


def _require_enough(teacher: Classifier, data: Dataset) -> None:
    least = max(_LEAST, _LEAST_OF_A_CLASS * len(teacher.classes))
    require(
        len(data) >= least,
        f"There are too few photos to distil from: {len(data)}, where it takes {least}, and does well from 50 a class. "
        "Add unlabelled photos from where the model will run.",
    )
    lacking = [name for name in teacher.classes if name not in data.label_names]
    require(
        not lacking,
        f"The model takes none of these photos for {first_few(lacking)}, so a student could not learn that. "
        f"Add such photos, unlabelled or as {option('labelled')}.",
    )


def _held_out(data: Dataset, is_labelled: Array, seed: int) -> Array:
    """A like share of the labelled and of the others, in whole groups. Each class keeps a photo to learn from."""
    kinds = by_rarest_label(data).targets
    strata = np.unique(kinds + is_labelled * (kinds.max() + 1), return_inverse=True)[1]
    parts = max(_PARTS, len(data) // _MOST_HELD_OUT)
    part_of = partition(strata, data.group_ids, parts, np.random.default_rng(seed))
    is_held_out = part_of == parts - 1  # the largest groups go into the first parts
    things = np.arange(len(data)) if data.group_ids is None else data.group_ids
    is_held_out &= ~np.isin(things, things[~np.isin(kinds, kinds[~is_held_out])])
    require(
        is_held_out.sum() >= _LEAST // _PARTS,
        "Nearly all these photos are copies, bursts or of one patient, so none can be held out to judge a student. "
        "Add photos of other things.",
    )
    return np.asarray(is_held_out)
