"""The results of evaluate, diagnose, compare, bound and reproduce."""

from dataclasses import dataclass, field

from shotgap._utils.storage.documents import Json
from shotgap.advice.causes import Cause
from shotgap.advice.findings import ModelSummary
from shotgap.data.dataset import Array
from shotgap.research.analysis.bound import BoundResult
from shotgap.research.analysis.diagnosis import Findings
from shotgap.research.analysis.measurement import Decomposition, Difference, Score
from shotgap.results.base import DataSummary, Result


@dataclass(frozen=True)
class Settings:
    seed: int
    query: int  # the most that an episode has of one class
    mean_queries: float  # and how many it has on average
    protocol: str
    episodes_per_task: int
    transductive: bool
    method: str | None  # the transductive one
    dirichlet: float | None
    distractors: float
    includes_learned: bool  # whether images that the encoder was trained on were scored
    includes_validation: bool  # likewise for those that chose its checkpoint
    preprocessing: Json | None
    way_range: tuple[int, int] | None = None  # where episodes differ in way
    shot_range: tuple[int, int] | None = None  # where classes differ in shots
    centre: str | None = None  # whose mean was subtracted: "base classes" or "shots"
    episodes_from: str | None = None  # where they were read, if they were not drawn


def range_or(ends: tuple[int, int] | None, number: int) -> int | str:
    """A way or a shot, for people to read."""
    return f"{ends[0]} to {ends[1]}" if ends else number


@dataclass(frozen=True, kw_only=True, repr=False)
class Measured(Result):
    data: DataSummary
    settings: Settings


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


@dataclass(frozen=True, kw_only=True, repr=False)
class Diagnosis(Measured, Findings):
    """What `diagnose` returns: the verdict, the decomposition of the error, and the classes and labels to look at.

    `model` is the one that `fit` would ship, and `verdict.actions` the plan for it. In a diagnosis of one learner in
    episodes, `model` is None. `results` are always those of episodes.
    """

    causes: list[Cause]  # only those that were found, the weightiest first
    model: ModelSummary | None
    path: str | None  # where the model was saved
    details: bool = field(repr=False)  # whether it prints its tables
    next_command: str | None
    report: str | None

    def _headlines(self) -> dict[str, object]:
        action = self.verdict.action if self.verdict else None
        if self.model is not None:
            return {"verdict": action, "accuracy": self.model.accuracy, "floor": self.model.floor}
        first = self.results[0]
        return {"verdict": action, "shot": first.shot, "error": first.error, "floor": first.floor}


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Measured):
    """What `compare` returns: each encoder's decomposition, and their differences on the same episodes."""

    results: list[Decomposition]
    differences: list[Difference]

    def _headlines(self) -> dict[str, object]:
        return {
            "accuracy": {f"{row.encoder}, {row.learner}, {row.shot}-shot": row.accuracy.mean for row in self.results}
        }


@dataclass(frozen=True, kw_only=True, repr=False)
class Bound(Measured):
    """What `bound` returns: the terms of Theorem 1 beside the actual error."""

    base: DataSummary
    results: list[BoundResult]

    def _headlines(self) -> dict[str, object]:
        first = self.results[0]
        return {"shot": first.shot, "error": first.error, "bound": first.bound, "vacuous": first.vacuous}


@dataclass(frozen=True)
class Claim:
    claim: str
    verdict: str
    evidence: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Reproduction(Result):
    """What `reproduce` returns. `remaining` is the work that is left after a dry run, and None after a real one."""

    settings: Json
    cells: list[Json]
    differences: list[Json]
    claims: list[Claim]
    remaining: list[Json] | None

    def _headlines(self) -> dict[str, object]:
        about = {name: self.settings[name] for name in ("benchmark", "encoder")}
        return about | {"cells": len(self.cells), "remaining": None if self.remaining is None else len(self.remaining)}
