"""In plain words: the facts of photos that line up with their classes, and those by which two sets differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from shotgap.data.dataset import Array, rows_by
from shotgap.data.photo_facts import PhotoFacts

_LEAST_OF_A_CLASS = 3
_NEARLY_ALL = 0.8
_LEAST_GAP, _LEAST_SPREAD = 0.1, 0.02  # what an eye can see, and what it cannot
_MOST_LUCK = 0.005  # the chance that a tag falls on the classes so unevenly by itself
_CERTAIN = 10.0  # the separation of a tag, which has no spread


class Look(NamedTuple):
    """What ends "the photos are ...". A subject has its own colour, so light must show in all the `measures`."""

    low: str
    high: str
    measures: tuple[str, ...]


_LIGHT = (
    Look("darker", "brighter", ("whole lightness", "border lightness")),
    Look("bluer", "yellower", ("whole warmth", "border warmth")),
    Look("clearer", "hazier", ("whole darkest", "border darkest")),
)
_BACKGROUND = (
    Look("on a darker background", "on a lighter background", ("border lightness",)),
    Look("on a bluer background", "on a yellower background", ("border warmth",)),
)
# Plants and produce fill a frame with these, so they count only on a plain backdrop.
_GREEN = Look("on a pinker background", "on a greener background", ("border green",))
_FLATNESS = Look("full of detail", "flat like drawings", ("flatness",))
_SHARPNESS = Look("more blurred", "sharper or grainier", ("sharpness",))
_TAGS = {"colour": "{}", "camera": "from the camera {}", "day": "from {}", "size": "{} pixels"}


@dataclass(frozen=True, eq=False)
class LinedUp:
    """A fact that nearly all photos of some classes have, and nearly none of the others."""

    words: str
    opposite: str
    has: Array  # for each photo
    classes: tuple[int, ...]  # those that have it: the fewer
    separation: float  # between the nearest classes on either side, in their standard deviations


def lined_up(facts: PhotoFacts, targets: Array) -> list[LinedUp]:
    """The plainest first. `targets` are those of the facts' rows."""
    by_class = {target: rows for target, rows in enumerate(rows_by(targets)) if len(rows) >= _LEAST_OF_A_CLASS}
    if len(by_class) < 2:
        return []
    colour, *of_files = (list(_by_tag(facts.tags[tag], words, by_class)) for tag, words in _TAGS.items())
    light, of_pixels = (
        [_by_measure(facts, one, by_class) for one in own] for own in (_LIGHT, (*_BACKGROUND, _FLATNESS))
    )
    return list(filter(None, chain(sorted(colour, key=lambda one: one.words), light, *of_files, of_pixels)))


def _by_measure(facts: PhotoFacts, look: Look, by_class: dict[int, Array]) -> LinedUp | None:
    every = [facts.measures[name] for name in look.measures]
    order = sorted(by_class, key=lambda target: np.median(every[0][by_class[target]]))

    def separation_at(cut: int) -> float:
        return min(_separation(values[by_class[order[cut - 1]]], values[by_class[order[cut]]]) for values in every)

    cut = max(range(1, len(order)), key=separation_at)
    is_high = every[0] > np.mean([np.median(every[0][by_class[target]]) for target in order[cut - 1 : cut + 1]])
    low, high = tuple(sorted(order[:cut])), tuple(sorted(order[cut:]))
    if separation_at(cut) <= 0:
        return None
    if (len(low), low) < (len(high), high):
        return LinedUp(look.low, look.high, ~is_high, low, separation_at(cut))
    return LinedUp(look.high, look.low, is_high, high, separation_at(cut))


def _separation(low: Array, high: Array) -> float:
    """Cohen's d, without the tenth of each side that lies nearest to the other."""
    low, high = np.sort(low)[: len(low) - len(low) // 10], np.sort(high)[len(high) // 10 :]
    gap, spread = high.mean() - low.mean(), np.sqrt((low.var(ddof=1) + high.var(ddof=1)) / 2 + _LEAST_SPREAD**2)
    return float(gap / spread) if gap >= _LEAST_GAP else 0.0


def _by_tag(tags: Array, words: str, by_class: dict[int, Array]) -> Iterator[LinedUp]:
    """A class may have a few values, such as two days of photos."""
    usual = dict.fromkeys(_usual_values(tags[rows]) for rows in by_class.values())
    for values in filter(None, usual):
        has = np.isin(tags, values)
        shares = {target: has[rows].mean() for target, rows in by_class.items()}
        classes = tuple(target for target, share in shares.items() if share >= _NEARLY_ALL)
        lacking = [target for target, share in shares.items() if share + _NEARLY_ALL <= 1]
        inside = [row for target in classes for row in by_class[target]]
        if 0 < len(classes) <= len(lacking) == len(shares) - len(classes) and _luck(has, inside) <= _MOST_LUCK:
            others = _usual_values(tags[np.concatenate([by_class[target] for target in lacking])])
            said = words.format(" or ".join(values))
            opposite = (
                words.format(others[0]) if len(others) == 1 and (tags[~has] == others[0]).all() else f"not {said}"
            )
            yield LinedUp(said, opposite, has, classes, _CERTAIN)


def _luck(has: Array, inside: list[int]) -> float:
    """Fisher's exact test."""
    from scipy.stats import hypergeom

    return float(hypergeom.sf(has[inside].sum() - 1, len(has), has.sum(), len(inside)))


def _usual_values(tags: Array) -> tuple[str, ...]:
    values, counts = np.unique(tags, return_counts=True)
    return tuple(values[(values != "") & (counts >= max(2, len(tags) / 5))].tolist())


def backdrop_lined_up(facts: PhotoFacts, targets: Array) -> LinedUp | None:
    """Where things lie on a plain backdrop, its colour is no part of them, and any tie to the classes is a shortcut.

    Its `separation` is a standard normal score of that tie, and its class the one that stands out most.
    """
    is_backdrop = (facts.measures["corner texture"] < 0.03) & (facts.measures["corner contrast"] > 0.3)
    by_class = {target: rows for target, rows in enumerate(rows_by(targets)) if len(rows) >= _LEAST_OF_A_CLASS}
    if len(by_class) < 2 or min(is_backdrop[rows].mean() for rows in by_class.values()) < 0.5:
        return None
    from scipy.stats import combine_pvalues, kruskal  # which takes half a second to import

    by_look = {look: facts.measures[look.measures[0].replace("border", "corner")] for look in (*_BACKGROUND, _GREEN)}
    luck = {
        look: max(kruskal(*(values[rows] for rows in by_class.values())).pvalue, 1e-30)
        for look, values in by_look.items()
        if np.ptp(values) >= _LEAST_SPREAD
    }
    if not luck:
        return None
    look = min(luck, key=luck.__getitem__)
    is_high, score = by_look[look] > np.median(by_look[look]), -ndtri(combine_pvalues(list(luck.values())).pvalue)
    target = max(by_class, key=lambda one: abs(is_high[by_class[one]].mean() - 0.5))
    if is_high[by_class[target]].mean() > 0.5:
        return LinedUp(look.high, look.low, is_high, (target,), float(score))
    return LinedUp(look.low, look.high, ~is_high, (target,), float(score))


def differences(old: PhotoFacts, new: PhotoFacts) -> list[str]:
    """What the new photos are, beside the old; the plainest first. That they are from another day says nothing."""

    def by_tag(tag: str) -> list[str]:
        rises = (
            (value, (new.tags[tag] == value).mean() - (old.tags[tag] == value).mean())
            for value in _usual_values(new.tags[tag])
        )
        return [_TAGS[tag].format(value) for value, rise in rises if rise > 0.5]

    found = by_tag("colour")
    for look in (*_LIGHT[: 1 if found else 2], _SHARPNESS, _FLATNESS):  # grey has no tint
        before, after = (facts.measures[look.measures[0]] for facts in (old, new))
        higher = (np.sign(after[:, None] - before).mean() + 1) / 2  # the chance that a new one is
        if abs(higher - 0.5) > 0.25 and abs(np.median(after) - np.median(before)) >= _LEAST_GAP:
            found.append(look.high if higher > 0.5 else look.low)
    return found + by_tag("camera") + by_tag("size")
