"""The paper's claims, each judged by a fixed rule from paired intervals.

The paper says "in most cases", so a claim is confirmed if it holds in most cells. The cells share their episodes and
their phase 1, so they are counted, and never pooled into a narrower interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from shotgap._utils.storage.documents import Json
from shotgap.research.paper.cells import CONTROLS
from shotgap.research.paper.lookup import NARROWER, Results
from shotgap.research.paper.published import LEARNERS

CONFIRMED, NOT_CONFIRMED, NOT_TESTED = "confirmed", "not confirmed", "not tested"

_NOT_RUN = "The cells that it needs were not run."


@dataclass(frozen=True)
class Claim:
    claim: str
    verdict: str
    evidence: str


def judge(results: Results) -> list[Claim]:
    return [
        _discrepancy_dominates(results, 1),
        _discrepancy_dominates(results, 5),
        _gains_a_point(results),
        _beats_control(results),
        _lowered(results, "RCD lowers the discrepancy on novel classes (Table 4)", "discrepancy"),
        _lowered(results, "RCD lowers the base-class discrepancy (4.3)", "base_discrepancy"),
        _lowered(results, "RCD lowers the bound (4.3)", "bound"),
        _tracks_accuracy(results),
        _wider_features(results),
        _lowered(results, "RCD makes the novel clusters tighter (5.4)", "tightness"),
    ]


def _by_count(claim: str, holds: Sequence[bool], rule: str, detail: str) -> Claim:
    if not holds:
        return Claim(claim, NOT_TESTED, _NOT_RUN)
    return Claim(
        claim,
        CONFIRMED if sum(holds) > len(holds) / 2 else NOT_CONFIRMED,
        f"{rule} in {sum(holds)} of {len(holds)} cells; {detail}.",
    )


def _span(values: Sequence[float], is_rate: bool = True) -> str:
    low, high = min(values, default=0), max(values, default=0)
    return f"{100 * low:+.1f} to {100 * high:+.1f} points" if is_rate else f"{low:+.2f} to {high:+.2f}"


def _changes(rows: Sequence[Json], quantity: str) -> str:
    return _span([row[quantity]["mean"] for row in rows], is_rate=quantity != "tightness")


def _on_one_seed(rows: Sequence[Json]) -> str:
    """An interval is over classes, and says nothing of another seed."""
    alone = sum(len(row["seeds"]) == 1 for row in rows)
    return f"; {alone} of the cells {'has' if alone == 1 else 'have'} one seed" if alone else ""


def _discrepancy_dominates(results: Results, shot: int) -> Claim:
    pairs = [
        (recoverable, floor)
        for learner in LEARNERS
        if (recoverable := results.ours("recoverable", "phase1", learner, shot))
        and (floor := results.ours("floor", "phase1", learner, shot))
    ]
    return _by_count(
        f"Few labels cause more of the {shot}-shot error than the features do (4.1)",
        [recoverable.low > floor.high for recoverable, floor in pairs],
        "The recoverable error's interval lies above the held-out floor's",
        f"recoverable minus floor is {_span([recoverable.mean - floor.mean for recoverable, floor in pairs])}",
    )


def _gains_a_point(results: Results) -> Claim:
    rows = results.differences("phase1")
    return _by_count(
        "RCD gains a point or more over phase 1 (Tables 2, 3)",
        [row["accuracy"]["low"] >= 0.01 for row in rows],
        "The gain's interval lies above one point",
        f"the change is {_changes(rows, 'accuracy')}{_on_one_seed(rows)}",
    )


def _beats_control(results: Results) -> Claim:
    rows = results.against_controls()
    claim = "The gain comes from the discrepancy loss, and not from episodic tuning"
    holds = [counts for row in rows if (counts := results.gain_counts(row)) is not None]
    detail = f"over all cells the difference is {_changes(rows, 'accuracy')}"
    if rows and not holds:
        return Claim(claim, NOT_TESTED, f"One seed shows no spread between seeds; {detail}.")
    rule = "Of those with several seeds, the gain over the loss's control exceeds their spread and excludes zero"
    return _by_count(claim, holds, rule, detail)


def _lowered(results: Results, claim: str, quantity: str) -> Claim:
    """Both comparisons are needed: episodic tuning alone could lower it, or could raise it in the control."""
    pairs = [
        (over_phase1, over_control)
        for over_phase1 in results.differences("phase1")
        for over_control in results.differences(CONTROLS[over_phase1["variant"]])
        if all(over_phase1[key] == over_control[key] for key in ("learner", "shot"))
        and quantity in over_phase1.keys() & over_control.keys()
    ]
    from_phase1, from_control = (_changes([pair[side] for pair in pairs], quantity) for side in (0, 1))
    return _by_count(
        claim,
        [all(row[quantity]["high"] < 0 for row in pair) for pair in pairs],
        "It is under both phase 1 and the loss's control, by intervals that exclude zero,",
        f"it changes by {from_phase1} from phase 1, and {from_control} from the control"
        + _on_one_seed([over_control for _, over_control in pairs]),
    )


def _tracks_accuracy(results: Results) -> Claim:
    """No correlation: the discrepancy is nearly the error less the floor, so the two correlate whatever RCD does."""
    claim = "A falling discrepancy tracks the gain in accuracy (5.3)"
    rows = results.against_controls()
    fallen = [row for row in rows if row["discrepancy"]["high"] < 0]
    if rows and len(fallen) <= len(rows) / 2:
        evidence = f"The discrepancy is clearly under the control's in only {len(fallen)} of {len(rows)} cells."
        return Claim(claim, NOT_TESTED, evidence)
    return _by_count(
        claim,
        [row["accuracy"]["low"] > 0 for row in fallen],
        "Where the discrepancy is clearly under the control's, the accuracy is clearly over it",
        f"there the floor changes by {_changes(fallen, 'floor')}{_on_one_seed(fallen)}",
    )


def _wider_features(results: Results) -> Claim:
    claim = "Wider features have a larger discrepancy (5.2)"
    if not (rows := results.differences(NARROWER, ("phase1",))):
        return Claim(claim, NOT_TESTED, "It takes two backbones on the same episodes.")
    return _by_count(
        claim,
        [row["discrepancy"]["low"] > 0 for row in rows],
        "After phase 1, the wider backbone's is larger by an interval that excludes zero",
        f"the difference is {_changes(rows, 'discrepancy')}",
    )
