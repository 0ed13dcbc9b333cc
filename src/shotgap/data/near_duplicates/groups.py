"""From the evidence for copies to groups, and what is said of them."""

import importlib.util
import re
from collections.abc import Hashable, Iterable
from dataclasses import replace
from pathlib import PurePath

import numpy as np
from PIL import Image

from shotgap._utils.messages import count, first_few, note, option, warn
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import UNLABELLED, Array, Dataset, rows_by, text_array
from shotgap.data.multi_label import label_by_label
from shotgap.data.survey import Thumbnails

# Any group deals the folds afresh, and so moves every figure a little. A few copies move them less than that.
_LEAST_CERTAIN = 0.01  # of the images, for copies by content or name
_LEAST_ALIKE = 0.1  # for those that only look it, as a few different photos do in most data
_SEARCHED_SIZE = 48  # pixels

_EDIT = r"aug(?:mented)?|flip(?:ped)?|[hv]flip|mirror(?:ed)?|rot(?:ated?)?|bright(?:ened|ness)?|blur(?:red)?|noise|copy"
_COPY_NAMES = (
    re.compile(r"(.+)\.rf\.[0-9a-f]{6,}"),  # Roboflow
    re.compile(r".*_original_(.+)\.\w+_[0-9a-f-]{36}"),  # Augmentor
    re.compile(rf"(.+?)(?:[ _-]++(?:{_EDIT})(?:[ _(-]*+\d++\)?)?)+", re.IGNORECASE),
)

_NEAR = 0.05  # of the class's typical squared distance between two images
_MANY = 0.2  # of the images
_LEAST_WIDTH = 16  # in a handful of dimensions, unrelated points are close by chance
_SAMPLE = 150  # images of a class that are compared, to see whether the rest need be


def group_duplicates(data: Dataset, thumbnails: Thumbnails | None, reading: ReadOptions) -> Dataset:
    """Those that are evident from their content, their names or their pixels."""
    views = label_by_label(data)
    certain = np.concatenate([pairs for one in views for pairs in (_pairs_by_content(one), _pairs_by_name(one))])
    alike = certain[:0]
    if thumbnails is not None:
        alike = np.concatenate([_pairs_by_pixels(one, thumbnails, certain) for one in views])
        # Blank images are alike without being one photo.
        certain = certain[~np.isin(certain[:, 0], thumbnails.rows[thumbnails.is_flat])]
    every_pair, labelled = np.concatenate([certain, alike]), int((data.labels != UNLABELLED).sum())
    if not len(every_pair) or not (copies := _surplus(data, every_pair)):
        return data
    if copies >= _LEAST_ALIKE * labelled or _surplus(data, certain) >= _LEAST_CERTAIN * labelled:
        return _grouped(data, every_pair, reading)
    note(f"{count(copies, 'image')} may copy another, which is too few to group: {_examples(data, every_pair)}.")
    return data


def group_near_duplicates(data: Dataset, reading: ReadOptions) -> Dataset:
    """Those that are evident from their features, such as the frames of a burst."""
    if data.matrix.shape[1] < _LEAST_WIDTH or not data.classes:
        return data
    views = label_by_label(data)
    classes = [rows for one in views for rows in _rows_by_class(one)]
    sampled = np.concatenate([_near_pairs(data, rows[:_SAMPLE]) for rows in classes])
    if len(np.unique(sampled)) <= _MANY * len(np.unique(np.concatenate([rows[:_SAMPLE] for rows in classes]))):
        return data
    by_view = [(one, np.concatenate([_near_pairs(data, rows) for rows in _rows_by_class(one)])) for one in views]
    pairs = np.concatenate([own for _, own in by_view])
    # Most of a class in one tight cluster is an easy class, and no single photo.
    is_small = np.concatenate([_is_minority(one, _components(data, own))[own[:, 0]] for one, own in by_view])
    if not is_small.all():
        warn(
            f"{count(len(np.unique(pairs[~is_small])), 'image')} are near-duplicates of much of their class. If they "
            "show one part, patient or burst, the scores are too good: add photos of others."
        )
    return _grouped(data, pairs[is_small], reading) if is_small.any() else data


def warn_of_identical_files(data: Dataset) -> None:
    order = np.argsort(data.digests, kind="stable")
    repeats = np.flatnonzero(np.diff(data.digests[order]) == 0)
    pairs = np.stack([order[repeats], order[repeats + 1]], axis=1)
    conflicts = data.labels[pairs[:, 0]] != data.labels[pairs[:, 1]]
    if conflicts.any():
        warn(
            f"CONFLICTING LABELS: {count(int(conflicts.sum()), 'image')} also filed under another class: "
            f"{_examples(data, pairs[conflicts])}. One label of each pair is wrong; remove that copy."
        )
    if not conflicts.all():
        warn(
            f"Found a second copy of {count(int((~conflicts).sum()), 'image')}: {_examples(data, pairs[~conflicts])}. "
            "It adds nothing; remove it."
        )


def _pairs_sharing(data: Dataset, keys: Iterable[Hashable]) -> Array:
    """Each labelled row with the first of its class that has the same key."""
    first: dict[Hashable, int] = {}
    pairs = [
        (first.setdefault((label, key), row), row)
        for row, (label, key) in enumerate(zip(data.labels.tolist(), keys, strict=True))
        if label != UNLABELLED
    ]
    return np.array([pair for pair in pairs if pair[0] != pair[1]], dtype=np.int64).reshape(-1, 2)


def _pairs_by_content(data: Dataset) -> Array:
    has_copies = not np.diff(np.sort(data.digests)).all()
    return _pairs_sharing(data, data.digests.tolist()) if has_copies else np.zeros((0, 2), dtype=np.int64)


def _pairs_by_name(data: Dataset) -> Array:
    if np.strings.isdecimal(data.paths).all():  # rows that have only their numbers
        return np.zeros((0, 2), dtype=np.int64)
    stems = [path.replace("\\", "/").rpartition("/")[2].rsplit(".", 1)[0] for path in data.paths.tolist()]
    photos = [next((match[1] for name in _COPY_NAMES if (match := name.fullmatch(stem))), stem) for stem in stems]
    if photos == stems:
        return np.zeros((0, 2), dtype=np.int64)
    # Every folder may have a 1.jpg. Only Roboflow's copies of one photo are known to lie in several.
    keys = [
        photo if ".rf." in stem else (PurePath(path).parent, photo)
        for path, stem, photo in zip(data.paths.tolist(), stems, photos, strict=True)
    ]
    pairs = _pairs_sharing(data, keys)
    # In leaf_rot_1, leaf_rot_2 and so on, "leaf" is most of a class, and no photo.
    families = np.arange(len(data))
    families[pairs[:, 1]] = pairs[:, 0]
    return np.asarray(pairs[_is_minority(data, families)[pairs[:, 0]]])


def _pairs_by_pixels(data: Dataset, thumbnails: Thumbnails, certain: Array) -> Array:
    if not all(map(importlib.util.find_spec, ("scipy", "torch"))):
        note("This install finds copies by their bytes and names alone. Any others count as photos of their own.")
        return certain[:0]
    from shotgap.data.near_duplicates.cropped import cropped_matches
    from shotgap.data.near_duplicates.grain import confirmed_pairs
    from shotgap.data.near_duplicates.turned import turned_matches

    is_usable = ~thumbnails.is_flat & (data.labels[thumbnails.rows] != UNLABELLED)
    rows = thumbnails.rows[is_usable]
    targets = np.unique(data.labels[rows], return_inverse=True)[1]
    if len(rows) < 3:
        return certain[:0]
    pixels = thumbnails.pixels[is_usable]
    small = np.array([Image.fromarray(one).resize((_SEARCHED_SIZE,) * 2) for one in pixels])
    turned = rows[confirmed_pairs(turned_matches(small, targets), pixels)]
    known = _components(data, np.concatenate([certain, turned]))[rows]
    return np.concatenate([turned, rows[confirmed_pairs(cropped_matches(small, targets, known), pixels)]])


def _rows_by_class(data: Dataset) -> list[Array]:
    labelled = np.flatnonzero(data.labels != UNLABELLED)
    return [labelled[rows] for rows in rows_by(np.unique(data.labels[labelled], return_inverse=True)[1])]


def _near_pairs(data: Dataset, rows: Array) -> Array:
    """Classmates in different groups that are far closer than classmates usually are."""
    import torch  # after a product NumPy's threads spin for a tenth of a second, on the cores that torch needs next

    centred = torch.from_numpy(data.matrix[rows])
    lengths = centred.sub_(centred.mean(dim=0)).square().sum(dim=1)
    group_ids = rows if data.group_ids is None else data.group_ids[rows]
    pairs = []
    for start in range(0, len(rows), _SAMPLE):
        block = slice(start, start + _SAMPLE)
        distances = lengths[block, None] + lengths - 2 * centred[block] @ centred.T
        is_near = (distances < _NEAR * 2 * lengths.mean()).numpy()
        first, second = np.nonzero(is_near & (group_ids[block, None] != group_ids))
        pairs.append(np.stack([rows[block][first], rows[second]], axis=1))
    return np.concatenate(pairs)


def _components(data: Dataset, pairs: Array) -> Array:
    """A number for each row, shared by the rows that the pairs and the data's own groups tie together."""
    own = np.arange(len(data)) if data.group_ids is None else data.group_ids
    roots, ties = np.arange(own.max() + 1), own[pairs]
    while ((ends := roots[ties])[:, 0] != ends[:, 1]).any():  # hook the higher root to the lower, and flatten
        np.minimum.at(roots, ends.max(axis=1), ends.min(axis=1))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return np.asarray(np.unique(roots, return_inverse=True)[1][own])


def _is_minority(data: Dataset, components: Array) -> Array:
    """For each row, whether what it is tied to is at most half of its class."""
    _, targets, class_sizes = np.unique(data.labels, return_inverse=True, return_counts=True)
    _, cells, cell_sizes = np.unique(components * len(class_sizes) + targets, return_inverse=True, return_counts=True)
    return np.asarray(2 * cell_sizes[cells] <= class_sizes[targets])


def _surplus(data: Dataset, pairs: Array) -> int:
    """How many fewer independent things there are, once the pairs are tied."""
    return int(_components(data, pairs[:0]).max() - _components(data, pairs).max())


def _grouped(data: Dataset, pairs: Array, reading: ReadOptions) -> Dataset:
    components = _components(data, pairs)
    is_tied = np.isin(components, components[pairs.ravel()])
    finding = (
        f"{count(int(is_tied.sum()), 'image')} are copies or near-duplicates of "
        f"{count(len(np.unique(components[is_tied])), 'photo')}: {_examples(data, pairs)}."
    )
    if reading.separate_copies:
        warn(f"{finding} They are scored apart, which inflates the scores.")
        return data
    warn(f"{finding} Each photo's copies are scored as one group; {option('separate_copies', True)} turns that off.")
    first = np.unique(components, return_index=True)[1][components]
    names = text_array(data.groups[row] or f"copies of {data.paths[row]}" for row in first)
    own_groups = data.groups if data.own_groups is None else data.own_groups
    return replace(data, groups=np.where(is_tied, names, data.groups), own_groups=own_groups)


def _examples(data: Dataset, pairs: Array) -> str:
    distinct = np.unique(np.sort(pairs, axis=1), axis=0)
    return first_few((f"{data.paths[first]} = {data.paths[second]}" for first, second in distinct), 2)
