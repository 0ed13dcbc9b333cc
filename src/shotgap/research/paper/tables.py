"""Tables 1 to 4, and those that the paper lacks."""

from shotgap._utils.messages import percent
from shotgap._utils.storage.documents import Json
from shotgap.metrics.intervals import Estimate, with_interval
from shotgap.report.blocks import Block, Table
from shotgap.research.paper.cells import NO_LOSS, RECIPE_OF
from shotgap.research.paper.grid import SHOTS
from shotgap.research.paper.lookup import Results
from shotgap.research.paper.published import LEARNERS

NAMES = {
    "phase1": "phase 1",
    NO_LOSS: "no loss, tuned",
    "mse-control": "dis_MSE's control",
    "mse": "dis_MSE",
    "kl-control": "dis_KL's control",
    "kl": "dis_KL",
}
NOT_RUN = "not run"


def tables(results: Results) -> list[Block]:
    settings, over_no_loss = results.document["settings"], results.differences(NO_LOSS)
    # No claim needs the tuned recipe without a loss, so it takes up room only where it was run.
    plain = ("phase1", NO_LOSS) if any(results.cells(NO_LOSS, learner) for learner in LEARNERS) else ("phase1",)
    every = (*plain, "mse-control", "mse", "kl-control", "kl")
    return [
        f"{settings['benchmark'] or 'This data'}, {settings['encoder']}, 5-way, "
        f"{settings['episodes']:,} test episodes, in %. "
        "Each cell gives our figure and its 95% interval, averaged over seeds, "
        "and then the paper's figure where the paper has "
        f"one for this backbone.{_cost(results)}",
        _table_one(results),
        _by_variant(results, "Table 2: accuracy with dis_MSE", "accuracy", (*plain, "mse-control", "mse"), "held-out"),
        _by_variant(results, "Table 3: accuracy with dis_KL", "accuracy", (*plain, "kl-control", "kl"), "held-out"),
        _by_variant(results, "Table 4: discrepancy, under the paper's protocol", "discrepancy", every, "paper"),
        _paired(results, "Each loss minus its control, paired by episode", results.against_controls()),
        *([_paired(results, "Each loss minus the tuned recipe without one", over_no_loss)] if over_no_loss else []),
        _other_measures(results),
    ]


def _cost(results: Results) -> str:
    cells = [cell for cell in results.document["cells"] if "training_seconds" in cell]  # the first release kept none
    first = [cell for cell in cells if cell["variant"] == "phase1"][:1]  # the learners share it
    second = [cell for cell in cells if cell["variant"] != "phase1"]
    return _hours("Phase 1", first) + _hours("All runs of phase 2", second)


def _hours(subject: str, cells: list[Json]) -> str:
    if not cells:
        return ""
    hours = sum(cell["training_seconds"] for cell in cells) / 3600
    hardware = sorted({cell["hardware"] or "unrecorded hardware" for cell in cells})
    return f" {subject} took {hours:.2f} hours on {' or '.join(hardware)}."


def _cell(results: Results, quantity: str, variant: str, learner: str, shot: int, protocol: str) -> str:
    ours = results.ours(quantity, variant, learner, shot, protocol)
    comparable = quantity == "accuracy" or protocol == "paper"
    theirs = results.theirs(quantity, variant, learner, shot) if comparable else None
    return (with_interval(ours) if results.cells(variant, learner) else NOT_RUN) + (
        "" if theirs is None else f"; paper {theirs:.2f}"
    )


def _table_one(results: Results) -> Table:
    columns = [("floor", 1), *(("discrepancy", shot) for shot in SHOTS)]
    rows = [
        [
            learner.upper(),
            protocol,
            *(_cell(results, quantity, "phase1", learner, shot, protocol) for quantity, shot in columns),
        ]
        for protocol in ("paper", "held-out")
        for learner in LEARNERS
    ]
    return Table(
        "Table 1: floor and discrepancy after phase 1",
        ["learner", "protocol", "floor", "discrepancy, 1 shot", "discrepancy, 5 shots"],
        rows,
    )


def _by_variant(results: Results, title: str, quantity: str, variants: tuple[str, ...], protocol: str) -> Table:
    rows = [
        [
            learner.upper(),
            str(shot),
            *(_cell(results, quantity, variant, learner, shot, protocol) for variant in variants),
        ]
        for shot in SHOTS
        for learner in LEARNERS
    ]
    return Table(title, ["learner", "shot", *(NAMES[variant] for variant in variants)], rows)


def _paired(results: Results, title: str, differences: list[Json]) -> Table:
    rows = []
    for row in sorted(differences, key=lambda row: (LEARNERS.index(row["learner"]), row["variant"], row["shot"])):
        changes = [with_interval(Estimate(**row[name]), signed=True) for name in ("accuracy", "floor", "discrepancy")]
        counts = {True: "yes", False: "no", None: "one seed"}[results.gain_counts(row)]
        rows.append(
            [
                row["learner"].upper(),
                NAMES[row["variant"]],
                str(row["shot"]),
                *changes,
                percent(results.seed_spread(row)),
                counts,
            ]
        )
    header = ["learner", "loss", "shot", "accuracy", "floor", "discrepancy", "seed spread", "a gain?"]
    return Table(title, header, rows or [[NOT_RUN] * len(header)])


def _other_measures(results: Results) -> Table:
    rows = []
    for learner in LEARNERS:
        for variant in RECIPE_OF:
            if cells := results.cells(variant, learner):
                terms = [
                    percent(results.mean_of(variant, learner, "bound", name)) for name in ("base_discrepancy", "bound")
                ]
                steps = ", ".join(str(cell["chosen"].get("step", 0)) for cell in cells)
                rows.append(
                    [
                        learner.upper(),
                        NAMES[variant],
                        *terms,
                        f"{results.mean_of(variant, learner, 'tightness') or 0:.2f}",
                        steps,
                    ]
                )
    header = [
        "learner",
        "training",
        "base discrepancy",
        "Theorem 1's bound",
        "within / between variance",
        "step chosen, by seed",
    ]
    return Table(
        "Base classes and the bound at 1 shot, and how tight the novel clusters are",
        header,
        rows or [[NOT_RUN] * len(header)],
    )
