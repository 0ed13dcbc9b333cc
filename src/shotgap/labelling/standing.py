"""How good the model is so far, what more labels would bring, and when to stop."""

from dataclasses import dataclass, field, replace

import numpy as np

from shotgap._utils.messages import count
from shotgap.advice.actions import WORTH_ACTING_ON
from shotgap.advice.experience import shipped_experience
from shotgap.advice.learning_curve import LearningCurve
from shotgap.advice.pilot import Pilot, heaviest_logits
from shotgap.data.dataset import Array
from shotgap.labelling.snapshot import Snapshot
from shotgap.learners.calibration import label_margins, temperature_scaled
from shotgap.metrics.accuracy import sampled_accuracy
from shotgap.metrics.intervals import Estimate
from shotgap.pipeline.cross_validation import LEAST_SCORED, CrossValidation

STEP = 5  # labels a class: what the advice weighs adding, and the fewest that a class should have
LEAST_FOR_STOPPING = 30  # photos behind the accuracy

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


def cross_validation_of(state: Snapshot) -> CrossValidation | None:
    if len(np.unique(state.data.labels[state.learned])) < 2:
        return None
    cv = state.cross_validation(state.learned)
    return cv if cv.is_calibrated else None


def standing_of(state: Snapshot, cv: CrossValidation | None, is_embedding: bool = False) -> Standing:
    is_exhausted = not (len(state.waiting) or is_embedding)
    is_fair = np.isin(state.learned, state.sample) | state.is_brought[state.learned]
    needs = _needs(state, cv)
    if cv is None or (is_fair & cv.scored).sum() < LEAST_SCORED:
        too_few = f"An accuracy takes two classes, and {LEAST_SCORED} photos that were drawn at random."
        return Standing("Every photo has an answer." if is_exhausted else f"Keep labelling. {too_few}", needs=needs)

    judged = _Judged(cv, is_fair)
    curve = LearningCurve(judged.pilot(), shipped_experience())
    shots, classes = round(curve.pilot.shots), len(curve.pilot.sizes)
    gain = curve.error_now * curve.fall(shots + STEP)
    ahead = [Point(times * shots * classes, curve.error(times * shots).complement(), False) for times in (2, 4)]
    should_stop, advice = _advice(gain, STEP * classes, judged, needs)
    return Standing(
        advice="Stop: every photo has an answer." if is_exhausted else advice,
        should_stop=should_stop or is_exhausted,
        accuracy=judged.accuracy(),
        basis=_basis(state, is_fair),
        curve=[*judged.curve(), *ahead],
        needs=needs,
    )


class _Judged:
    """The held-out answers for the photos that were not chosen for being hard or typical."""

    def __init__(self, cv: CrossValidation, is_fair: Array) -> None:
        self.cv, self.is_fair, self.rows = cv, is_fair, is_fair[cv.scored]
        data = cv.data
        self.sizes = np.bincount(data.targets)
        self.fitted_share = 1 - 1 / len(np.unique(cv.folds))
        self.draws = int(is_fair.sum()) if data.group_ids is None else len(np.unique(data.group_ids[is_fair]))

    def accuracy(self, predicted: Array | None = None) -> Estimate:
        """A photo that is alone in its class counts as a mistake: without it, the class would be unknown."""
        predicted = self.cv.predicted if predicted is None else predicted
        is_right = np.zeros(len(self.is_fair), dtype=bool)
        is_right[self.cv.scored] = predicted == self.cv.targets
        return sampled_accuracy(is_right[self.is_fair], self.draws, self.fitted_share)

    def curve(self) -> list[Point]:
        points = []
        for shots in sorted({int(self.sizes.mean() / fewer) for fewer in (2, 4)} - {0}):
            draws = [self.accuracy(logits.argmax(dim=1).numpy()) for logits in heaviest_logits(self.cv, shots)]
            mean, low, high = np.mean([(one.mean, one.low, one.high) for one in draws], axis=0).tolist()
            points.append(Point(int(np.minimum(self.sizes, shots).sum()), Estimate(mean, low, high, "images"), True))
        return [*points, Point(int(self.sizes.sum()), self.accuracy(), True)]

    def pilot(self) -> Pilot:
        """Further labels go where they are needed, so the classes count as equally large."""
        shots, logits, targets = self.sizes.mean(), self.cv.held_out_logits, self.cv.targets
        pilot = Pilot([round(shots)] * len(self.sizes), self.fitted_share * shots, self.draws, 1 - self.accuracy().mean)
        margins = label_margins(temperature_scaled(logits, targets), targets)[self.rows]
        return replace(pilot, soft_error=max(float((-margins).sigmoid().mean()), pilot.error))


def _advice(gain: float, labels: int, judged: _Judged, needs: list[Need]) -> tuple[bool, str]:
    if gain >= WORTH_ACTING_ON:
        return False, f"Keep labelling: {labels:,} more labels should add about {count(round(100 * gain), 'point')}."
    if judged.draws < LEAST_FOR_STOPPING:
        return False, f"Keep labelling: the accuracy rests on too few photos to stop on. It takes {LEAST_FOR_STOPPING}."
    if judged.accuracy().high < _POOR:
        cause = "The features are the limit, or the classes overlap: look at Check, and try a thorough fit."
        return True, f"More labels will not help: {labels:,} would add under one point. {cause}"
    small = sum(need.labels < STEP for need in needs)
    rare = f" But a class with under {STEP} labels may be rare in this pool; bring more photos of it." if small else ""
    return True, f"You can stop: {labels:,} more labels would add under one point.{rare}"


def _basis(state: Snapshot, is_fair: Array) -> str:
    brought = int(state.is_brought[state.learned].sum())
    drawn, chosen = int(is_fair.sum()) - brought, int((~is_fair).sum())
    sources = [f"{count(drawn, 'photo')} drawn at random"] if drawn else []
    if brought:
        sources.append(f"the {count(brought, 'photo')} that you brought")
    basis = f"It rests on {' and '.join(sources)}, each judged by a model that did not learn from it."
    return f"{basis} It leaves out the {count(chosen, 'chosen photo')}, which would bias it." if chosen else basis


def _needs(state: Snapshot, cv: CrossValidation | None) -> list[Need]:
    """The classes with very few labels and any mistake, and then those that are recognised worse than the rest."""
    names, sizes = np.unique(state.data.labels[state.learned], return_counts=True)
    recalls: dict[str, float] = {}
    if cv is not None:
        is_right = cv.predicted == cv.targets
        shares = np.bincount(cv.scored_data.targets, is_right) / np.bincount(cv.scored_data.targets)
        recalls = dict(zip(cv.scored_data.classes, shares.tolist(), strict=True))
    usual = float(np.mean(list(recalls.values()) or [0.0]))
    every = [Need(name, size, recalls.get(name)) for name, size in zip(names.tolist(), sizes.tolist(), strict=True)]
    needy = [need for need in every if need.recall is None or need.recall < (1 if need.labels < STEP else usual)]
    return sorted(needy, key=lambda need: (min(need.labels, STEP), need.recall or 0))[:_NEEDY_SHOWN]
