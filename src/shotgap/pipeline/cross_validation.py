"""`CrossValidation`: what each candidate says of each image while it is held out, and all that follows from that."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial, reduce
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array, Dataset, rows_by
from shotgap.data.leakage import Leakage
from shotgap.encoders.feature_set import OUTPUT_KEY, FeatureSet
from shotgap.learners.base import Linear, Support
from shotgap.learners.calibration import confidence_inverse_temperature
from shotgap.learners.out_of_fold import Fold, out_of_fold_logits, support_of
from shotgap.metrics.accuracy import cross_validated_accuracy, effective_sample_size, sample_weights
from shotgap.metrics.folds import cross_fit_folds, most_shots
from shotgap.metrics.intervals import Estimate
from shotgap.model.feature_groups import FeatureGroup, FeatureSpace
from shotgap.model.head import Head
from shotgap.pipeline.candidates import (
    Candidate,
    Filter,
    any_candidate,
    baselines,
    every_candidate,
    rival,
    zero_shot_candidate,
)
from shotgap.pipeline.ensemble import Ensemble, FewLabelEnsemble, LikelihoodEnsemble, mixed
from shotgap.pipeline.search_space import SearchSpace
from shotgap.pipeline.zero_shot import ZeroShot

LEAST_SCORED = 10  # images, for a choice or a calibration to mean something

# Past it, choosing among a few dozen candidates inflates the score by a fraction of a point. So ever fewer folds are
# nested, and none at twice as many.
_MOST_IMAGES_TO_NEST = 500
_UNCALIBRATED_SPREAD = 2.0  # standard deviation of a labelled image's logits
_NO_LEAKS = Leakage()

FeatureSpaces = dict[FeatureGroup, tuple[frozenset[int], FeatureSpace]]  # each with the folds that it was made without


class CrossValidation:
    """Every row is learned from. The `scored` ones are those that may be scored, and whose class has another fold."""

    def __init__(
        self,
        data: Dataset,
        features: FeatureSet,
        space: SearchSpace,
        seed: int,
        scorable: Array | None = None,
        leaks: Leakage = _NO_LEAKS,
        zero_shot: ZeroShot | None = None,
        folds: Array | None = None,
        feature_spaces: FeatureSpaces | None = None,
    ) -> None:
        """Tasks on the same images can share their `folds`, and then their `feature_spaces`."""
        self.data, self.features, self.space, self.seed, self.leaks = data, features, space, seed, leaks
        self.folds = cross_fit_folds(data.targets, data.group_ids, seed) if folds is None else folds
        self.scorable = np.ones(len(data), dtype=bool) if scorable is None else scorable
        self.scored = (most_shots(data.targets, self.folds) > 0)[data.targets] & self.scorable
        self.scored_data, self.targets = data.select(self.scored), data.targets[self.scored]
        can_compare, rival_place = len(self.scored_data.classes) > 1, None
        self.is_calibrated = can_compare and len(self.targets) >= LEAST_SCORED  # or else there is no search either
        self._labelled = support_of(features.output, data, self.folds)
        self._feature_spaces = {} if feature_spaces is None else feature_spaces

        self.candidates = (every_candidate if self.is_calibrated else baselines)(features, space)
        if can_compare and not self.is_calibrated:
            rival_place = len(self.candidates)
            self.candidates.append(rival(features, space))
        if zero_shot is not None:
            self.candidates.append(zero_shot_candidate(zero_shot))

        logits = self._out_of_fold(self.candidates, self.folds)
        self._is_scored = torch.from_numpy(self.scored)
        self.logits = logits if self.scored.all() else logits[:, self._is_scored]  # (candidates, images, classes)
        self.ensemble = self._weighed(self.logits, self.scored) if self.is_calibrated else self._by_rule(rival_place)

    @cached_property
    def accuracy(self) -> Estimate | None:
        """Of the model that `fit` ships. None where no image can be scored."""
        return self.score(self.held_out_logits) if self.scored.any() else None

    @cached_property
    def held_out_logits(self) -> Tensor:
        """That model's, for the scored images."""
        return self.logits_of(any_candidate)

    @cached_property
    def predicted(self) -> Array:
        """Their likeliest classes, as places in `data.classes`."""
        return self.held_out_logits.argmax(dim=1).numpy()

    @cached_property
    def main_learner(self) -> str:
        """The one that weighs most."""
        shares: dict[str, float] = defaultdict(float)
        for candidate, weight in zip(self.candidates, self.ensemble.weights(any_candidate).tolist(), strict=True):
            shares[candidate.learner] += 0 if candidate.is_zero_shot else weight
        return max(shares, key=shares.__getitem__)

    def score(self, logits: Tensor) -> Estimate:
        return cross_validated_accuracy(logits.argmax(dim=1).numpy() == self.targets, self.scored_data)

    def logits_of(self, is_allowed: Filter) -> Tensor:
        """Of an ensemble of those candidates. Each fold is answered by one that was chosen without it."""
        if not self.is_calibrated:  # the zero-shot head was weighed on these very images
            return mixed(self.ensemble.factors(lambda one: is_allowed(one) and not one.is_zero_shot), self.logits)
        logits = torch.zeros_like(self.logits[0])
        for fold, ensemble in self._ensemble_by_fold.items():
            rows = torch.from_numpy(self.folds[self.scored] == fold)
            factors = self._even_factors(is_allowed) if ensemble is None else ensemble.factors(is_allowed)
            logits[rows] = mixed(factors, self.logits[:, rows])
        return logits

    def logits_from_fewer(self, candidates: Sequence[Candidate], shots: int, rng: np.random.Generator) -> Tensor:
        """Like `logits`, where each fold learns from at most so many images, or groups, of a class."""
        things = np.arange(len(self.data)) if self.data.group_ids is None else self.data.group_ids
        turns = rng.permutation(things.max() + 1)[things]

        def fewer(images: Tensor) -> Tensor:
            rows = images.cpu().numpy()
            by_class = (rows[own] for own in rows_by(self.data.targets[rows]))
            kept = [own[np.isin(turns[own], np.unique(turns[own])[:shots])] for own in by_class]
            return torch.from_numpy(np.concatenate(kept)).to(images)

        return self._out_of_fold(candidates, self.folds, fewer)[:, self._is_scored]

    def calibrated_logits(self, is_allowed: Filter = any_candidate) -> Tensor:
        """Those of the held-out images, on the scale of the head that `refit` gives."""
        held_out = self.held_out_logits if is_allowed is any_candidate else self.logits_of(is_allowed)
        return self._inverse_temperature(held_out) * held_out.float()

    def calibrated_logits_by_row(self) -> Tensor:
        """With NaN for a row that was not scored."""
        logits = torch.full((len(self.data), len(self.data.classes)), torch.nan)
        logits[self._is_scored] = self.calibrated_logits()
        return logits

    def refit(self, is_allowed: Filter = any_candidate) -> Head:
        """The ensemble of those candidates on all the labels, as one calibrated head."""
        held_out = self.held_out_logits if is_allowed is any_candidate else self.logits_of(is_allowed)
        return self.refit_roughly(is_allowed).scaled(self._inverse_temperature(held_out))

    def refit_roughly(self, is_allowed: Filter = any_candidate) -> Head:
        """Without the last calibration, and so without the time that nesting takes."""
        factors = zip(self.ensemble.factors(is_allowed).tolist(), self.candidates, strict=True)
        members = [(factor, self._fit_on_all(candidate)) for factor, candidate in factors if factor]
        weight = reduce(torch.add, (factor * one.weight for factor, one in members)).cpu()
        bias = reduce(torch.add, (factor * one.bias for factor, one in members)).cpu()
        width = self.features.output.shape[1]
        if weight[..., width:].any():
            return Head(self.features.keys, Linear(weight, bias))
        return Head((OUTPUT_KEY,), Linear(weight[..., :width], bias))

    def _inverse_temperature(self, held_out_logits: Tensor) -> float:
        return confidence_inverse_temperature(held_out_logits, self.targets) if self.is_calibrated else 1.0

    # Fitting one candidate

    def _out_of_fold(
        self, candidates: Sequence[Candidate], folds: Array, narrow: Callable[[Tensor], Tensor] = lambda rows: rows
    ) -> Tensor:
        def answer(candidate: Candidate, fold: Fold) -> Tensor:
            held_out = frozenset(self.folds[fold.held_out_rows[0].cpu().numpy()].tolist())
            space = self._feature_space(candidate.group, held_out)
            return self._fit(candidate, space, narrow(fold.fitted_rows[0])).logits(space.rows[fold.held_out_rows])

        return out_of_fold_logits([partial(answer, one) for one in candidates], self._labelled, folds)

    @torch.no_grad()
    def _fit_on_all(self, candidate: Candidate) -> Linear:
        images = torch.arange(len(self.data), device=self._labelled.labels.device)
        space = self._feature_space(candidate.group, frozenset())
        return space.on_all_features(self._fit(candidate, space, images))

    def _fit(self, candidate: Candidate, space: FeatureSpace, images: Tensor) -> Linear:
        """An image brings its own augmented copies, so no copy of a held-out image is ever learned from."""
        plan, labels = self.features.plan, self._labelled.labels
        augmented = torch.from_numpy(plan.rows).to(labels)
        places = torch.isin(augmented, images).nonzero()[:, 0]
        starts = [len(self.data) + plan.augmentations.index(one) * len(augmented) for one in candidate.augmentations]
        rows = space.rows[torch.cat([images, *(start + places for start in starts)])]
        own_labels = labels[:, torch.cat([images, augmented[places].repeat(len(starts))])]
        return candidate.learn(Support.balanced(rows[None], own_labels, self._labelled.way))

    def _feature_space(self, group: FeatureGroup, held_out: frozenset[int]) -> FeatureSpace:
        """Only patches differ by the folds that are held out. The candidates take turns in a fold, so one is kept."""
        held_out = held_out if group.keys[0] in self.features.without_folds.get(held_out, {}) else frozenset()
        if group not in self._feature_spaces or self._feature_spaces[group][0] != held_out:
            self._feature_spaces[group] = held_out, FeatureSpace(self.features.without(held_out), group)
        return self._feature_spaces[group][1]

    # Weighing the candidates

    def _weighed(self, logits: Tensor, rows: Array) -> Ensemble:
        worth = sample_weights(self.data.select(rows))
        return LikelihoodEnsemble(self.candidates, logits, self.data.targets[rows], worth)

    def _by_rule(self, rival_place: int | None) -> Ensemble:
        """With nothing to calibrate on, every head is scaled to the same spread of logits."""
        sample = torch.cat([rows[:1000] for rows in self.features.pooled.values()], dim=1)[None]
        factors = [
            one.learn.calibrate(self.data, self.features)[0]
            if isinstance(one.learn, ZeroShot)
            else _UNCALIBRATED_SPREAD / max(1e-6, float(self._fit_on_all(one).logits(sample).std(dim=2).mean()))
            for one in self.candidates
        ]
        worth = np.zeros(0) if rival_place is None else sample_weights(self.scored_data)
        inverse_temperatures = self.logits.new_tensor(factors)
        return FewLabelEnsemble(self.candidates, self.logits, self.targets, worth, inverse_temperatures, rival_place)

    def _even_factors(self, is_allowed: Filter) -> Tensor:
        """With two images a class, a fold leaves nothing to choose by. Whatever must earn its place stays out."""
        is_safe = self.ensemble.marks(
            lambda one: is_allowed(one) and not (one.mirrors or one.turns or one.is_zero_shot)
        )
        return is_safe.to(self.logits) / is_safe.sum() / self.logits.std(dim=2).mean(dim=1).clamp(min=1e-9)

    @cached_property
    def _ensemble_by_fold(self) -> Mapping[int, Ensemble | None]:
        """Nested cross-validation: each fold's ensemble is weighed by a cross-validation of the other folds alone.

        Their outer answers would not do. Those were fitted on this fold, and two like images vouch for each other.
        """
        numbers, most, targets = np.unique(self.folds).tolist(), _MOST_IMAGES_TO_NEST, self.data.targets
        count = round(float(np.interp(effective_sample_size(self.scored_data), [most, 2 * most], [len(numbers), 0])))
        nested = numbers[:count] if len(self.candidates) > 1 else []
        shape = len(self.candidates), len(self.data), self.logits.shape[2]
        logits = {number: self.logits.new_zeros(shape) for number in nested}
        is_scored = {number: np.zeros(len(self.data), dtype=bool) for number in nested}
        for pair in combinations(numbers, 2):  # one fit without both folds serves each of them
            if is_scored.keys().isdisjoint(pair):
                continue
            is_held_out = np.isin(self.folds, pair)
            answers = self._out_of_fold(self.candidates, np.where(is_held_out, 0, -1))
            for outer, inner in (one for one in (pair, pair[::-1]) if one[0] in nested):
                rows = (self.folds == inner) & self.scored & np.isin(targets, targets[~is_held_out])
                logits[outer][:, rows] = answers[:, rows]
                is_scored[outer] |= rows
        return dict.fromkeys(numbers, self.ensemble) | {
            number: self._weighed(logits.pop(number)[:, rows], rows) if rows.any() else None
            for number, rows in is_scored.items()
        }
