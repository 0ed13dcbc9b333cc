"""The new photos hold a kind of thing that has no class."""

import numpy as np

from shotgap.advice.causes.base import MOST_SHOWN, Cause, Finding, Found
from shotgap.advice.situation import Situation

SIGN = "unknown class"

_PICKS = 5
_LEAST_UNFAMILIARITY = 2 / 3  # a cluster that the model itself finds ordinary is a corner of a known class


def is_hidden(found: Found) -> bool:
    """Photos of known classes in a new light form clusters of their own, until some of them are labelled."""
    return any(found[kind].cause.action.to_label for kind in ("shift", "shortcut") if kind in found)


def measure(situation: Situation, found: Found) -> Finding | None:
    if (new := situation.new) is None or is_hidden(found):
        return None
    clusters = new.strange_clusters(situation.experience)
    if not clusters or new.unfamiliarity[clusters[0][0]].mean() < _LEAST_UNFAMILIARITY:
        return None
    rows, log_odds = clusters[0]
    share = len(rows) / len(new)
    hosts = np.bincount(new.predicted[rows])
    host = situation.cv.data.classes[hosts.argmax()]
    title = f"About {len(rows):,} of the {len(new):,} new photos seem to show a kind of thing that has no class."
    evidence = (
        f"They are like each other, and unlike every labelled photo. The model takes {hosts.max():,} of them for "
        f"{host}. They may also be a form of a class that its labels lack."
    )
    gain = situation.gain("unknown-class", share, share + 1 - situation.accuracy.mean)
    action = new.to_label(rows[:_PICKS], "them, with a new class if they need one", gain)
    of_host = np.flatnonzero(situation.cv.data.labels == host)[:MOST_SHOWN]
    pictures = new.pictures(rows[:MOST_SHOWN]) + situation.pictures(of_host)
    return Finding(Cause("unknown-class", title, share, evidence, action, pictures), {SIGN: log_odds})
