"""Candidates: the linear heads that a fit tries."""

from collections.abc import Callable
from dataclasses import dataclass, field

from shotgap.encoders.augmentation import Augmentation, AugmentationPlan
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureSet
from shotgap.learners.base import Learner
from shotgap.learners.registry import learner_for_any_width, name_of
from shotgap.model.feature_groups import FeatureGroup, feature_groups, group_of_all
from shotgap.pipeline.search_space import SearchSpace
from shotgap.pipeline.zero_shot import ZERO_SHOT, ZeroShot

LEARNERS_TRIED = ("lda@0.1", "lda@0.9", "rr@0.1", "pn")  # under `auto`

_SIMPLEST_LEARNERS = ("rr@0.1", "pn")  # LDA magnifies whatever is steady within a class, such as the light
_BASELINE_LEARNER, _RIVAL_LEARNER = "rr@1", "lda@0.9"  # where the labels are too few to choose by


@dataclass(frozen=True)
class Candidate:
    """A whole way to make a linear head."""

    group: FeatureGroup
    augmentations: tuple[Augmentation, ...]
    learner: str
    learn: Learner = field(compare=False)
    is_expected: bool = False  # to do well, as patches are where there is a normal class

    @property
    def complexity(self) -> int:
        """0 for a simple learner on the last layer, 1 for any other on it, and 2 for one that reads further layers."""
        if self.is_expected:
            return 0
        if not self.group.is_last_layers:
            return 2
        return int(bool(self.augmentations) or self.learner not in _SIMPLEST_LEARNERS)

    @property
    def mirrors(self) -> bool:
        return any(one.mirrored for one in self.augmentations)

    @property
    def turns(self) -> bool:
        return any(one.turned for one in self.augmentations)

    @property
    def is_zero_shot(self) -> bool:
        return self.learner == ZERO_SHOT

    @property
    def reads_only_output(self) -> bool:
        return self.group.keys == (OUTPUT_KEY,) and not self.is_zero_shot


Filter = Callable[[Candidate], bool]


def any_candidate(_: Candidate) -> bool:
    return True


def every_candidate(features: FeatureSet, space: SearchSpace) -> list[Candidate]:
    """Each learner on each feature group, with each set of augmentations that the group's encoders have."""
    return [
        _candidate(group, augmentations, learner, features, space)
        for group in feature_groups(features.keys, [encoder.name for encoder in space.encoders])
        for augmentations in (_augmentation_sets(features.plan) if 0 in group.encoders else [()])
        for learner in (LEARNERS_TRIED if space.learner == "auto" else [space.learner])
    ]


def baselines(features: FeatureSet, space: SearchSpace) -> list[Candidate]:
    """What needs no choosing: one learner on the first encoder's output, on every encoder's, and on any patches."""
    learner = _BASELINE_LEARNER if space.learner == "auto" else space.learner
    groups = [group for group in feature_groups(features.keys) if group.is_last_layers or group.reads_patches]
    return [_candidate(group, (), learner, features, space) for group in groups]


def rival(features: FeatureSet, space: SearchSpace) -> Candidate:
    """The one that a few scored images can weigh against the baseline."""
    learner = _RIVAL_LEARNER if space.learner == "auto" else space.learner
    gentle = tuple(one for one in features.plan.augmentations if not one.mirrored and not one.turned)
    return _candidate(group_of_all(features.keys), gentle, learner, features, space)


def zero_shot_candidate(zero_shot: ZeroShot) -> Candidate:
    return Candidate(FeatureGroup("last layer", (zero_shot.key,), (1.0,)), (), ZERO_SHOT, zero_shot)


def _candidate(
    group: FeatureGroup,
    augmentations: tuple[Augmentation, ...],
    learner: str | Learner,
    features: FeatureSet,
    space: SearchSpace,
) -> Candidate:
    learn = learner_for_any_width(learner, features.output.shape[1])
    return Candidate(group, augmentations, name_of(learner), learn, group.reads_patches and space.normal is not None)


def _augmentation_sets(plan: AugmentationPlan) -> list[tuple[Augmentation, ...]]:
    """None; and the gentle ones, with and without mirrors, and with and without quarter turns."""
    sets = [
        tuple(one for one in plan.augmentations if one.mirrored <= mirrors and one.turned <= turns)
        for mirrors in (False, True)
        for turns in (False, True)
    ]
    return list(dict.fromkeys([(), *sets]))
