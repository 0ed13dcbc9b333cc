"""What a user can ask of a diagnosis."""

from collections.abc import Sequence
from dataclasses import dataclass

from shotgap._utils.messages import option, require


@dataclass(frozen=True)
class Questions:
    forecast: Sequence[int] = ()
    target: float | None = None
    suspects: int = 24

    def __post_init__(self) -> None:
        require(all(shot >= 1 for shot in self.forecast), f"{option('forecast')} is out of range. Use 1 shot or more.")
        require(
            self.target is None or 0 < self.target <= 1,
            f"{option('target', self.target)} is out of range. Give a fraction, such as 0.9.",
        )
        require(self.suspects >= 0, f"{option('suspects', self.suspects)} is out of range. Use 0 or more.")
