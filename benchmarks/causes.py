"""Plant each cause of error in real sets, and see whether diagnose names it, and whether its action helps.

It fits the constants of the package's experience.json, and writes that. Each task is diagnosed with constants that
were fitted without its domain. It goes on after an interruption.
"""

import logging
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

import cause_constants as constants
import numpy as np
from cause_runs import THOROUGH, Runs
from cause_sets import photo_sets
from cause_tasks import CLEAN, Task, every_task, rows_of
from cleanlab.filter import find_label_issues
from common import arguments, publish
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import scale

from shotgap._utils.messages import MISSING, percent
from shotgap.advice import experience, label_issues
from shotgap.advice.causes import overlap, shift, shortcut, unknown_class
from shotgap.advice.causes.base import Cause, Found, curve_under
from shotgap.advice.diagnose import CAUSES, by_weight, find_causes
from shotgap.advice.experience import Experience, Gain
from shotgap.advice.situation import Situation, gain_scale
from shotgap.metrics.intervals import Estimate
from shotgap.report.blocks import Table

FAULTS = ("chance", "shortcut", "shift", "unknown-class", "wrong-labels")  # a false alarm of these counts
OF_LIKE_PHOTOS = (
    "few-labels",
    "features",
    "detail",
    "wrong-labels",
)  # their gain is promised on photos like the labelled
# For each sign: its cause, and what a false alarm costs beside a miss.
SIGNS = {
    shift.SIGN: ("shift", 3),
    shortcut.BY_FACT: ("shortcut", 3),
    shortcut.BY_NEW_PHOTOS: ("shortcut", 4),
    unknown_class.SIGN: ("unknown-class", 1.5),
    overlap.SIGN: ("overlap", 2),
    label_issues.SIGN: ("wrong-labels", 2),
}
BACKDROP = 2.33  # standard deviations, for a chance of 1%. Only one set has this shortcut, so it is not fitted.
LEAST_COST = 0.03  # that too few labels, weak features or lost detail must truly have, to count as a task's cause
SHIPPED = None  # in place of a domain: none is left out


@dataclass
class Case:
    task: Task
    situation: Situation
    found: Found

    @property
    def domain(self) -> str:
        return self.task.photos.domain

    @property
    def kinds(self) -> list[str]:
        return [cause.kind for cause in by_weight(self.found)]

    @property
    def is_unchanged(self) -> bool:
        return self.task.how.split(", ")[0].endswith("labels")

    @property
    def is_scored_alike(self) -> bool:
        return self.is_unchanged or self.task.kind in (CLEAN, *OF_LIKE_PHOTOS)

    @property
    def has_a_remedy(self) -> bool:
        """Random labels have none, and merging two classes changes the question."""
        return self.task.kind != "overlap" and (self.task.kind != "chance" or self.is_unchanged)

    def error_on_new(self) -> float:
        new, truths = self.situation.new, {str(path): label for path, label in self.task.new}
        return float(np.mean([new.guess(row) != truths[path] for row, path in enumerate(new.data.paths)]))

    def signs_of_error(self) -> dict[str, float]:
        unknown = self.found["unknown-class"].cause.points if "unknown-class" in self.found else 0.0
        return self.situation.new.signs_of_error | {"unknown": unknown}


class Benchmark:
    def __init__(self, cases: list[Case], runs: Runs) -> None:
        self.cases, self.runs = cases, runs
        start = experience.shipped_experience()
        start = start.model_copy(update={"gains": dict.fromkeys(start.gains, Gain(factor=1, under=1, over=1))})
        self.without: dict[str | None, Experience] = dict.fromkeys([SHIPPED, *(one.domain for one in cases)], start)

    def fit(self, samples: list[tuple[str, object]], fitter: Callable[[list, Experience], dict]) -> None:
        """Each sample comes with its domain."""
        for domain, known in self.without.items():
            self.without[domain] = known.model_copy(
                update=fitter([one for own, one in samples if own != domain], known)
            )

    def diagnose(self) -> None:
        for case in self.cases:
            case.situation = self.with_constants(case)
            case.found = find_causes(case.situation)

    def with_constants(self, case: Case) -> Situation:
        situation = copy(case.situation)  # with what it has measured
        object.__setattr__(situation, "experience", self.without[case.domain])
        return situation

    def errors_ahead(self, case: Case) -> dict[int, float]:
        """By labels a class: with twice as many, and with the whole pool."""
        task, shots = case.task, round(case.situation.pilot.shots)
        more = {
            2 * shots: task.doubled,
            shots * len(rows_of(task.photos.pool)) // len(task.labelled): rows_of(task.photos.pool),
        }
        return {labels: 1 - self.runs.accuracy(task, rows) for labels, rows in more.items()}

    def followed(self) -> list[tuple[Case, Cause, float]]:
        """Each action that promised a gain, and what it gained."""
        return [
            (case, one.cause, self.runs.gain(case.task, case.situation, one))
            for case in self.cases
            for kind, one in case.found.items()
            if kind != "chance"
            and one.cause.action.gain
            and case.has_a_remedy
            and (case.is_scored_alike or kind not in OF_LIKE_PHOTOS)
        ]

    def fit_all(self) -> None:
        seen = []
        for case in (one for one in self.cases if one.is_unchanged):
            pilot, now = case.situation.pilot, 1 - self.runs.accuracy(case.task, case.task.labelled)
            errors = {round(pilot.shots): now} | self.errors_ahead(case)
            seen += [(case.domain, (pilot, labels, error)) for labels, error in errors.items()]
        self.fit(seen, constants.fit_forecast)

        sets = {one.task.photos.name: one.task.photos for one in self.cases}.values()
        photos = ((one.domain, self.runs.features(rows_of(one.pool) + rows_of(one.scored))) for one in sets)
        clusters = [(domain, cluster) for domain, own in photos for cluster in constants.drawn_clusters(*own)]
        self.fit(clusters, lambda own, _: {"new_kind_weights": constants.fit_cluster_weights(own)})

        self.fit([(one.domain, (one.task.kind, self.signs_of(one))) for one in self.cases], thresholds)
        self.diagnose()

        with_new = [one for one in self.cases if one.situation.new]
        seen = [(one.domain, (one.signs_of_error(), len(one.task.new), one.error_on_new())) for one in with_new]
        self.fit(seen, lambda own, _: constants.fit_new_error(own))
        self.diagnose()

        self.fit(
            [(case.domain, (cause.kind, measured(case, cause), gain)) for case, cause, gain in self.followed()], gains
        )
        self.diagnose()

    def signs_of(self, case: Case) -> dict[str, float]:
        """Before any cause has explained another."""
        assert case.situation.facts and case.situation.pilot  # so that the copies share them
        kinds = dict.fromkeys(kind for kind, _ in SIGNS.values())
        findings = filter(None, (CAUSES[kind](self.with_constants(case), {}) for kind in kinds))
        return {sign: strength for one in findings for sign, strength in one.signs.items()}


def thresholds(seen: list[tuple[str, dict[str, float]]], _: Experience) -> dict:
    fitted = {shortcut.BY_BACKDROP: BACKDROP}
    for sign, (kind, cost) in SIGNS.items():
        # An unknown class must not pass for a shortcut, which would hide it.
        others = (CLEAN, "unknown-class") if kind == "shortcut" else (CLEAN,)
        with_cause = [signs[sign] for own, signs in seen if own == kind and sign in signs]
        without = [signs.get(sign, 0.0) for own, signs in seen if own in others]
        fitted[sign] = constants.fit_threshold(with_cause, without, cost)
    return {"thresholds": fitted}


def measured(case: Case, cause: Cause) -> tuple[float, float, float]:
    """Under a factor and spreads of 1: the sign, the error that its range was scaled by, and the images."""
    gain, images = cause.action.gain, case.situation.pilot.images
    return (
        gain.mean,
        ((gain.mean - gain.low) ** 2 - gain_scale(gain.mean, 0, np.inf) ** 2) * images - 1 / images,
        images,
    )


def gains(seen: list[tuple[str, tuple, float]], known: Experience) -> dict:
    """The gain of more labels is the forecast less the accuracy, so it has no factor of its own."""
    by_kind = {kind: [(*signs, gain) for own, signs, gain in seen if own == kind] for kind in known.gains}
    return {
        "gains": {kind: constants.fit_gain(own, 1 if kind == "few-labels" else None) for kind, own in by_kind.items()}
    }


def share(events: list[bool]) -> str:
    return f"{sum(events)} of {len(events)} ({np.mean(events):.0%})"


def naming(bench: Benchmark) -> Table:
    def is_true(case: Case) -> bool:
        task, accuracy = case.task, bench.runs.accuracy
        mended = {
            "few-labels": (task.doubled,),
            "features": (task.labelled, THOROUGH),
            "detail": (task.labelled, {}),
        }.get(task.kind)
        return not mended or accuracy(task, *mended) - accuracy(task, task.labelled) >= LEAST_COST

    clean, rows = [one for one in bench.cases if one.task.kind == CLEAN], []
    planted = [one for one in bench.cases if one.task.kind != CLEAN and is_true(one)]
    for name, own in [
        *((kind, [one for one in planted if one.task.kind == kind]) for kind in CAUSES),
        ("all", planted),
    ]:
        ranks = [share([one.task.kind in one.kinds[:most] for one in own]) for most in (1, 2)]
        alarms = FAULTS if name == "all" else [name] if name in (*FAULTS, "overlap") else []
        rows.append([name, *ranks, share([bool(set(one.kinds) & set(alarms)) for one in clean]) if alarms else MISSING])
    header = ["true cause", "named first", "among the first two", "false alarms on clean tasks"]
    return Table("Naming the cause", header, rows)


def following(bench: Benchmark) -> Table:
    by_kind: dict[str, list[list[float]]] = {}
    for case in (one for one in bench.cases if one.has_a_remedy):
        task, accuracy, causes = case.task, bench.runs.accuracy, by_weight(case.found)
        now, first = (
            accuracy(task, task.labelled),
            bench.runs.gain(task, case.situation, case.found[causes[0].kind]) if causes else 0,
        )
        always = [accuracy(task, task.labelled, THOROUGH) - now, accuracy(task, task.doubled) - now]
        photos = causes[0].action.photos or 0 if causes else 0
        by_kind.setdefault(task.kind, []).append(
            [1 - now, first, *always, photos, len(task.doubled) - len(task.labelled)]
        )
    by_kind["all"] = [row for own in by_kind.values() for row in own]
    means = {kind: np.mean(own, axis=0) for kind, own in by_kind.items()}
    rows = [
        [kind, str(len(by_kind[kind])), *map(percent, own[:4]), f"{own[4]:.0f}, {own[5]:.0f}"]
        for kind, own in means.items()
    ]
    header = [
        "true cause",
        "tasks",
        "error",
        "first action",
        "always thorough",
        "always doubling",
        "photos: first action, doubling",
    ]
    return Table("Points gained on unseen photos", header, rows)


def judged(name: str, pairs: list[tuple[Estimate, float]]) -> list[str]:
    mean, low, high, truth = np.array([(one.mean, one.low, one.high, truth) for one, truth in pairs]).T
    figures = mean.mean(), truth.mean(), np.abs(mean - truth).mean(), (high - low).mean()
    return [name, *map(percent, figures), share(list((low - 1e-9 <= truth) & (truth <= high + 1e-9)))]


def promises(bench: Benchmark, field_sets: set[str]) -> Table:
    pairs: dict[str, list] = {}
    for case in (one for one in bench.cases if one.is_unchanged):
        curve = curve_under(case.situation, case.found)
        where = "field sets" if case.task.photos.name in field_sets else "other sets"
        own = [(curve.error(labels), error) for labels, error in bench.errors_ahead(case).items()]
        pairs.setdefault(f"error at 2 to 6 times the labels: {where}", []).extend(own)
    followed = bench.followed()
    for kind in CAUSES:
        pairs[f"gain of acting on {kind}"] = [(one.action.gain, gain) for _, one, gain in followed if one.kind == kind]
    pairs["every gain"] = [(cause.action.gain, gain) for _, cause, gain in followed]
    rows = [judged(name, own) for name, own in pairs.items() if own]
    return Table(
        "What diagnose states, in points", ["", "stated", "true", "mean miss", "range's width", "it covers"], rows
    )


def on_new_photos(bench: Benchmark) -> Table:
    misses: dict[str, list[list[float]]] = {}
    for case in (one for one in bench.cases if one.situation.new):
        new, truth = case.situation.new, 1 - case.error_on_new()
        stated = new.accuracy(case.situation.experience, case.signs_of_error()["unknown"])
        guesses = stated.mean, new.confidences.mean(), case.situation.accuracy.mean
        misses.setdefault(case.task.kind, []).append(
            [*np.abs(np.array(guesses) - truth), stated.low <= truth <= stated.high]
        )
    misses["all"] = [row for own in misses.values() for row in own]
    rows = [
        [kind, *map(percent, np.mean(own, axis=0)[:3]), share([row[3] for row in own])] for kind, own in misses.items()
    ]
    header = ["true cause", "diagnose", "mean confidence", "cross-validation", "diagnose's range covers"]
    return Table("Mean miss of the accuracy on new photos, in points", header, rows)


def flagged(case: Case) -> dict[str, np.ndarray]:
    """Which of the scored labels each method calls wrong."""
    situation, cv = case.situation, case.situation.cv
    without_trial = Situation(cv, experience=situation.experience)

    def by_diagnose(own: Situation) -> np.ndarray:
        found = find_causes(own, ("chance", "overlap", "wrong-labels"))
        return np.isin(np.arange(len(cv.targets)), found["wrong-labels"].explains if "wrong-labels" in found else [])

    def by_cleanlab(probabilities: np.ndarray) -> np.ndarray:
        return find_label_issues(cv.targets, np.asarray(probabilities, dtype=float), n_jobs=1)

    def by_regression(keys: tuple) -> np.ndarray:
        rows = scale(cv.features.side_by_side(keys).double().numpy()[cv.scored])
        left, lengths, _ = np.linalg.svd(rows, full_matrices=False)  # the same regression, in fewer columns
        learner, folds = LogisticRegression(max_iter=1000), PredefinedSplit(cv.folds[cv.scored])
        return cross_val_predict(learner, left * lengths, cv.targets, cv=folds, method="predict_proba")

    return {
        "diagnose": by_diagnose(situation),
        "cleanlab, from the same probabilities": by_cleanlab(situation.logits_of_both.softmax(dim=1).numpy()),
        "diagnose --skip-trial": by_diagnose(without_trial),
        "cleanlab, from those probabilities": by_cleanlab(situation.logits.softmax(dim=1).numpy()),
        "cleanlab, from a logistic regression on the last layer": by_cleanlab(by_regression(cv.features.keys[:1])),
        "cleanlab, from one on all layers": by_cleanlab(by_regression(cv.features.keys)),
    }


def beside_cleanlab(bench: Benchmark) -> Table:
    noisy, clean = (
        [(one, flagged(one)) for one in bench.cases if one.task.kind == kind] for kind in ("wrong-labels", CLEAN)
    )
    truths = [np.isin(one.situation.cv.scored_data.paths, list(map(str, one.task.true_labels))) for one, _ in noisy]
    rows = [
        [
            name,
            percent(np.mean([f1_score(truth, own[name]) for truth, (_, own) in zip(truths, noisy, strict=True)])),
            f"{np.mean([own[name].sum() for _, own in clean]):.2f}",
        ]
        for name in noisy[0][1]
    ]
    return Table(f"Finding wrong labels, in {len(noisy)} tasks", ["method", "mean F1", "listed in a clean task"], rows)


def main() -> None:
    inputs = arguments(__doc__, "sets", "work")
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    runs, tasks = Runs(inputs.work), every_task(photo_sets(inputs.sets), inputs.work)
    bench = Benchmark([Case(task, runs.situation(task), {}) for task in tasks], runs)
    bench.fit_all()
    experience.FILE.write_text(bench.without[SHIPPED].model_dump_json(indent=1) + "\n")
    publish("causes", naming(bench))
    publish("causes-actions", following(bench))
    publish("causes-promises", promises(bench, {place.name for place in (inputs.sets / "field").iterdir()}))
    publish("causes-new-photos", on_new_photos(bench))
    publish("causes-wrong-labels", beside_cleanlab(bench))


if __name__ == "__main__":
    main()
