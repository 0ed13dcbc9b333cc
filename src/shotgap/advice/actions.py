"""What a diagnosis advises."""

from dataclasses import dataclass, field

from shotgap.metrics.intervals import Estimate

WORTH_ACTING_ON = 0.01


@dataclass(frozen=True)
class Action:
    """One thing to do. `command` is its `commands` on one line for a shell."""

    kind: str  # "labels", "features", "detail", "check", "merge" or "stop"
    title: str
    gain: Estimate | None  # in accuracy
    measured: bool  # on the user's data; or else it comes from experience on other data sets
    cost: str
    photos: int | None = None  # to label, or to look at
    classes: list[str] = field(default_factory=list)  # those that need labels most
    to_label: list[str] = field(default_factory=list)  # the paths of the new photos that were picked
    tiles: int | None = None  # to ask a fit for
    command: str = ""
    commands: list[str] = field(default_factory=list)
    placeholders: dict[str, str] = field(default_factory=dict)  # the words in them that the user must replace
    in_browser: str | None = None  # the one command that does the same on the labelling page


@dataclass(frozen=True)
class Verdict:
    action: str  # the kind of the first of the `actions`, or "unclear"
    actions: list[Action]
