"""An estimate with its 95% confidence interval."""

from dataclasses import dataclass

from shotgap._utils.messages import MISSING

Z = 1.96  # standard errors on each side


@dataclass(frozen=True)
class Estimate:
    """`interval` says what `low` and `high` range over.

    That is new "classes" like these, new "images" of these classes, or new "queries" for these very shots.
    """

    mean: float
    low: float
    high: float
    interval: str
    episode_ci95: float | None = None  # the customary half-width, which measures only the sampler's noise

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def complement(self) -> "Estimate":
        """An error from an accuracy, or the reverse."""
        return Estimate(1 - self.mean, 1 - self.high, 1 - self.low, self.interval, self.episode_ci95)


def wilson(mean: float, draws: float) -> tuple[float, float]:
    """The 95% interval of a share of so many independent draws."""
    centre = (mean + Z**2 / (2 * draws)) / (1 + Z**2 / draws)
    half_width = Z * (mean * (1 - mean) / draws + Z**2 / (4 * draws**2)) ** 0.5 / (1 + Z**2 / draws)
    return max(0.0, min(mean, centre - half_width)), min(1.0, max(mean, centre + half_width))


def with_interval(estimate: Estimate | None, *, signed: bool = False) -> str:
    if estimate is None:
        return MISSING
    mean, low, high = (round(100 * rate, 1) + 0.0 for rate in (estimate.mean, estimate.low, estimate.high))  # no "-0.0"
    return f"{mean:{'+' if signed else ''}.1f} ({low:.1f} to {high:.1f})"
