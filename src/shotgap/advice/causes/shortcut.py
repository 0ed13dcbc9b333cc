"""The classes also differ in something beside their subject, so the model may have learned that."""

from dataclasses import replace

import numpy as np

from shotgap._utils.messages import count, first_few, in_a_list
from shotgap.advice.actions import Action
from shotgap.advice.causes import unknown_class
from shotgap.advice.causes.base import MOST_SHOWN, Cause, Finding, Found
from shotgap.advice.differences import LinedUp, backdrop_lined_up, lined_up
from shotgap.advice.new_photos import NewPhotos
from shotgap.advice.situation import Situation
from shotgap.data.dataset import Array

BY_FACT, BY_BACKDROP, BY_NEW_PHOTOS = "shortcut: a fact", "shortcut: the backdrop", "shortcut: new photos"

_COUNTER_EXAMPLES = 2  # of each class
_NAMED = 3
_LONE_LEAD = 4.5  # in log-odds, over every other cluster


def measure(situation: Situation, found: Found) -> Finding | None:
    signs, thresholds = {}, situation.experience.thresholds
    clear: list[LinedUp] = []
    if (facts := situation.facts) is not None:
        targets = situation.cv.data.targets[facts.rows]
        every, backdrop = lined_up(facts, targets), backdrop_lined_up(facts, targets)
        signs[BY_FACT] = max((one.separation for one in every), default=0.0)
        clear = [one for one in every if one.separation >= thresholds[BY_FACT]]
        if backdrop is not None:
            signs[BY_BACKDROP] = backdrop.separation
            clear += [backdrop] if backdrop.separation >= thresholds[BY_BACKDROP] else []
    cause = _named(situation, clear) if clear else _unnamed(situation)
    if (new := situation.new) is not None and (clear or "shift" not in found):  # a shift confuses early layers too
        signs[BY_NEW_PHOTOS] = _crossed(new) if clear or not _has_lone_cluster(new, situation) else 0.0
        if signs[BY_NEW_PHOTOS] >= thresholds[BY_NEW_PHOTOS]:
            cause = _with_counter_examples(cause, situation, new)
    return Finding(cause, signs) if signs else None


def _has_lone_cluster(new: NewPhotos, situation: Situation) -> bool:
    """That is a kind with no class. Two classes in each other's light make two."""
    clusters = new.strange_clusters(situation.experience)
    if not clusters or clusters[0][1] < situation.experience.thresholds[unknown_class.SIGN]:
        return False
    (rows, log_odds), *others = clusters
    return all(log_odds - own > _LONE_LEAD for other, own in others if np.isin(other, rows).mean() < 1 / 3)


def _crossed(new: NewPhotos) -> float:
    """A class in another's light is unfamiliar, and the early layers, which see light, do not back the last on it."""
    if new.kernels.early is None:
        return -1.0
    (held_out, on_new), by_last = (new.ridge_scores(kernel) for kernel in (new.kernels.early, new.kernels.last))
    before = held_out[np.arange(len(held_out)), new.kernels.targets].mean()
    now = on_new[np.arange(len(new)), by_last[1].argmax(axis=1)].mean()
    luck = 0.3 * np.sqrt(1 / len(held_out) + 1 / len(new))  # the standard error of a mean rank
    return float(before - now + (new.unfamiliarity.mean() - 0.5) / 2 - luck / 2)


def _named(situation: Situation, clear: list[LinedUp]) -> Cause:
    facts, data, first = situation.facts, situation.cv.data, clear[0]
    assert facts is not None
    is_inside = np.isin(data.targets[facts.rows], first.classes)
    words, opposite = map(in_a_list, zip(*_alike(clear, len(data.classes)), strict=True))
    inside = [data.classes[target] for target in first.classes]
    outside = [name for name in data.classes if name not in inside]
    these, those = first_few(inside, _NAMED), outside[0] if len(outside) == 1 else "the other classes"
    title = (
        f"{_so_many(first.has[is_inside]).capitalize()} photos of {these} are {words}, "
        f"and {_so_many(~first.has[~is_inside])} of {those} are {opposite}."
    )
    evidence = (
        f"{f'That is among {len(facts.rows):,} photos that were checked. ' if len(facts.rows) < len(data) else ''}"
        "The model can tell them apart by that alone, and its accuracy does not show whether it does. "
        "If it will hold wherever the model runs, no harm is done."
    )
    each = "" if len(data.classes) == 2 else "each of "
    wanted = (
        f"Add {_COUNTER_EXAMPLES} photos of {'each of ' * (len(inside) > 1)}{these} that are {opposite}, "
        f"and {_COUNTER_EXAMPLES} of {each}{those} that are {words}"
    )
    sides = facts.rows[is_inside & first.has], facts.rows[~is_inside & ~first.has]
    shown = np.concatenate([rows[:: max(1, len(rows) // MOST_SHOWN)][:MOST_SHOWN] for rows in sides])
    return Cause(
        "shortcut", title, None, evidence, _collect(wanted, situation), situation.pictures(shown), classes=inside
    )


def _alike(clear: list[LinedUp], classes: int) -> list[tuple[str, str]]:
    """The words for the first fact's classes and for the others: its own, and one more fact's that parts them too."""
    first, words = clear[0], []
    for one in clear:
        if one.classes == first.classes:
            words.append((one.words, one.opposite))
        elif sorted(one.classes + first.classes) == list(range(classes)):
            words.append((one.opposite, one.words))
    if words[0] in (("grey", "in colour"), ("in colour", "grey")):
        words = [pair for pair in words if "bluer" not in " ".join(pair)]
    # A darker photo is on a darker background too.
    return [pair for pair in dict.fromkeys(words) if not any(f"on a {other[0]} " in pair[0] for other in words)][:2]


def _so_many(has: Array) -> str:
    return f"all {len(has):,}" if has.all() else f"{has.sum():,} of the {len(has):,}"


def _unnamed(situation: Situation) -> Cause:
    title = "Each class seems to be photographed in a style or light of its own, and the new photos mix them."
    action = _collect("Add photos of each class in the style or light of the others", situation)
    return Cause("shortcut", title, None, "", action, situation.pictures_of_each_class(MOST_SHOWN))


def _collect(title: str, situation: Situation) -> Action:
    photos = _COUNTER_EXAMPLES * len(situation.cv.data.classes)
    return Action("labels", title, None, False, f"{count(photos, 'photo')} to take and label", photos)


def _with_counter_examples(cause: Cause, situation: Situation, new: NewPhotos) -> Cause:
    """They are among the less familiar half. One more a class is picked, since some picks will be none."""
    among = np.flatnonzero(new.unfamiliarity >= np.median(new.unfamiliarity))
    picks = new.least_covered((_COUNTER_EXAMPLES + 1) * new.kernels.classes, among)
    points, gain = situation.at_stake_on_new("shortcut")
    action = new.to_label(picks, "the new photos that break the pattern", gain)
    evidence = (
        "Many new photos break that pattern: they look unlike their class, and the network's early layers, which see "
        "light and texture, take them for another."
    )
    pictures = [*cause.pictures, *new.pictures(picks[:MOST_SHOWN])]
    return replace(cause, points=points, evidence=evidence, action=action, pictures=pictures)
