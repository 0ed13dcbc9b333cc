"""What held-out images say of the candidates, and the weights in a blend that follow from it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from shotgap.data.dataset import Array, Dataset
from shotgap.learners.calibration import inverse_temperature, smoothed_cross_entropy
from shotgap.metrics.accuracy import draws_by_row
from shotgap.pipeline.candidates import Candidate

# A candidate's weight is its held-out likelihood to this power. At 1, the luck of a few images picks one winner.
TRUST = 0.3
NAME_SHARES = (0.0, 0.15, 0.3, 0.45)  # of the blend

_LEAST_WEIGHT = 0.01  # of the heaviest candidate's; lighter ones are not fitted

Filter = Callable[[Candidate], bool]


class Evidence:
    """Candidates on the same frozen features err alike, so they compete, and the simplest wins a tie. Names err
    otherwise, and can help a blend that beats them, so they are tried as shares of it."""

    def __init__(self, candidates: Sequence[Candidate], logits: Tensor, held_out: Dataset, targets: Array) -> None:
        """`logits` is (candidates, held-out images, classes), and `targets` counts in those classes."""
        self.candidates, self._logits, self._targets = candidates, logits, targets
        self._row_weights = torch.from_numpy(draws_by_row(held_out)).to(logits)
        scales, losses = zip(*map(self._calibrate, logits), strict=True)
        self._scales, self._losses = logits.new_tensor(scales), logits.new_tensor(losses)

    def weights(self, is_allowed: Filter) -> Tensor:
        """Of each candidate in a blend of the allowed ones."""
        allowed, is_named = map(self.marks, (is_allowed, lambda one: one.is_names))
        learned = self._simplest_first(allowed & ~is_named)
        if not (allowed & is_named).any():
            return learned
        blends = torch.stack([learned.lerp(self._competing(allowed & is_named), share) for share in NAME_SHARES])
        logits = torch.einsum("bc,crk->brk", blends * self._scales, self._logits)
        losses = blends.new_tensor([self._calibrate(own)[1] for own in logits])
        losses = _unless_it_wins(blends[:, is_named].any(dim=1), losses)
        return (-TRUST * losses).softmax(dim=0) @ blends

    def factors(self, is_allowed: Filter) -> Tensor:
        """On each candidate's logits, in that blend."""
        return self.weights(is_allowed) * self._scales

    def marks(self, is_marked: Filter) -> Tensor:
        return torch.tensor([is_marked(candidate) for candidate in self.candidates])

    def _simplest_first(self, is_allowed: Tensor) -> Tensor:
        """More complex candidates join in steps, each as far as it avoids the mistakes of the steps before.

        A higher likelihood is not enough. Early layers get one from the light or the style, if the labels follow those.
        """
        complexities = torch.tensor([candidate.complexity for candidate in self.candidates])
        steps = complexities[is_allowed].unique()
        weights, *further = (self._competing(is_allowed & (complexities <= most)) for most in steps)
        for rival in further:
            # The mistakes that a rival adds have lowered its likelihood already.
            avoided = self._row_weights[self._mistakes(weights) & ~self._mistakes(rival)].sum()
            weights = _without_lightest(weights.lerp(rival, share_earned(float(avoided))))
        return weights

    def _mistakes(self, weights: Tensor) -> Tensor:
        logits = torch.einsum("c,crk->rk", weights * self._scales, self._logits)
        return logits.argmax(dim=1) != torch.from_numpy(self._targets)

    def _competing(self, is_allowed: Tensor) -> Tensor:
        if not is_allowed.any():
            return torch.zeros_like(self._losses)
        losses = torch.where(is_allowed, self._losses, torch.inf)
        # A mirror or a turn can change an image's class.
        for is_risky in (self.marks(lambda one: one.mirrors), self.marks(lambda one: one.turns)):
            losses = _unless_it_wins(is_risky, losses)
        return _without_lightest((-TRUST * losses).softmax(dim=0))

    def _calibrate(self, logits: Tensor) -> tuple[float, float]:
        """The scale that makes these logits a confidence, and their negative log-likelihood under it."""
        scale = inverse_temperature(logits, self._targets)
        return scale, float(smoothed_cross_entropy(scale * logits, self._targets) @ self._row_weights)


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
