"""Sequences of (input, label) pairs, such as a torch Dataset, and the class names that lie inside its wrappers."""

from typing import Any

from shotgap.data.arrays import is_torch
from shotgap.data.given_names import as_labels
from shotgap.data.label_sets import labels_in


class Inputs:
    """The first item of each pair."""

    def __init__(self, pairs: Any) -> None:
        self.pairs = pairs

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, row: int) -> Any:
        return self.pairs[row][0]


def labels_of(pairs: Any, multi_label: bool = False) -> list[str] | None:
    """The class names where the torch Dataset, or one that it wraps, has them; else the labels as they are."""
    if len(pairs[0]) < 2:
        return None
    if is_torch(pairs, "utils.data.ConcatDataset"):  # each part counts its own classes
        return [label for part in pairs.datasets for label in labels_of(part, multi_label) or ()]
    if _is_plain_subset(pairs) and is_torch(pairs.dataset, "utils.data.ConcatDataset"):
        every_label = labels_of(pairs.dataset, multi_label) or []
        return [every_label[row] for row in pairs.indices]
    labels = _own_labels(pairs, multi_label)
    name_of = {str(number): name for number, name in enumerate(_class_names_of(pairs, multi_label))}
    numbers = [labels_in(label) if multi_label else [label] for label in labels]
    if not all(name_of.keys() >= set(own) for own in numbers):
        return labels
    return as_labels([[name_of[one] for one in own] for own in numbers], multi_label)


def _is_plain_subset(pairs: Any) -> bool:
    """A subclass may change the labels."""
    return is_torch(pairs, "utils.data.Subset") and type(pairs).__module__.startswith("torch.")


def _own_labels(pairs: Any, multi_label: bool) -> list[str]:
    return as_labels((pairs[row][1] for row in range(len(pairs))), multi_label) or []


def _class_names_of(dataset: Any, multi_label: bool) -> list[object]:
    """torchvision keeps them in `classes`. A Subset or another wrapper holds the Dataset that has them."""
    if (names := getattr(dataset, "classes", None)) is not None:
        return list(names)
    if is_torch(dataset, "utils.data.Subset"):
        return _class_names_of(dataset.dataset, multi_label)
    inner = [held for held in getattr(dataset, "__dict__", {}).values() if is_torch(held, "utils.data.Dataset")]
    if len(inner) != 1 or not (names := _class_names_of(inner[0], multi_label)):
        return []
    # Any other wrapper may have numbered the classes afresh. Its rows must be the inner one's, or a share of them.
    own, wrapped = _own_labels(dataset, multi_label), _own_labels(inner[0], multi_label)
    return names if own == wrapped or (len(own) != len(wrapped) and set(own) == set(wrapped)) else []
