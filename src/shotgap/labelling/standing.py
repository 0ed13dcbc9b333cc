"""How good the model is so far, what more labels would bring, and when to stop."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from shotgap._utils.messages import count
from shotgap.advice.actions import WORTH_ACTING_ON
from shotgap.advice.experience import shipped_experience
from shotgap.advice.learning_curve import LearningCurve
from shotgap.advice.pilot import Pilot, heaviest_logits
from shotgap.data.dataset import Array
from shotgap.data.label_sets import indicators
from shotgap.labelling.snapshot import Snapshot
from shotgap.learners.calibration import label_margins, temperature_scaled
from shotgap.metrics.accuracy import sampled_accuracy
from shotgap.metrics.folds import FOLDS
from shotgap.metrics.intervals import Estimate
from shotgap.pipeline.binary_relevance import BinaryRelevance
from shotgap.pipeline.cross_validation import LEAST_SCORED, CrossValidation

STEP = 5  # labels a class: what the advice weighs adding, and the fewest that a class should have
LEAST_SAMPLED = 10  # random photos of the pool, for an accuracy
LEAST_FOR_STOPPING = 30

_LOST_TO_GAPS = 0.8  # of the least error, if every other label was picked; set on the benchmark's development sets
_NEEDY_SHOWN = 5
_POOR = 0.9  # an accuracy that is surely under it is no success


@dataclass(frozen=True)
class Point:
    labels: int
    accuracy: Estimate
    measured: bool


@dataclass(frozen=True)
class Need:
    name: str
    labels: int
    recall: float | None  # of its labelled photos, chosen ones included


@dataclass(frozen=True)
class Standing:
    advice: str
    should_stop: bool = False
    accuracy: Estimate | None = None
    basis: str = ""
    curve: list[Point] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)

    def while_open(self, causes: int) -> "Standing":
        """No verdict to stop stands beside a cause that has been neither mended nor dismissed."""
        if not (causes and self.should_stop):
            return self
        return replace(
            self, should_stop=False, advice=f"Do not stop yet: mend or dismiss the {count(causes, 'cause')} below."
        )


def standing_of(state: Snapshot, cv: CrossValidation | BinaryRelevance | None, is_embedding: bool = False) -> Standing:
    """`cv` has enough photos to score, or is None."""
    standing = _measured(state, cv)
    if len(state.waiting) or is_embedding:
        return replace(standing, needs=_needs(state, cv))
    return replace(standing, advice="Every photo has an answer.", should_stop=True, needs=_needs(state, cv))


def _measured(state: Snapshot, cv: CrossValidation | BinaryRelevance | None) -> Standing:
    is_brought = state.is_brought[state.learned]
    missing = max(1, state.missing_for(LEAST_SAMPLED)) if state.is_sampled.sum() < LEAST_SAMPLED else 0
    if cv is None or (missing > 0 and is_brought.sum() < LEAST_SAMPLED):
        return Standing(f"Keep labelling. No accuracy is known yet: it takes {_still_needed(state, missing)}.")
    # The photos that the user brought stand in for a random sample only until there is one.
    judged = _Judged(cv, is_brought if missing > 0 else state.is_sampled)
    standing = Standing("", accuracy=judged.accuracy(), basis=_basis(judged, missing))
    if isinstance(cv, BinaryRelevance):
        return replace(standing, advice="With several labels there is no forecast. Stop when the accuracy suits you.")

    curve = LearningCurve(judged.pilot(cv), shipped_experience())
    shots, classes = round(curve.pilot.shots), len(curve.pilot.sizes)
    gain = curve.error_now * curve.fall(shots + STEP)
    ahead = [Point(times * shots * classes, curve.error(times * shots).complement(), False) for times in (2, 4)]
    copies = 0 if missing else int(judged.is_fair.sum()) - judged.draws
    should_stop, advice = _advice(gain, judged, max(missing, state.missing_for(LEAST_FOR_STOPPING + copies)))
    return replace(standing, advice=advice, should_stop=should_stop, curve=[*judged.curve(cv), *ahead])


def _still_needed(state: Snapshot, missing: int) -> str:
    sizes = np.unique(state.data.labels[state.learned], return_counts=True)[1]
    if missing > 0:
        return f"{missing} more of the photos that are marked random"
    if (sizes > 1).sum() < 2:
        return "two photos each of two classes"
    return f"{max(1, LEAST_SCORED - sizes[sizes > 1].sum())} more different photos of the classes that you have"


class _Judged:
    """The held-out answers for the photos that were not chosen for being hard or typical."""

    def __init__(self, cv: CrossValidation | BinaryRelevance, is_fair: Array) -> None:
        self.cv, self.is_fair, data = cv, is_fair, cv.data
        self.sizes = np.bincount(data.targets)
        self.fitted_share = 1 - 1 / (len(np.unique(cv.folds)) if isinstance(cv, CrossValidation) else FOLDS)
        self.draws = int(is_fair.sum()) if data.group_ids is None else len(np.unique(data.group_ids[is_fair]))

    def accuracy(self, predicted: Array | None = None) -> Estimate:
        """A photo that is alone in its class counts as a mistake: without it, the class would be unknown."""
        cv, is_right = self.cv, np.zeros(len(self.is_fair), dtype=bool)
        if isinstance(cv, BinaryRelevance):
            truths = indicators(cv.data.labels.tolist(), cv.data.label_names)
            is_right = ((expit(cv.held_out_logits) >= cv.thresholds) == truths).all(axis=1)
        else:
            is_right[cv.scored] = (cv.predicted if predicted is None else predicted) == cv.targets
        sampled = sampled_accuracy(is_right[self.is_fair], self.draws, self.fitted_share)
        # The picks go round every labelled photo, so one that is held out lies in a gap that a new photo does not.
        return replace(sampled, high=1 - (1 - sampled.high) * (1 - _LOST_TO_GAPS * float(np.mean(~self.is_fair))))

    def curve(self, cv: CrossValidation) -> list[Point]:
        points = []
        for shots in sorted({int(self.sizes.mean() / fewer) for fewer in (2, 4)} - {0}):
            draws = [self.accuracy(logits.argmax(dim=1).numpy()) for logits in heaviest_logits(cv, shots)]
            mean, low, high = np.mean([(one.mean, one.low, one.high) for one in draws], axis=0).tolist()
            points.append(Point(int(np.minimum(self.sizes, shots).sum()), Estimate(mean, low, high, "images"), True))
        return [*points, Point(int(self.sizes.sum()), self.accuracy(), True)]

    def pilot(self, cv: CrossValidation) -> Pilot:
        """Further labels go where they are needed, so the classes count as equally large."""
        shots = self.sizes.mean()
        pilot = Pilot([round(shots)] * len(self.sizes), self.fitted_share * shots, self.draws, 1 - self.accuracy().mean)
        margins = label_margins(temperature_scaled(cv.held_out_logits, cv.targets), cv.targets)[self.is_fair[cv.scored]]
        return replace(pilot, soft_error=max(float((-margins).sigmoid().nanmean().nan_to_num()), pilot.error))


def _advice(gain: float, judged: _Judged, missing: int) -> tuple[bool, str]:
    labels = STEP * len(judged.sizes)
    if gain >= WORTH_ACTING_ON:
        return False, f"Keep labelling: {labels:,} more labels should add about {count(round(100 * gain), 'point')}."
    if missing:
        needed = count(missing, "more random photo")
        return False, f"Keep labelling: whether that is enough is not known yet. It takes {needed} of the pool."
    if judged.accuracy().high < _POOR:
        cause = "The features are the limit, or the classes overlap: look at Check, and try a thorough fit."
        return True, f"More labels will not help: {labels:,} would add under one point. {cause}"
    rare = f" But a class with under {STEP} labels may be rare in this pool; bring more photos of it."
    return (
        True,
        f"You can stop: {labels:,} more labels would add under one point.{rare * bool(min(judged.sizes) < STEP)}",
    )


def _basis(judged: _Judged, missing: int) -> str:
    fair, each = count(int(judged.is_fair.sum()), "photo"), "each judged by a model that did not learn from it"
    if missing > 0:
        return (
            f"It rests on the {fair} that you brought, {each}. The pool may be harder: its own accuracy takes "
            f"{missing} more of the photos that are marked random."
        )
    basis, others = f"It rests on {fair} drawn at random, {each}.", int((~judged.is_fair).sum())
    return f"{basis} It leaves out the {count(others, 'other photo')}, which would bias it." if others else basis


def _needs(state: Snapshot, cv: CrossValidation | BinaryRelevance | None) -> list[Need]:
    """The classes with very few labels and any mistake, and then those that are recognised worse than the rest."""
    recalls: dict[str, float] = {}
    if isinstance(cv, BinaryRelevance):
        recalls = {one.name: one.recall for one in cv.scores.labels if one.recall is not None}
    elif cv is not None:
        shares = np.bincount(cv.scored_data.targets, cv.predicted == cv.targets) / np.bincount(cv.scored_data.targets)
        recalls = dict(zip(cv.scored_data.classes, shares.tolist(), strict=True))
    usual, sizes = float(np.mean(list(recalls.values()) or [0.0])), state.data.select(state.learned).label_sizes()
    every = [Need(name, size, recalls.get(name)) for name, size in sizes.items()]
    needy = [need for need in every if need.recall is None or need.recall < (1 if need.labels < STEP else usual)]
    return sorted(needy, key=lambda need: (min(need.labels, STEP), need.recall or 0))[:_NEEDY_SHOWN]
