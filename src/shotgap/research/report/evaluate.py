"""What `evaluate` returns and prints for episodes."""

from dataclasses import dataclass, field

from shotgap._utils.messages import MISSING
from shotgap.data.dataset import Array
from shotgap.metrics.intervals import with_interval
from shotgap.report.blocks import Block, Table
from shotgap.research.analysis.measurement import Score
from shotgap.research.report.settings import Measured, range_or, title


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Measured):
    """What `evaluate` returns: the accuracy of each learner at each number of shots.

    `per_episode[learner, shot]` is an array of the accuracy in each episode. The JSON document leaves it out.
    """

    results: list[Score]
    per_episode: dict[tuple[str, int], Array] = field(default_factory=dict, repr=False, compare=False)
    saved_episodes: str | None = None  # the file

    def _headlines(self) -> dict[str, object]:
        ways, shots = self.settings.way_range, self.settings.shot_range
        accuracy = {f"{row.learner}, {range_or(shots, row.shot)}-shot": row.accuracy.mean for row in self.results}
        return {"way": range_or(ways, self.results[0].way), "accuracy": accuracy}

    def _blocks(self) -> list[Block]:
        rows = [
            [
                row.learner,
                str(range_or(self.settings.shot_range, row.shot)),
                with_interval(row.accuracy),
                MISSING if row.accuracy.episode_ci95 is None else f"±{100 * row.accuracy.episode_ci95:.2f}",
                with_interval(row.error),
            ]
            for row in self.results
        ]
        table = Table(
            title(self.settings, self.results[0]), ["learner", "shot", "accuracy", "episode CI", "error"], rows
        )
        return [table, f"Episodes: {self.saved_episodes}"] if self.saved_episodes else [table]
