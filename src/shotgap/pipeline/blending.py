"""Cross-validate whole candidates on shared folds, and blend those that did well."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from shotgap.data.dataset import Array
from shotgap.learners.base import Linear
from shotgap.metrics.accuracy import cross_validated_accuracy, effective_draws
from shotgap.metrics.intervals import Estimate
from shotgap.pipeline.candidates import Candidate, Workbench
from shotgap.pipeline.evidence import Evidence, Filter

# Past it, choosing among a few dozen candidates inflates by a fraction of a point. So ever fewer folds are nested, and
# none at twice as many.
_MOST_DRAWS_TO_NEST = 500


class Trials:
    """What the candidates said of the scored images, each while that image was held out."""

    def __init__(self, bench: Workbench, candidates: Sequence[Candidate], scored: Array) -> None:
        self.bench, self.candidates, self.scored = bench, candidates, scored
        self.data, self.targets = bench.data.select(scored), bench.data.targets[scored]
        logits = bench.out_of_fold_logits(candidates)
        self.logits = logits if scored.all() else logits[:, torch.from_numpy(scored)]
        self.evidence = self._evidence(self.logits, scored)

    @cached_property
    def _evidence_without(self) -> Mapping[int, Evidence | None]:
        """What each fold's blend is chosen by."""
        numbers, most = np.unique(self.bench.folds).tolist(), _MOST_DRAWS_TO_NEST
        nested = round(float(np.interp(effective_draws(self.data), [most, 2 * most], [len(numbers), 0])))
        own = self._nested_evidence(numbers[:nested]) if len(self.candidates) > 1 else {}
        return dict.fromkeys(numbers, self.evidence) | own

    @cached_property
    def held_out_logits(self) -> Tensor:
        """Of the blend of them all."""
        return self.blended_logits(lambda _: True)

    def blended_logits(self, is_allowed: Filter) -> Tensor:
        """Each fold is answered by a blend that was chosen without it, so its score pays for the choosing."""
        blended = torch.zeros_like(self.logits[0])
        for fold, evidence in self._evidence_without.items():
            rows = torch.from_numpy(self.bench.folds[self.scored] == fold)
            factors = self._even_factors(is_allowed) if evidence is None else evidence.factors(is_allowed)
            blended[rows] = torch.einsum("c,crk->rk", factors, self.logits[:, rows])
        return blended

    def accuracy_of(self, logits: Tensor) -> Estimate:
        return cross_validated_accuracy(logits.argmax(dim=1).numpy() == self.targets, self.data)

    def fit_blend(self, is_allowed: Filter) -> Linear:
        """On all the labels, as one classifier."""
        factors = zip(self.evidence.factors(is_allowed).tolist(), self.candidates, strict=True)
        parts = [(factor, self.bench.fit(candidate)) for factor, candidate in factors if factor]
        weight, bias = (sum(factor * getattr(one, name) for factor, one in parts) for name in ("weight", "bias"))
        return Linear(weight, bias)

    def _even_factors(self, is_allowed: Filter) -> Tensor:
        """With two images a class, a fold leaves nothing to choose by. Whatever must earn its place stays out."""
        is_safe = self.evidence.marks(lambda one: not (one.mirrors or one.turns or one.is_names))
        counted = (is_safe & self.evidence.marks(is_allowed)).to(self.logits)
        return counted / counted.sum() / self.logits.std(dim=2).mean(dim=1).clamp(min=1e-9)

    def _nested_evidence(self, nested: list[int]) -> dict[int, Evidence | None]:
        """For each of these folds, from a cross-validation of the others alone.

        Their outer answers would not do. Those were fitted on this fold, and two like images vouch for each other.
        """
        folds, targets = self.bench.folds, self.bench.data.targets
        logits = {
            number: self.logits.new_zeros(len(self.candidates), len(folds), self.logits.shape[2]) for number in nested
        }
        is_scored = {number: np.zeros(len(folds), dtype=bool) for number in nested}
        for pair in combinations(np.unique(folds).tolist(), 2):  # one fit without both folds serves each of them
            if is_scored.keys().isdisjoint(pair):
                continue
            is_held_out = np.isin(folds, pair)
            answers = self.bench.out_of_fold_logits(self.candidates, np.where(is_held_out, 0, -1))
            for outer, inner in (one for one in (pair, pair[::-1]) if one[0] in nested):
                rows = (folds == inner) & self.scored & np.isin(targets, targets[~is_held_out])
                logits[outer][:, torch.from_numpy(rows)] = answers[:, torch.from_numpy(rows)]
                is_scored[outer] |= rows
        return {
            number: self._evidence(logits.pop(number)[:, torch.from_numpy(rows)], rows) if rows.any() else None
            for number, rows in is_scored.items()
        }

    def _evidence(self, logits: Tensor, rows: Array) -> Evidence:
        return Evidence(self.candidates, logits, self.bench.data.select(rows), self.bench.data.targets[rows])
