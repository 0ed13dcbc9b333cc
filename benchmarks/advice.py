"""Fit the constants of diagnose's advice, and test the advice on each data set with constants fitted without it.

It writes the package's experience.json. It shares --work with field.py, and goes on after an interruption.
"""

import logging
from collections import defaultdict

import numpy as np
from common import arguments, publish
from field_sets import tasks_in
from pilots import FAR, PILOT_SHOTS, pilots_of
from scipy.optimize import least_squares

from shotgap._utils.messages import percent
from shotgap.advice import experience, plan
from shotgap.advice.experience import Curves, Experience, Spread
from shotgap.advice.learning_curve import LearningCurve, expected_error, forecast_scale
from shotgap.advice.pilot import Pilot
from shotgap.metrics.intervals import Estimate
from shotgap.report.blocks import Table

DEVIATIONS = 2.0  # of the other sets' misses, on each side of an interval
UNIT = Spread(under=1, over=1)


def fit_curves(clean: list[dict]) -> Curves:
    ahead = [(Pilot(**one["pilot"]), shots, error) for one in clean for shots, error in errors_ahead(one).items()]

    def curves_of(values: np.ndarray) -> Curves:
        return Curves(**dict(zip(Curves.model_fields, values, strict=True)))

    def misses(values: np.ndarray) -> list[float]:
        return [expected_error(pilot, curves_of(values), shots) ** 0.5 - error**0.5 for pilot, shots, error in ahead]

    return curves_of(least_squares(misses, [0.4, 0.5, 0.9], bounds=([-1, 0, 0.5], [2, 2, 0.99])).x.round(3))


def errors_ahead(one: dict) -> dict[int, float]:
    return {shots: error for shots, error in one["errors"].items() if shots >= one["shot"]}


def situation_of(one: dict) -> plan.Situation:
    classes = [str(place) for place in range(len(one["pilot"]["sizes"]))]
    return plan.Situation(classes, [0.0] * len(classes), len(one["suspects"]), "normal", True, False, 1)


def true_gains(one: dict) -> dict[str, float]:
    """Of each action that was carried out after this pilot."""
    if "after" in one:
        return {"check": one["error"] - one["after"]} if one["suspects"] else {}
    gains = {"labels": one["error"] - one["errors"][2 * one["shot"]]}
    return gains | ({"features": one["efforts"]["normal"] - one["efforts"]["thorough"]} if "efforts" in one else {})


def stated_gain(kind: str, one: dict, known: Experience) -> Estimate:
    curve = LearningCurve(Pilot(**one["pilot"]), known)
    if kind == "check":
        return plan.check_labels(curve, len(one["suspects"])).gain
    return {"labels": plan.label_more, "features": plan.better_features}[kind](curve, situation_of(one)).gain


def fit_experience(clean: list[dict], noisy: list[dict]) -> Experience:
    curves, tuned = fit_curves(clean), [one["efforts"] for one in clean if "efforts" in one]
    listed = [one for one in noisy if one["suspects"]]
    suspect_shares = sum(len(one["suspects"]) / sum(one["pilot"]["sizes"]) for one in listed)
    unscaled = Experience(
        curves=curves,
        removed_by_thorough={
            effort: round(1 - sum(one["thorough"] for one in tuned) / sum(one[effort] for one in tuned), 3)
            for effort in ("quick", "normal")
        },
        gain_per_wrong_label=round(sum(true_gains(one)["check"] for one in listed) / suspect_shares, 3),
        spreads=dict.fromkeys(("forecast", "labels", "features", "check"), UNIT),
    )
    misses = defaultdict(list)  # each in units of its own scale
    for one in clean:
        pilot = Pilot(**one["pilot"])
        for shots, error in errors_ahead(one).items():
            miss = error**0.5 - expected_error(pilot, curves, shots) ** 0.5
            misses["forecast"].append(miss / forecast_scale(pilot, shots))
    for one in clean + noisy:
        for kind, truth in true_gains(one).items():
            stated = stated_gain(kind, one, unscaled)
            misses[kind].append((truth - stated.mean) / (stated.mean - stated.low))
    spreads = {
        kind: Spread(
            under=round(DEVIATIONS * np.std(own, ddof=1) - np.mean(own), 3),
            over=round(DEVIATIONS * np.std(own, ddof=1) + np.mean(own), 3),
        )
        for kind, own in misses.items()
    }
    return unscaled.model_copy(update={"spreads": spreads})


def judged(name: str, pairs: list[tuple[Estimate, float]]) -> list[str]:
    mean, low, high, truth = np.array([(one.mean, one.low, one.high, truth) for one, truth in pairs]).T
    covered = f"{np.sum((low <= truth) & (truth <= high))} of {len(pairs)}"
    figures = mean.mean(), truth.mean(), np.abs(mean - truth).mean(), (high - low).mean()
    return [name, *map(percent, figures), covered]


def main() -> None:
    inputs = arguments(__doc__, "field", "work")
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    inputs.work.mkdir(parents=True, exist_ok=True)
    by_set = [pilots_of(task, inputs.work) for task in tasks_in(inputs.field)]
    clean, noisy = ([one for own in by_set for one in own[part]] for part in (0, 1))
    experience.FILE.write_text(fit_experience(clean, noisy).model_dump_json(indent=1) + "\n")
    without = {
        name: fit_experience(*([one for one in own if one["set"] != name] for own in (clean, noisy)))
        for name in {one["set"] for one in clean}
    }

    pairs = {f"error at {FAR} labels, from {shot}": [] for shot in PILOT_SHOTS}
    titles = {"labels": "gain of twice the labels", "features": "gain of thorough", "check": "gain of checking labels"}
    regrets = []
    for one in clean + noisy:
        known, gains = without[one["set"]], true_gains(one)
        curve = LearningCurve(Pilot(**one["pilot"]), known)
        for kind, truth in gains.items():
            pairs.setdefault(titles[kind], []).append((stated_gain(kind, one, known), truth))
        if "errors" in one:
            pairs[f"error at {FAR} labels, from {one['shot']}"].append((curve.error(FAR), one["errors"][FAR]))
        if "claim" in one:
            pairs.setdefault("gain of thorough, measured", []).append((Estimate(**one["claim"]), gains["features"]))
            first = plan.ranked_actions(curve, situation_of(one))[0].kind
            regrets.append((first, max(0, *gains.values()) - gains.get(first, 0)))
    header = ["", "stated", "true", "mean miss", "its width", "interval covers"]
    publish("advice", Table("What diagnose states, in points", header, [judged(*row) for row in pairs.items()]))

    firsts = [kind for kind, _ in regrets]
    rows = [
        ["first action", ", ".join(f"{kind} {firsts.count(kind)}" for kind in sorted(set(firsts)))],
        ["it trails the best action by, in points", percent(np.mean([regret for _, regret in regrets]))],
        ["label issues in a clean pilot", f"{np.mean([len(one['suspects']) for one in clean]):.2f}"],
        ["noisy pilots: labels changed", str(sum(one["changed"] for one in noisy))],
        ["noisy pilots: issues listed", str(sum(len(one["suspects"]) for one in noisy))],
        ["noisy pilots: listed labels that were changed", str(sum(one["found"] for one in noisy))],
    ]
    publish("advice-plan", Table("The plan, and the label issues", ["", "measured"], rows))


if __name__ == "__main__":
    main()
