"""Small defects: `fit` from a few labels and from good parts alone, beside anomalib and an earlier release.

No mask is used in fitting. Each result is kept in --work as it comes. Parts name what to measure, for processes that
share the work: a peer, earlier, classifier, detector, unseen or speed. A run without any makes the tables.
"""

import io
import json
import logging
import os
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from common import ROOT, arguments, kept, publish
from field_sets import CPU
from inspection_sets import DRAWS, GOOD, LABELS, NEAR, SETS, Draw, Photo, as_table, draws_in
from PIL import Image
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import shotgap
from shotgap._utils.messages import percent
from shotgap._utils.options.read import ReadOptions
from shotgap.cli.allocator import keep_freed_memory
from shotgap.data.load import load
from shotgap.model.input_features import InputBatch, cached_features
from shotgap.model.model import Model
from shotgap.report.blocks import Table
from shotgap.report.fit import Fit

PEERS, EARLIER = ("PatchCore", "AnomalyDINO"), "4791733"
OURS, RECALL, TIMED = "shotgap", 0.9, 32
GOOD_PHOTOS = (1, 4, 10)


def by_peer(peer: str, python: Path, jobs: list[tuple[list[Photo], list[Photo]]], work: Path, is_timed: bool) -> list:
    files = [{"good": [str(one.file) for one in good], "new": [str(one.file) for one in new]} for good, new in jobs]
    asked, answered = work / f"{peer} asked.json", work / f"{peer} answered.json"
    asked.write_text(json.dumps({"peer": peer, "jobs": files, "is_timed": is_timed}))
    subprocess.run([python, Path(__file__).with_name("inspection_peers.py"), asked, answered], check=True)
    return json.loads(answered.read_text())


def by_earlier_release(draw: Draw, work: Path) -> float:
    if not (source := work / EARLIER).exists():
        archive = subprocess.run(["git", "archive", EARLIER, "src"], cwd=ROOT, check=True, capture_output=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
            opened.extractall(source, filter="data")
    labelled, scored = as_table(draw.labelled, work / "earlier.csv"), as_table(draw.scored, work / "earlier new.csv")
    program = (
        "import shotgap, sys; model = shotgap.fit(sys.argv[1], seed=int(sys.argv[3]));"
        "print(shotgap.evaluate(sys.argv[2], model=model).results[0].accuracy.mean)"
    )
    own = os.environ | {"PYTHONPATH": str(source / "src"), "SHOTGAP_CACHE": str(source / "cache")}
    words = [sys.executable, "-c", program, labelled, scored, str(draw.number)]
    return float(subprocess.run(words, env=own, check=True, stdout=subprocess.PIPE).stdout)


def peer_results(peer: str, python: Path, draws: list[Draw], work: Path) -> dict[tuple[str, int], list[dict]]:
    """By set and number of good photos, for each draw."""
    results = {}
    for name in SETS:
        own = [draw for draw in draws if draw.name == name]
        jobs = [(draw.good(count), draw.scored) for count in GOOD_PHOTOS for draw in own]
        answers = kept(work / f"{peer} {name}.json", partial(by_peer, peer, python, jobs, work, False))
        results |= {(name, count): answers[place * len(own) :][: len(own)] for place, count in enumerate(GOOD_PHOTOS)}
    return results


def scored_by(model: Model, draw: Draw, work: Path) -> tuple[np.ndarray, np.ndarray]:
    """Labels and anomaly scores, through the cache, which `predict` leaves out."""
    data = load(as_table(draw.scored, work / f"{os.getpid()} new.csv"), ReadOptions(), "ignored")
    answers = model.outputs(cached_features(data, model.encoders, CPU)[1], None)
    return np.array(model.classes)[answers["logits"].argmax(dim=1)], answers["anomaly_score"].numpy()


def hottest_points(model: Model, draw: Draw) -> list:
    maps = (model.heat_map(photo.file) if photo.mask else np.zeros((1, 1)) for photo in draw.scored)
    return [((np.array(np.unravel_index(one.argmax(), one.shape)) + 0.5) / one.shape).tolist() for one in maps]


def by_detector(draw: Draw, count: int, work: Path, tiles: int | None = None) -> dict:
    model = shotgap.fit(as_table(draw.good(count), work / f"{os.getpid()}.csv"), tiles=tiles, seed=draw.number).model
    labels, scores = scored_by(model, draw, work)
    hottest = hottest_points(model, draw) if count == GOOD_PHOTOS[-1] and tiles is None else None
    return {"scores": scores.tolist(), "flags": (labels == "anomaly").tolist(), "hottest": hottest}


def by_classifier(draw: Draw, work: Path) -> dict:
    def fitted(photos: list[Photo], **options: object) -> Fit:
        return shotgap.fit(as_table(photos, work / f"{os.getpid()}.csv"), seed=draw.number, **options)

    def accuracy(model: Model) -> float:
        return balanced_accuracy_score(truth, scored_by(model, draw, work)[0])

    truth, plain = np.array([photo.label for photo in draw.scored]), fitted(draw.labelled)
    result = {"accuracy": accuracy(plain.model), "stated": plain.accuracy.mean, "tiles": plain.tiles, "recall": []}
    result |= {
        "whole frame": accuracy(fitted(draw.labelled, tiles=0).model),
        "hottest": hottest_points(plain.model, draw),
    }
    for name in ["anomaly", *(one for one in plain.classes if one != GOOD and len(plain.classes) > 2)]:
        promised = fitted(draw.labelled, recall={name: RECALL})
        labels, (told,) = scored_by(promised.model, draw, work)[0], promised.recall
        found = labels[truth != GOOD] != GOOD if name == "anomaly" else labels[truth == name] == name
        measured = {"found": found.mean(), "cost": (labels[truth == GOOD] != GOOD).mean(), "told": told.false_alarms[1]}
        result["recall"].append(
            measured | {"is_any": name == "anomaly", "has_labels": told.labels >= told.labels_needed}
        )
    return result


def by_unseen_kind(draw: Draw, work: Path) -> dict:
    """One kind of defect is left unlabelled: another in each draw."""
    kind = sorted({photo.label for photo in draw.labelled} - {GOOD})[draw.number]
    known = as_table([photo for photo in draw.labelled if photo.label != kind], work / f"{os.getpid()}.csv")
    data = load(as_table(draw.scored, work / f"{os.getpid()} new.csv"), ReadOptions())
    shares = {}
    for name, tiles in (("patches", None), ("whole frame", 0)):
        model = shotgap.fit(known, tiles=tiles, seed=draw.number).model
        batch = model.answer(InputBatch(*cached_features(data, model.encoders, CPU), {}))
        is_stopped = batch.unfamiliar(None) | ~batch.is_called_normal
        shares[name] = [is_stopped[data.labels == label].mean() for label in (kind, GOOD)]
    return shares


def seconds_a_photo(draws: list[Draw], python: Path, work: Path) -> dict[str, float]:
    """From files, after 10 good photos, on one draw of each set. The peers make a map too, so shotgap does."""
    jobs = [(draw.good(GOOD_PHOTOS[-1]), draw.scored[:TIMED]) for draw in draws if draw.number == 0]
    seconds = {peer: sum(one["seconds"] for one in by_peer(peer, python, jobs, work, True)) for peer in PEERS}
    seconds[OURS] = 0.0
    for good, new in jobs:
        model, files = shotgap.fit(as_table(good, work / "timed.csv")).model, [photo.file for photo in new]
        started = time.perf_counter()
        for batch in model.answers(files, ReadOptions(), CPU, with_heat=True):
            for heat_map in batch.heat_maps:
                heat_map.values((256, 256))  # the size of theirs
        seconds[OURS] += time.perf_counter() - started
    return {name: own / (TIMED * len(jobs)) for name, own in seconds.items()}


def pointing(own: list[Draw], results: list[dict]) -> float:
    """The share of the defective photos whose hottest point is near a defect."""
    pairs = (
        pair
        for draw, result in zip(own, results, strict=True)
        for pair in zip(draw.scored, result["hottest"], strict=True)
    )
    hits = [photo.has_defect_near(*point) for photo, point in pairs if photo.mask]
    return float(np.mean(hits)) if hits else np.nan


def row_of(name: str, by_set: list[float], last: float | None = None) -> list[str]:
    return [
        name,
        *("" if np.isnan(one) else percent(one) for one in [*by_set, np.nanmean(by_set) if last is None else last]),
    ]


def publish_classifiers(results: dict[str, list[dict]]) -> None:
    names = {
        "earlier": f"fit of {EARLIER}",
        "whole frame": "fit --tiles 0",
        "accuracy": "fit",
        "stated": "what it stated",
    }
    means = {key: [np.mean([one[key] for one in results[name]]) for name in SETS] for key in names}
    rows = [row_of(names[key], own, 1 - np.mean(own[:3])) for key, own in means.items()]
    rows.append(
        ["its tiles", *(", ".join("{}x{}".format(*one["tiles"]) for one in results[name]) for name in SETS), ""]
    )
    title = f"Accuracy from {LABELS} labels a class, in %: {DRAWS} draws"
    publish("inspection", Table(title, ["method", *SETS, "error on the first three"], rows))

    promises, rows = [one for own in results.values() for result in own for one in result["recall"]], []
    for name, is_counted in {
        "of all defects": lambda one: one["is_any"],
        "of one kind, from enough labels": lambda one: not one["is_any"] and one["has_labels"],
        "of one kind, where fit warned of too few": lambda one: not one["is_any"] and not one["has_labels"],
        "all": lambda one: True,
    }.items():
        own = list(filter(is_counted, promises))
        rows.append(
            [name, str(len(own)), *(percent(np.mean([one[key] for one in own])) for key in ("found", "cost", "told"))]
        )
    header = ["recall", "fits", "found", "good parts rejected", "as fit stated that"]
    publish("inspection-recall", Table(f"On new photos, where {RECALL} was asked for, in %", header, rows))


def publish_detectors(by_set: dict[str, list[Draw]], results: dict[str, dict], seconds: dict[str, float]) -> None:
    def areas(method: str, name: str, count: int) -> float:
        pairs = zip(by_set[name], results[method][name, count], strict=True)
        return float(
            np.mean([roc_auc_score([one.label != GOOD for one in draw.scored], own["scores"]) for draw, own in pairs])
        )

    rows = []
    for method in results:
        own = np.array([[areas(method, name, count) for count in GOOD_PHOTOS] for name in SETS])
        cells = (" / ".join(map(percent, one)) for one in [*own, own.mean(axis=0)])
        rows.append([method, *cells, f"{1000 * seconds[method]:.0f}" if method in seconds else ""])
    title = f"AUROC from {' / '.join(map(str, GOOD_PHOTOS))} good photos, in %: {DRAWS} draws"
    publish("inspection-detector", Table(title, ["method", *SETS, "mean", "ms a photo"], rows))

    def flagged(name: str, count: int, is_good: bool) -> float:
        pairs = zip(by_set[name], results[OURS][name, count], strict=True)
        return float(
            np.mean(
                [
                    np.mean(own["flags"], where=[(one.label == GOOD) == is_good for one in draw.scored])
                    for draw, own in pairs
                ]
            )
        )

    rows = [
        row_of(f"{kind}, from {count}", [flagged(name, count, kind == "good parts") for name in SETS])
        for kind in ("good parts", "defects")
        for count in GOOD_PHOTOS
    ]
    publish(
        "inspection-threshold",
        Table("New photos that the detector calls anomaly, in %", ["photos", *SETS, "mean"], rows),
    )


def draw_figure(draw: Draw, work: Path) -> None:
    """For the guide: the first new leaf of each kind, and the last. They are under the MIT licence."""
    model = shotgap.fit(as_table(draw.good(GOOD_PHOTOS[-1]), work / "figure.csv")).model
    files = [*{photo.label: photo.file for photo in draw.scored[::-1]}.values(), draw.scored[-1].file]
    (batch,), sheet = model.answers(files, ReadOptions(), CPU, with_heat=True), Image.new("RGB", (1152, 384))
    for place, (file, heat_map) in enumerate(zip(files, batch.heat_maps, strict=True)):
        sheet.paste(heat_map.drawn_on(Image.open(file)).resize((384, 192)), (place % 3 * 384, place // 3 * 192))
    sheet.save(ROOT / "docs" / "figures" / "heat-maps.jpg", quality=85)


def main() -> None:
    inputs = arguments(__doc__, "inspection", "anomalib", "work")
    keep_freed_memory()  # as the command does
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    draws, work, python = draws_in(inputs.inspection), inputs.work, inputs.anomalib
    work.mkdir(parents=True, exist_ok=True)
    by_set = {name: [draw for draw in draws if draw.name == name] for name in SETS}

    def each(what: str, measure: Callable, names: Sequence[str] = SETS) -> dict[str, list]:
        return {
            name: [kept(work / f"{what} {draw}.json", partial(measure, draw, work=work)) for draw in by_set[name]]
            for name in names
        }

    def detectors(tiles: int | None) -> dict:
        by_count = {
            count: each(f"detector {tiles} {count}", partial(by_detector, count=count, tiles=tiles))
            for count in GOOD_PHOTOS
        }
        return {(name, count): own[name] for count, own in by_count.items() for name in SETS}

    parts = {peer: partial(peer_results, peer, python, draws, work) for peer in PEERS} | {
        "earlier": partial(each, "earlier", by_earlier_release),
        "classifier": partial(each, "classifier", by_classifier),
        "detector": lambda: {OURS: detectors(None), f"{OURS} --tiles 4": detectors(4)},
        "unseen": partial(each, "unseen", by_unseen_kind, SETS[:3]),
        "speed": partial(kept, work / "speed.json", partial(seconds_a_photo, draws, python, work)),
    }
    found = {name: parts[name]() for name in inputs.parts or parts}
    if inputs.parts:
        return
    for name in SETS:
        for result, earlier in zip(found["classifier"][name], found["earlier"][name], strict=True):
            result["earlier"] = earlier
    draw_figure(by_set["coffee-leaf"][0], work)
    publish_classifiers(found["classifier"])
    detected = {peer: found[peer] for peer in PEERS} | found["detector"]
    publish_detectors(by_set, detected, found["speed"])

    mapped = {f"{one}, from 10 good photos": {name: detected[one][name, 10] for name in SETS} for one in (*PEERS, OURS)}
    mapped[f"{OURS}, from {LABELS} labels a class"] = found["classifier"]
    masked = [name for name in SETS if any(photo.mask for photo in by_set[name][0].scored)]
    rows = [row_of(method, [pointing(by_set[name], own[name]) for name in masked]) for method, own in mapped.items()]
    title = f"Photos whose hottest point is on a defect, or within {NEAR:.0%} of the long side, in %"
    publish("inspection-heat-maps", Table(title, ["method", *masked, "mean"], rows))

    rows = [
        row_of(f"{method}: {photos}", [np.mean([one[key][place] for one in own]) for own in found["unseen"].values()])
        for key, method in (("whole frame", "fit --tiles 0"), ("patches", "fit"))
        for place, photos in enumerate(("the unlabelled kind", "good parts"))
    ]
    title = "New photos that are called a defect or flagged as unfamiliar, in %"
    publish("inspection-unseen", Table(title, ["photos", *found["unseen"], "mean"], rows))


if __name__ == "__main__":
    main()
