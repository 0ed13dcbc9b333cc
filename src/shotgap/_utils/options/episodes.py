"""The episodes that are drawn, and the unlabelled images that they may use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from shotgap._utils.messages import option, require
from shotgap._utils.options.general import GeneralOptions
from shotgap._utils.options.option_group import RESEARCH, OptionGroup, declare

MAX_EPISODES = 10_000_000
MAX_WAY = 10_000
PROTOCOLS = ("held-out", "paper")


@dataclass(frozen=True)
class EpisodeOptions(OptionGroup):
    """None leaves the choice to the data."""

    title = RESEARCH

    way: int | str | None = declare(
        None,
        "Classes in a task, or `all`; for evaluate, also a range such as 5-20. Default: all, or 5 under a class split.",
        flag_type=str | None,
    )
    shot: int | str | Sequence[int] | None = declare(
        None,
        "Labelled images per class, one number or several; for evaluate, also a range such as 1-10. "
        "Default: 1 and 5, or what fits.",
        flag_type=str | None,
    )
    query: int | None = declare(None, "At most this many queries per class. Default: 15.")
    episodes: int | None = declare(None, "How many to draw. Default: 2,000 at 5 ways, and fewer as the way grows.")
    reuse: int = declare(10, "Episodes that share a set of classes, and so one h*. Papers use 1.")
    protocol: str = declare("held-out", "held-out, or paper for the in-sample floor.")
    dirichlet: float | None = declare(None, "Unbalance the queries, with this concentration.")
    distractors: float = declare(0.0, "Share of the unlabelled batch that is of no class.")
    seed: int = GeneralOptions.seed

    def __post_init__(self) -> None:
        for name in ("way", "shot"):
            low, high = as_range(getattr(self, name)) or (0, 1)
            require(low < high, f"{option(name, getattr(self, name))} is no range. Give two numbers, the lower first.")
        require(
            not isinstance(self.shot, str) or self.shot.strip().isdecimal() or as_range(self.shot),
            f"{option('shot', self.shot)} is no number or range. Write it like 5, [1, 5] or '1-10'.",
        )
        ways = as_range(self.way) or (self.way,)
        is_way = self.way in (None, "all") or all(
            str(way).isdecimal() and 2 <= int(str(way)) <= MAX_WAY for way in ways
        )
        ranges = {
            "way": (is_way, f"`all`, or 2 to {MAX_WAY:,}"),
            "shot": (all(shot >= 1 for shot in as_range(self.shot) or self.shots), "1 or more"),
            "query": (self.query is None or self.query >= 1, "1 or more"),
            "episodes": (self.episodes is None or 2 <= self.episodes <= MAX_EPISODES, f"2 to {MAX_EPISODES:,}"),
            "reuse": (self.reuse >= 1, "1 or more"),
            "dirichlet": (self.dirichlet is None or 1e-3 <= self.dirichlet <= 1e6, "0.001 to 1,000,000"),
            "distractors": (0 <= self.distractors <= 0.95, "0 to 0.95"),
        }
        for name, (is_within, allowed) in ranges.items():
            require(is_within, f"{option(name, getattr(self, name))} is out of range. Use {allowed}.")
        require(self.protocol in PROTOCOLS, f"{option('protocol', self.protocol)} is unknown. Use held-out or paper.")

    @property
    def shots(self) -> tuple[int, ...]:
        """Each is scored on its own. A range is scored once, and goes by its upper end."""
        ends = as_range(self.shot)
        return whole_numbers(ends[1] if ends else self.shot)


@dataclass(frozen=True)
class TransductiveOptions(OptionGroup):
    title = "Transductive inference"

    transductive: bool = declare(False, "Refine the classifier with the batch that it labels.")
    method: str = declare("oslo", "How to refine it: oslo or soft-kmeans.")


def as_range(value: object) -> tuple[int, int] | None:
    """Both ends of a text such as 5-20. None for anything else."""
    ends = re.fullmatch(r"(\d+)-(\d+)", value.strip()) if isinstance(value, str) else None
    return (int(ends[1]), int(ends[2])) if ends else None


def whole_numbers(value: Any) -> tuple[int, ...]:
    """None, one number or several, as distinct numbers in order."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    if plain is None:
        return ()
    return (int(plain),) if isinstance(plain, int | float | str) else tuple(sorted({int(one) for one in plain}))
