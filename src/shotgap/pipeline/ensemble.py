"""Each candidate's weight in the ensemble, from its answers for held-out images."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from shotgap.data.dataset import Array
from shotgap.learners.calibration import inverse_temperature, smoothed_cross_entropy
from shotgap.pipeline.candidates import Candidate, Filter

# A candidate's weight is its held-out likelihood to this power. At 1, the luck of a few images picks one winner.
TRUST = 0.3
ZERO_SHOT_SHARES = (0.0, 0.15, 0.3, 0.45)  # of the ensemble
UNTESTED_ZERO_SHOT_WEIGHT = 0.5

_LEAST_WEIGHT = 0.01  # of the heaviest candidate's; lighter ones are not fitted


class Ensemble(ABC):
    def __init__(self, candidates: Sequence[Candidate], logits: Tensor, targets: Array, worth: Array) -> None:
        """`logits` is (candidates, images, classes), and `worth` how many independent images each one is worth."""
        self.candidates, self._logits, self._targets = candidates, logits, targets
        self._worth = torch.from_numpy(worth).to(logits)
        self.inverse_temperatures: Tensor

    @abstractmethod
    def weights(self, is_allowed: Filter) -> Tensor:
        """Of each candidate, in an ensemble of the allowed ones."""

    def factors(self, is_allowed: Filter) -> Tensor:
        """On each candidate's logits, in that ensemble."""
        return self.weights(is_allowed) * self.inverse_temperatures

    def marks(self, is_marked: Filter) -> Tensor:
        return torch.tensor([is_marked(candidate) for candidate in self.candidates])

    def _is_wrong(self, logits: Tensor) -> Tensor:
        return logits.argmax(dim=1) != torch.from_numpy(self._targets)


class LikelihoodEnsemble(Ensemble):
    """Candidates that learn from the labels err alike, so they compete, and the simplest wins a tie.

    The zero-shot head errs otherwise, and can help an ensemble that beats it. So it is tried as a share of that.
    """

    def __init__(self, candidates: Sequence[Candidate], logits: Tensor, targets: Array, worth: Array) -> None:
        super().__init__(candidates, logits, targets, worth)
        factors, losses = zip(*map(self._calibrate, logits), strict=True)
        self.inverse_temperatures, self._losses = logits.new_tensor(factors), logits.new_tensor(losses)

    def weights(self, is_allowed: Filter) -> Tensor:
        allowed, is_zero_shot = self.marks(is_allowed), self.marks(lambda one: one.is_zero_shot)
        learned = self._simplest_first(allowed & ~is_zero_shot)
        if not (allowed & is_zero_shot).any():
            return learned
        trials = torch.stack([learned.lerp(is_zero_shot.to(learned), share) for share in ZERO_SHOT_SHARES])
        losses = trials.new_tensor([self._calibrate(self._mixed(weights))[1] for weights in trials])
        return (-TRUST * _unless_it_wins(trials[:, is_zero_shot].any(dim=1), losses)).softmax(dim=0) @ trials

    def _simplest_first(self, is_allowed: Tensor) -> Tensor:
        """More complex candidates join in steps, each as far as it avoids the mistakes of the steps before.

        A higher likelihood is not enough. Early layers get one from the light or the style, if the labels follow those.
        """
        complexities = torch.tensor([candidate.complexity for candidate in self.candidates])
        steps = complexities[is_allowed].unique()
        weights, *further = (self._competing(is_allowed & (complexities <= most)) for most in steps)
        for rival in further:
            # The mistakes that a rival adds have lowered its likelihood already.
            avoided = self._worth[self._is_wrong(self._mixed(weights)) & ~self._is_wrong(self._mixed(rival))].sum()
            weights = _without_lightest(weights.lerp(rival, share_earned(float(avoided))))
        return weights

    def _competing(self, is_allowed: Tensor) -> Tensor:
        losses = torch.where(is_allowed, self._losses, torch.inf)
        # A mirror or a turn can change an image's class.
        for is_risky in (self.marks(lambda one: one.mirrors), self.marks(lambda one: one.turns)):
            losses = _unless_it_wins(is_risky, losses)
        return _without_lightest((-TRUST * losses).softmax(dim=0))

    def _mixed(self, weights: Tensor) -> Tensor:
        return mixed(weights * self.inverse_temperatures, self._logits)

    def _calibrate(self, logits: Tensor) -> tuple[float, float]:
        """The inverse temperature of these logits, and their negative log-likelihood under it."""
        factor = inverse_temperature(logits, self._targets)
        return factor, float(smoothed_cross_entropy(factor * logits, self._targets) @ self._worth)


class FewLabelEnsemble(Ensemble):
    """For too few scored images to calibrate on: a baseline, and a rival that earns its share by its mistakes alone."""

    def __init__(
        self,
        candidates: Sequence[Candidate],
        logits: Tensor,
        targets: Array,
        worth: Array,
        inverse_temperatures: Tensor,
        rival: int | None,
    ) -> None:
        """`rival` is a place among the candidates. Of the others that learn, the last is the baseline."""
        super().__init__(candidates, logits, targets, worth)
        self.inverse_temperatures, self._rival = inverse_temperatures, rival

    def weights(self, is_allowed: Filter) -> Tensor:
        allowed = [place for place, one in enumerate(self.candidates) if is_allowed(one)]
        baseline = max(place for place in allowed if place != self._rival and not self.candidates[place].is_zero_shot)
        weights = UNTESTED_ZERO_SHOT_WEIGHT * self.marks(lambda one: one.is_zero_shot and is_allowed(one))
        weights[baseline] = 1
        if self._rival is not None and self._rival in allowed:
            before, after = (self._worth[self._is_wrong(self._logits[one])].sum() for one in (baseline, self._rival))
            weights[self._rival] = share_earned(float(before - after))
            weights[baseline] -= weights[self._rival]
        return weights


def mixed(factors: Tensor, logits: Tensor) -> Tensor:
    """(candidates,) and (candidates, images, classes) -> (images, classes)"""
    return torch.einsum("c,crk->rk", factors, logits)


def share_earned(mistakes_avoided: float) -> float:
    """One less the chance of avoiding so many by luck: nothing for none, a half for one, three quarters for two."""
    return 1 - float(0.5 ** max(0, mistakes_avoided))


def _without_lightest(weights: Tensor) -> Tensor:
    weights = torch.where(weights >= _LEAST_WEIGHT * weights.max(), weights, 0)
    return weights / weights.sum()


def _unless_it_wins(must_earn_place: Tensor, losses: Tensor) -> Tensor:
    """Rule out those that must earn their place, unless the very best is among them."""
    without = torch.where(must_earn_place, torch.inf, losses)
    return without if without.min() <= losses.min() else losses
