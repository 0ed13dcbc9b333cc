"""Tasks whose cause of error is known: real sets as they are, and with each cause planted at several strengths."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, cycle, permutations
from pathlib import Path

import numpy as np
from cause_sets import Photos, PhotoSet
from PIL import Image, ImageFilter

from shotgap.advice.new_photos import LEAST_NEW

CLEAN = "clean"
SHOTS = (5, 10, 15)
WITH_SHORTCUT = "coffee-leaf"  # as it is
UNPLANTED = ("deeppcb", WITH_SHORTCUT)  # which get no cause but lost detail
INSPECTED = (*UNPLANTED, "magnetic-tile", "mvtec-bottle")

Rows = list[tuple[Path, str]]
Look = Callable[[Image.Image], Image.Image]


@dataclass(frozen=True)
class Task:
    kind: str  # of the true cause
    how: str
    photos: PhotoSet
    labelled: Rows
    doubled: Rows  # twice the labels, from the same source
    scored: Rows
    new: Rows = field(default_factory=list)  # their labels are given only for those that diagnose picks
    counter_examples: Rows = field(default_factory=list)  # that a user could go and take
    options: dict = field(default_factory=dict)
    true_labels: dict[Path, str] = field(default_factory=dict)  # of the labelled photos whose label was changed

    @property
    def name(self) -> str:
        return f"{self.kind}, {self.photos.name}, {self.how}"


def every_task(sets: dict[str, PhotoSet], work: Path) -> list[Task]:
    """Changed photos are written under `work`."""
    sound = [one for one in sets.values() if one.name not in UNPLANTED]
    styles = [one for one in sound if one.domain == "pacs"]
    large = [one for one in sound if one.size >= 2 * SHOTS[-1]]
    return [
        *(task for one in sets.values() for task in _as_it_is(one)),
        *_random_labels(large),
        *_wrong_labels(sound),
        *_two_names(sound),
        *_starved(large),
        *_weak_encoders(large),
        *_unseen_details([sets[name] for name in INSPECTED]),
        *_cut_off(large[::3], work),
        *_unknown_classes(sound),
        *_other_styles(styles),
        *_styled_pairs(styles),
        *_tinted_classes(large, work),
        *_other_cameras(large, work),
    ]


def rows_of(photos: Photos, start: int = 0, stop: int | None = None) -> Rows:
    return [(path, label) for label, own in photos.items() for path in own[start:stop]]


def _plain(photos: PhotoSet, shots: int, draw: int = 0) -> Task:
    shots, pool = min(shots, photos.size // 2), photos.in_turn(draw)
    sides = rows_of(pool, 0, shots), rows_of(pool, 0, 2 * shots), rows_of(photos.scored)
    return Task(CLEAN, f"{shots} labels, draw {draw}", photos, *sides, rows_of(pool, photos.size // 2))


def _planted(task: Task, kind: str, how: str, **changes: object) -> Task:
    return replace(task, kind=kind, how=f"{how}, {task.how}", **changes)


def _only(rows: Rows, classes: Sequence[str]) -> Rows:
    return [row for row in rows if row[1] in classes]


def _of_classes(task: Task, classes: Sequence[str]) -> Task:
    sides = {side: _only(getattr(task, side), classes) for side in ("labelled", "doubled", "scored", "new")}
    return replace(task, how=f"{len(classes)} classes, {task.how}", **sides)


def _some_classes(photos: PhotoSet, count: int, seed: int) -> list[str]:
    return np.random.default_rng([seed, len(photos.name)]).choice(list(photos.pool), count, replace=False).tolist()


def _as_it_is(photos: PhotoSet) -> Iterator[Task]:
    """In the second draw, half of the classes are missing from the new photos."""
    kind = "shortcut" if photos.name == WITH_SHORTCUT else CLEAN
    for shots, draw in ((5, 0), (5, 1), (10, 0), (10, 1), (15, 0)):
        if 2 * shots <= photos.size:
            task = replace(_plain(photos, shots, draw), kind=kind)
            some = _some_classes(photos, (len(photos.pool) + 1) // 2, shots)
            yield replace(task, new=_only(task.new, some)) if draw else task
    if kind == CLEAN:
        yield _of_classes(task := _plain(photos, 10), _some_classes(photos, 2, 0))
        one = _some_classes(photos, 1, 7)
        if len(new := _only(task.new, one)) >= LEAST_NEW:
            yield replace(task, how=f"new photos of one class, {task.how}", new=new)


def _with_noise(task: Task, kind: str, share: float, to_any_class: bool) -> Task:
    """The further labels of `doubled` are as noisy as the first."""
    rng, classes, changed = np.random.default_rng(5), list(task.photos.pool), {}
    for rows in (task.labelled, [row for row in task.doubled if row not in task.labelled]):
        places = rng.choice(len(rows), max(2, round(share * len(rows))), replace=False)
        for place, other in zip(places, rng.permutation(places), strict=True):
            path, label = rows[place]
            changed[path] = (
                rows[other][1] if to_any_class else str(rng.choice([one for one in classes if one != label]))
            )
    labelled, doubled = (
        [(path, changed.get(path, own)) for path, own in rows] for rows in (task.labelled, task.doubled)
    )
    truths = {path: label for path, label in task.labelled if changed.get(path, label) != label}
    return _planted(task, kind, f"{share:.0%} changed", labelled=labelled, doubled=doubled, new=[], true_labels=truths)


def _random_labels(sets: list[PhotoSet]) -> Iterator[Task]:
    for photos, shots, share in zip(sets, cycle(SHOTS), cycle((1.0, 0.9))):
        yield _with_noise(_plain(photos, shots), "chance", share, to_any_class=True)


def _wrong_labels(sets: list[PhotoSet]) -> Iterator[Task]:
    for photos, shots, share in zip(sets + sets[1:], cycle((5, 10, 15, 10)), cycle((0.05, 0.1, 0.2))):
        yield _with_noise(_plain(photos, shots), "wrong-labels", share, to_any_class=False)


def _two_names(sets: list[PhotoSet]) -> Iterator[Task]:
    """One class is dealt out between two names. In the weaker form, a fifth of the second's photos are its own."""
    for photos, shots, own_share in zip(sets, cycle(SHOTS), cycle((0.0, 0.2))):
        task, (shared, second) = _plain(photos, shots), _some_classes(photos, 2, 1)
        shots = len(_only(task.labelled, [second]))
        kept = round(own_share * shots)
        dealt = photos.in_turn(0)[shared][shots : 2 * shots - kept] + photos.pool[second][:kept]
        labelled = [row for row in task.labelled if row[1] != second] + [(path, second) for path in dealt]
        yield _planted(task, "overlap", f"{1 - own_share:.0%} shared", labelled=labelled, new=[])


def _starved(sets: list[PhotoSet]) -> Iterator[Task]:
    for photos, few in zip(sets, cycle((2, 3, 5))):
        starved, pool = _some_classes(photos, len(photos.pool) // 2, 2), photos.in_turn(0)
        labelled, doubled = (
            rows_of({label: own[: times * (few if label in starved else 10)] for label, own in pool.items()})
            for times in (1, 2)
        )
        how = f"half of the classes have {few}"
        yield _planted(_plain(photos, 10), "few-labels", how, labelled=labelled, doubled=doubled, new=[])


def _weak_encoders(sets: list[PhotoSet]) -> Iterator[Task]:
    encoders = {"pixels": {"encoder": "pixels"}, "56 px": {"image_size": 56}, "quick": {"effort": "quick"}}
    for photos, shots, (how, options) in zip(sets, cycle((5, 10)), cycle(encoders.items())):
        yield _planted(_plain(photos, shots), "features", how, options=options, new=[])


def _unseen_details(sets: list[PhotoSet]) -> Iterator[Task]:
    for photos in sets:
        for how, options in (("no patches", {"tiles": 0}), ("quick", {"effort": "quick"})):
            yield _planted(_plain(photos, 10), "detail", how, options=options, new=[])


def _cut_off(sets: list[PhotoSet], work: Path) -> Iterator[Task]:
    """The subject lies at one end of a wide frame, whose centre is cropped."""

    def widened(image: Image.Image) -> Image.Image:
        return image.crop((0, 0, image.width * 5 // 2, image.height))

    for photos in sets:
        task, folder = (
            _of_classes(_plain(photos, 10), _some_classes(photos, 4, 8)),
            work / "changed" / "wide" / photos.name,
        )
        sides = {side: _seen(getattr(task, side), widened, folder) for side in ("labelled", "doubled", "scored")}
        yield _planted(task, "detail", "cut off", options={"resize": "crop"}, new=[], **sides)


def _unknown_classes(sets: list[PhotoSet]) -> Iterator[Task]:
    """Beside all the other classes, with as many new photos as each or half as many; and beside two or three."""
    for photos, shots, step, few in zip(sets, cycle(SHOTS), cycle((1, 2)), cycle((3, 3, 4, 4))):
        (unknown,) = _some_classes(photos, 1, 3)
        yield _with_unknown(_plain(photos, shots), unknown, [name for name in photos.pool if name != unknown], step)
        unknown, *known = _some_classes(photos, few, 6)
        yield _with_unknown(_plain(photos, shots, 1), unknown, known, 1)


def _with_unknown(task: Task, unknown: str, classes: list[str], step: int) -> Task:
    known = _of_classes(task, classes)
    new, scored = (getattr(known, side) + _only(getattr(task, side), [unknown])[::step] for side in ("new", "scored"))
    return _planted(known, "unknown-class", f"{len(new) - len(known.new)} photos", new=new, scored=scored)


def _other_styles(styles: list[PhotoSet]) -> Iterator[Task]:
    for (photos, other), shots in zip(permutations(styles, 2), cycle((5, 7))):
        new, scored = rows_of(other.pool), rows_of(other.scored)
        yield _planted(_plain(photos, shots), "shift", f"to {other.name}", new=new, scored=scored)


def _styled_pairs(styles: list[PhotoSet]) -> Iterator[Task]:
    """Each class is labelled in a style of its own, and then met in both."""
    pairs = list(combinations(styles[0].pool, 2))[::-1]
    for number, (both, classes) in enumerate(zip(permutations(styles, 2), pairs, strict=False)):
        own = {label: style.pool[label] for label, style in zip(classes, both, strict=True)}
        new = _only([row for style in both for row in rows_of(style.pool, 7)], classes)
        scored = _only([row for style in both for row in rows_of(style.scored)], classes)
        how = f"{classes[0]} against {classes[1]} in {both[1].name}"
        crossed = rows_of({label: style.pool[label] for label, style in zip(classes, both[::-1], strict=True)}, 7, 9)
        task = Task("shortcut", how, both[0], rows_of(own, 0, 7), rows_of(own, 0, 14), scored, new, crossed)
        yield task
        if number % 2:
            yield replace(task, how=f"{how}, no new photos", new=[])


def _recoloured(change: Callable[[np.ndarray], np.ndarray]) -> Look:
    return lambda image: Image.fromarray(change(np.asarray(image, dtype=float)).clip(0, 255).astype(np.uint8))


def _grey(rgb: np.ndarray) -> np.ndarray:
    return rgb.mean(axis=2, keepdims=True).repeat(3, axis=2)


def _framed(rgb: np.ndarray) -> np.ndarray:
    framed, margin = np.full_like(rgb, (40, 60, 150)), max(2, len(rgb) // 10)
    framed[margin:-margin, margin:-margin] = rgb[margin:-margin, margin:-margin]
    return framed


def _blurred(share: float) -> Look:
    return lambda image: image.filter(ImageFilter.GaussianBlur(share * image.width))


def _noisy(spread: float) -> Look:
    return _recoloured(lambda rgb: rgb + np.random.default_rng(int(rgb.sum())).normal(0, spread, rgb.shape))


TINTS = {
    "night": _recoloured(lambda rgb: 0.5 * _grey(rgb)),
    "warm": _recoloured(lambda rgb: rgb * (1.2, 1.0, 0.65)),
    "dim": _recoloured(lambda rgb: 0.45 * rgb),
    "on a blue mat": _recoloured(_framed),
    "hazy": _recoloured(lambda rgb: 0.55 * rgb + (90, 100, 80)),
    "slightly cool": _recoloured(lambda rgb: rgb * (0.88, 1.0, 1.12)),
}
CAMERAS = {
    "slightly blurred": _blurred(0.008),
    "blurred": _blurred(0.02),
    "slightly noisy": _noisy(10),
    "noisy": _noisy(25),
    "dark": _recoloured(lambda rgb: 255 * (rgb / 255) ** 1.5 * 0.45),
    "warm": TINTS["warm"],
}


def _seen(rows: Rows, look: Look, folder: Path) -> Rows:
    changed = [(folder / label / f"{path.stem}.png", label) for path, label in rows]
    for (path, _), (copy, _) in zip(rows, changed, strict=True):
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            with Image.open(path) as image:
                look(image.convert("RGB")).save(copy)
    return changed


def _tinted_classes(sets: list[PhotoSet], work: Path) -> Iterator[Task]:
    """One class is labelled in another light, in which half of every class's photos then come."""
    settings = zip(sets, cycle(TINTS.items()), cycle((10, 5, 10, 10, 5)), cycle((2, 2, 3, 4)))
    for photos, (how, look), shots, count in settings:
        classes, folder = _some_classes(photos, count, 4), work / "changed" / how / photos.name
        task, sides = _of_classes(_plain(photos, shots), classes), {}
        for side in ("labelled", "doubled"):
            rows = getattr(task, side)
            sides[side] = _seen(_only(rows, classes[:1]), look, folder) + _only(rows, classes[1:])
        for side in ("new", "scored"):
            rows = getattr(task, side)
            sides[side] = _seen(rows[::2], look, folder) + rows[1::2]
        is_crossed = [row for row in sides["new"] if row[0].is_relative_to(folder) != (row[1] == classes[0])]
        crossed = [row for label in classes for row in _only(is_crossed, [label])[:2]]
        yield (task := _planted(task, "shortcut", how, counter_examples=crossed, **sides))
        yield replace(task, how=f"{task.how}, no new photos", new=[])


def _other_cameras(sets: list[PhotoSet], work: Path) -> Iterator[Task]:
    for photos, (how, look), shots in zip(sets, cycle(CAMERAS.items()), cycle(SHOTS[1:] + SHOTS[:1] * 2)):
        task = _of_classes(_plain(photos, shots), _some_classes(photos, min(5, len(photos.pool)), 5))
        folder = work / "changed" / how / photos.name
        new, scored = (_seen(rows, look, folder) for rows in (task.new, task.scored))
        yield _planted(task, "shift", how, new=new, scored=scored)
