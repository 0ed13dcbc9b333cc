"""The paper's claims and gains beside ours, from all the grids in results/. As a command, it plots the gains."""

import json
from collections.abc import Callable
from pathlib import Path

from shotgap._utils.storage.documents import Json
from shotgap.metrics.intervals import Estimate, with_interval
from shotgap.report.blocks import Table
from shotgap.research.paper.cells import CONTROLS, LOSSES
from shotgap.research.paper.claims import CONFIRMED, NOT_TESTED, judge
from shotgap.research.paper.grid import SHOTS
from shotgap.research.paper.lookup import NARROWER, Results
from shotgap.research.paper.tables import NAMES

ROOT = Path(__file__).resolve().parent.parent


def grids() -> dict[str, Results]:
    files = sorted((ROOT / "benchmarks" / "results").glob("*.json"), key=lambda file: file.stem)
    documents = {file.stem: json.loads(file.read_text(encoding="utf-8")) for file in files}
    return {name: Results(document) for name, document in documents.items() if "cells" in document}


def paired(results: Results, variant: str, baseline: str, shot: int) -> Json:
    """PN's row of differences; empty if it was not run."""
    rows = results.differences(baseline, (variant,))
    return next((row for row in rows if (row["learner"], row["shot"]) == ("pn", shot)), {})


def written(row: Json, quantity: str) -> str:
    if quantity == "tightness":  # a ratio, where the others are rates
        return "{mean:+.2f} ({low:.2f} to {high:.2f})".format(**row[quantity])
    return with_interval(Estimate(**row[quantity]), signed=True)


def papers_change(results: Results, quantity: str, loss: str, shot: int) -> float:
    return results.theirs(quantity, loss, "pn", shot) - results.theirs(quantity, "phase1", "pn", shot)


def gains() -> Table:
    rows = []
    for shot in SHOTS:
        for name, results in grids().items():
            ours, theirs = (find("accuracy", "phase1", "pn", shot) for find in (results.ours, results.theirs))
            seeds = paired(results, LOSSES[0], "phase1", shot)["seeds"]
            row = [name, str(shot), str(len(seeds)), f"{with_interval(ours)}; paper {theirs:.1f}"]
            for loss in LOSSES:
                whole, own = (
                    written(paired(results, loss, one, shot), "accuracy") for one in ("phase1", CONTROLS[loss])
                )
                row += [f"{whole}; paper {papers_change(results, 'accuracy', loss, shot):+.1f}", own]
            rows.append(row)
    columns = [f"{NAMES[loss]} over {baseline}" for loss in LOSSES for baseline in ("phase 1", "its control")]
    title = "PN's test accuracy in %, and RCD's gains in points, averaged over the seeds of phase 2"
    return Table(title, ["grid", "shot", "seeds", "phase 1", *columns], rows)


def against_floor(shot: int) -> Callable[[Results], str]:
    def figures(results: Results) -> str:
        ours = [with_interval(results.ours(part, "phase1", "pn", shot)) for part in ("recoverable", "floor")]
        discrepancy, floor = (results.theirs(part, "phase1", "pn", shot) for part in ("discrepancy", "floor"))
        theirs = "" if floor is None else f"; paper's discrepancy {discrepancy:.1f} against {floor:.1f}"
        return " against ".join(ours) + theirs

    return figures


def change_in(quantity: str, from_phase_1: bool = False) -> Callable[[Results], str]:
    def figures(results: Results) -> str:
        rows = [paired(results, loss, "phase1" if from_phase_1 else CONTROLS[loss], 1) for loss in LOSSES]
        ours = ", ".join(written(row, quantity) for row in rows)
        if not from_phase_1:
            return ours
        return f"{ours}; paper " + ", ".join(f"{papers_change(results, quantity, loss, 1):+.1f}" for loss in LOSSES)

    return figures


def over_narrower(results: Results) -> str:
    row = paired(results, "phase1", NARROWER, 1)
    return written(row, "discrepancy") if row else ""


# What stands beside each claim, in the order in which they are judged.
FIGURES = [
    ("Recoverable error against floor", against_floor(1)),
    ("The same at 5 shots", against_floor(5)),
    ("Accuracy minus phase 1's", change_in("accuracy", from_phase_1=True)),
    ("Accuracy minus the control's", change_in("accuracy")),
    ("Discrepancy minus phase 1's", change_in("discrepancy", from_phase_1=True)),
    ("Base discrepancy minus the control's", change_in("base_discrepancy")),
    ("Bound minus the control's", change_in("bound")),
    ("Discrepancy minus the control's", change_in("discrepancy")),
    ("Discrepancy minus ConvNet-64's", over_narrower),
    ("Variance ratio minus the control's", change_in("tightness")),
]


def claims() -> Table:
    every, rows = grids(), []
    shown = [name for name in every if "resnet12" in name]  # the paper argues from this backbone
    for (measure, figures), *judged in zip(FIGURES, *map(judge, every.values()), strict=True):
        verdicts = {name: claim.verdict for name, claim in zip(every, judged, strict=True)}
        cells = [f"{verdicts[name]}: {figures(every[name])}".removesuffix(": ") for name in shown]
        tested = [verdict for verdict in verdicts.values() if verdict != NOT_TESTED]
        rows.append([judged[0].claim, measure, *cells, f"{tested.count(CONFIRMED)} of {len(tested)}"])
    header = ["claim", "figures", *shown, "confirmed, of all grids that test it"]
    return Table("ResNet-12. The figures are PN's at one shot, in points; a pair is dis_MSE, then dis_KL", header, rows)


def draw_gains(file: Path) -> None:
    from matplotlib.figure import Figure

    from shotgap.report.figures import FLOOR_COLOUR, RECOVERABLE_COLOUR, render

    figure = Figure(figsize=(10, 4.6), layout="constrained")
    colours, markers = dict(zip(LOSSES, (FLOOR_COLOUR, RECOVERABLE_COLOUR), strict=True)), "os^DvP"
    for shot, axes in zip(SHOTS, figure.subplots(1, 2, sharey=True), strict=True):
        axes.axhline(0, color="grey", linewidth=0.8)
        for results, marker in zip(grids().values(), markers, strict=False):
            strength = 100 * results.ours("accuracy", "phase1", "pn", shot).mean
            for (loss, colour), aside in zip(colours.items(), (-0.12, 0.12), strict=True):
                gain = paired(results, loss, CONTROLS[loss], shot)["accuracy"]
                axes.vlines(strength + aside, 100 * gain["low"], 100 * gain["high"], color=colour, linewidth=1.2)
                axes.plot(strength + aside, 100 * gain["mean"], marker, color=colour)
        axes.set(title=f"{shot}-shot", xlabel="test accuracy after phase 1, %")
        axes.spines[["top", "right"]].set_visible(False)
    axes = figure.axes[0]
    axes.set_ylabel("gain over the loss's control, points")
    for name, marker in zip(grids(), markers, strict=False):
        axes.plot([], [], marker, color="grey", label=name)
    for loss, colour in colours.items():
        axes.plot([], [], color=colour, linewidth=4, label=NAMES[loss])
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    file.write_bytes(render(figure, "png"))


if __name__ == "__main__":
    draw_gains(ROOT / "docs" / "figures" / "gain-by-phase1.png")
