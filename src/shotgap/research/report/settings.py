"""The settings of a measurement in episodes, which every such result carries."""

from dataclasses import dataclass

from shotgap._utils.messages import count
from shotgap._utils.storage.documents import Json
from shotgap.report.result import DataSummary, Result
from shotgap.research.analysis.bound import BoundResult
from shotgap.research.analysis.measurement import Score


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


def title(settings: Settings, first: Score | BoundResult) -> str:
    applies = {
        f"TRANSDUCTIVE ({settings.method})": settings.transductive,
        f"Dirichlet({settings.dirichlet or 0:g}) queries": settings.dirichlet is not None,
        f"{settings.distractors:.0%} distractors": settings.distractors > 0,
        f"centred on the {settings.centre}": settings.centre is not None,
        "IN-SAMPLE floor": settings.protocol == "paper",
        "INCLUDES IMAGES THAT THE ENCODER LEARNED FROM": settings.includes_learned,
        "INCLUDES IMAGES THAT CHOSE THE ENCODER'S CHECKPOINT": settings.includes_validation,
    }
    queries = f"{settings.mean_queries:.3g} {'query' if settings.mean_queries == 1 else 'queries'} a class"
    episodes = count(first.episodes, "episode") + (f" from {settings.episodes_from}" if settings.episodes_from else "")
    way = f"{range_or(settings.way_range, first.way)}-way"
    marks = [way, episodes, queries, *(mark for mark in applies if applies[mark])]
    return f"{', '.join(marks)}; in %, with 95% confidence intervals over new {first.error.interval}"
