"""What `train` returns and prints."""

from dataclasses import dataclass, field

from shotgap._utils.messages import InputError, command, count, option, percent
from shotgap._utils.storage.documents import Json
from shotgap.encoders.encoder import Encoder
from shotgap.metrics.intervals import with_interval
from shotgap.report.blocks import Block, Table
from shotgap.report.phrases import saved_in
from shotgap.report.result import Result
from shotgap.research.training.gain_over_fit import GainOverFit
from shotgap.research.training.stages import describe_candidate


@dataclass(frozen=True, kw_only=True, repr=False)
class Run(Result):
    """What `train` returns. Give it, or its `path`, as an encoder. `over_fit` is what it adds to `fit`'s model."""

    path: str | None
    trains: str
    held_out: str
    recipe: Json
    chosen: Json
    candidates: list[Json]
    seconds: float
    over_fit: GainOverFit | None
    encoder: Encoder = field(repr=False)

    def __fspath__(self) -> str:
        if self.path is None:
            raise InputError(f"This run was trained in memory, so it has no folder. Train it with {option('out')}.")
        return self.path

    def _headlines(self) -> dict[str, object]:
        return {"path": self.path, "trains": self.trains, "validation_accuracy": self.chosen["validation_accuracy"]}

    def _blocks(self) -> list[Block]:
        rows = [
            [
                describe_candidate(entry),
                f"{100 * entry['validation_accuracy']:.2f}",
                "chosen" if entry == self.chosen else "",
            ]
            for entry in self.candidates
        ]
        title = f"Choosing the checkpoint: a bare learner's few-shot accuracy on the validation {self.held_out}, in %"
        scope = " It speaks only for the classes that it was trained on." if self.held_out == "images" else ""
        return [
            Table(title, ["candidate", "accuracy", ""], rows),
            f"Trained the {self.trains} in {self.seconds:,.0f} s{saved_in(self.path)}.{scope}",
            *([] if self.over_fit is None else _gain_blocks(self.over_fit)),
        ]


def _gain_blocks(over_fit: GainOverFit) -> list[Block]:
    title = (
        f"What it adds to {command('fit')} with {count(over_fit.labels_per_class, 'label')} a class, "
        f"on {count(over_fit.scored_images, 'image')} ({over_fit.scored_on}), in %"
    )
    rows = [
        ["without this run", percent(over_fit.without_run), ""],
        ["with it as the encoder", percent(over_fit.with_run), with_interval(over_fit.gain, signed=True)],
    ]
    if over_fit.gain.low > 0:
        advice = f"The run helps. Give it as {option('encoder')}."
    elif over_fit.gain.high < 0:
        advice = "The run makes the model worse. Fit without it."
    else:
        advice = f"The run shows no clear gain. Try {command('fit')} with {option('effort', 'thorough')}."
    return [Table(title, ["model", "accuracy", "gain"], rows), advice]
