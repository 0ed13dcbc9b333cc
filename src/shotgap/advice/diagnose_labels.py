"""The diagnosis of a multi-label model: that of each label's own task, and of the new photos once for all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from shotgap.advice.actions import Verdict
from shotgap.advice.causes.base import Cause
from shotgap.advice.causes.few_labels import first_labels
from shotgap.advice.diagnose import CAUSES, KEEP, actions_of, by_weight, find_causes, suspects_in, weightiest_first
from shotgap.advice.findings import Findings
from shotgap.advice.label_issues import LabelIssue
from shotgap.advice.new_photos import request_for_new_photos
from shotgap.advice.situation import Situation
from shotgap.metrics.multi_label import MultiLabelScores

_OF_NEW_PHOTOS = ("shift", "unknown-class")
_OF_A_LABEL = tuple(kind for kind in CAUSES if kind not in (*_OF_NEW_PHOTOS, "overlap"))  # a label cannot be merged


def diagnose_labels(by_label: Mapping[str, Situation], of_new: Situation | None, scores: MultiLabelScores) -> Findings:
    """`of_new` has the new photos, and each labelled one under its rarest label."""
    causes, suspects = causes_by_label(by_label, _OF_A_LABEL)
    if of_new is None:
        not_measured = dict.fromkeys(_OF_NEW_PHOTOS, request_for_new_photos())
    else:  # what they cost was measured on another task than the user's
        found, not_measured = by_weight(find_causes(of_new, _OF_NEW_PHOTOS)), {}
        causes = [*(replace(one, points=None, action=replace(one.action, gain=None)) for one in found), *causes]
    sizes = {one.name: one.images for one in scores.labels if one.f1 is None}
    if sizes:
        title = f"Some labels are on too few photos to be measured: {', '.join(sizes)}."
        action = first_labels(list(sizes), list(sizes.values()))
        causes.append(Cause("few-labels", title, None, "The scores say nothing of them.", action, classes=list(sizes)))
    actions = actions_of(causes) or [KEEP]
    verdict = Verdict(actions[0].kind, actions)
    return Findings(causes=causes, multi_label=scores, not_measured=not_measured, verdict=verdict, suspects=suspects)


def causes_by_label(by_label: Mapping[str, Situation], kinds: Sequence[str]) -> tuple[list[Cause], list[LabelIssue]]:
    """And the labels that look wrong, the surest first."""
    causes, suspects = [], []
    for name, situation in by_label.items():
        if len(situation.cv.scored_data.classes) > 1:
            found = find_causes(situation, kinds)
            causes += [replace(one, label=name, title=f"{name}: {one.title}") for one in by_weight(found)]
            suspects += suspects_in(situation, found)
    return weightiest_first(causes), sorted(suspects, key=lambda one: -one.confidence)
