"""The causes of error that `diagnose` would name, with the pool in the place of its new photos."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import torch

from shotgap.advice.causes.base import Cause
from shotgap.advice.diagnose import by_weight, find_causes, suspects_in
from shotgap.advice.diagnose_labels import causes_by_label
from shotgap.advice.label_issues import LabelIssue
from shotgap.advice.new_photos import LEAST_NEW, NewPhotos
from shotgap.advice.situation import Situation
from shotgap.data.label_sets import joined, labels_in
from shotgap.data.photo_facts import KnownFacts
from shotgap.labelling.snapshot import Snapshot
from shotgap.labelling.standing import LEAST_FOR_STOPPING
from shotgap.model.model import Model
from shotgap.pipeline.binary_relevance import BinaryRelevance
from shotgap.pipeline.cross_validation import CrossValidation

WRONG_LABELS = "wrong-labels"
SHOWN = 8  # photos of a cause

# The standing speaks of few labels, and the other causes take a trial of their own.
_KINDS = ("chance", "shift", "shortcut", "unknown-class", "overlap", WRONG_LABELS)
_OF_A_LABEL = ("chance", "shortcut", WRONG_LABELS)
_OF_THE_POOL = 300  # photos that stand for it
_LEAST_TO_ACCUSE = 3  # labels of a class, before a photo that looks like it is called wrong
_TO_LABEL = {
    "shift": "Label photos of the pool",
    "shortcut": "Label counter-examples",
    "unknown-class": "Name this new kind",
}


@dataclass(frozen=True)
class Remedy:
    """Its button labels those photos, or merges the second class into the first, or else opens the checks."""

    title: str
    to_label: list[int] = field(default_factory=list)
    to_merge: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class OpenCause:
    name: str  # by which it is dismissed
    kind: str
    title: str
    evidence: str
    pictures: list[tuple[int, str]]  # with captions
    remedy: Remedy | None  # None where it takes photos that the pool lacks


def causes_in(
    state: Snapshot, cv: CrossValidation | BinaryRelevance, model: Model, facts: KnownFacts
) -> tuple[list[OpenCause], dict[int, str]]:
    """And the photos whose labels look wrong, the surest first, each with what it looks like."""
    if isinstance(cv, BinaryRelevance):
        by_label = {name: Situation(own, known_facts=facts) for name, own in cv.by_label.items()}
        causes, issues = causes_by_label(by_label, _OF_A_LABEL)
    else:
        pool, new = state.waiting[:_OF_THE_POOL], None
        if len(pool) >= LEAST_NEW:
            new = NewPhotos(state.data.select(pool), state.features.select(pool).to(torch.float32), cv, model, facts)
        found = find_causes(situation := Situation(cv, new, known_facts=facts), _KINDS)
        causes, issues = by_weight(found), suspects_in(situation, found)
    sizes = cv.data.label_sizes()
    issues = [one for one in issues if sizes.get(one.predicted, _LEAST_TO_ACCUSE) >= _LEAST_TO_ACCUSE]
    photo_at = {str(state.data.paths[photo]): photo for photo in [*state.waiting[:_OF_THE_POOL], *state.learned]}
    suspects = {int(photo_at[one.path]): _looks_like(one, photo_at[one.path], state) for one in issues}
    # Any first few labels are too few to tell from chance, which the standing says already.
    causes = [one for one in causes if one.kind != "chance" or len(state.learned) >= LEAST_FOR_STOPPING]
    return [_on_the_page(cause, photo_at) for cause in causes], suspects


def _looks_like(issue: LabelIssue, photo: int, state: Snapshot) -> str:
    if not state.data.is_multi_label:
        return issue.predicted
    disputed = min(issue.label, issue.predicted, key=len)  # the other is "no" and that
    return joined(set(labels_in(str(state.data.labels[photo]))) ^ {disputed})


def _on_the_page(cause: Cause, photo_at: Mapping[str, int]) -> OpenCause:
    action, evidence, remedy = cause.action, cause.evidence, None
    if action.to_label:
        remedy = Remedy(_TO_LABEL[cause.kind], to_label=[int(photo_at[path]) for path in action.to_label])
    elif action.kind == "merge":
        remedy = Remedy("Merge {1} into {0}".format(*action.classes), to_merge=action.classes)
    elif action.kind == "check":
        remedy = Remedy("Check the labels")
    else:
        evidence = f"{evidence} {action.title}."
    spaced = cause.pictures[:: -(-len(cause.pictures) // SHOWN) or 1]
    pictures = [(int(photo_at[one.path]), re.sub("^new, taken for .*", "unlabelled", one.caption)) for one in spaced]
    name = "\n".join([cause.kind, cause.label or "", *cause.classes])
    return OpenCause(name, cause.kind, _of_the_pool(cause.title), _of_the_pool(evidence), pictures, remedy)


def _of_the_pool(sentence: str) -> str:
    return sentence.replace("new photos", "unlabelled photos")
