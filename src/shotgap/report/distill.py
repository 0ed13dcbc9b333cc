"""What `distill` returns and prints."""

from dataclasses import dataclass, field

from shotgap._utils.messages import count
from shotgap.distillation.assessment import Comparison
from shotgap.metrics.intervals import with_interval
from shotgap.model.model import Model
from shotgap.report.blocks import Block, Lines, Table
from shotgap.report.phrases import saved_in
from shotgap.report.result import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Distillation(Result, Comparison):
    """What `distill` returns: the student as `model`, and how it does beside its teacher on held-out photos."""

    model: Model = field(repr=False)
    path: str | None
    classes: list[str]
    steps: int
    trained_on: int  # photos
    labelled: int  # of those
    held_out: int
    held_out_labelled: int

    def _headlines(self) -> dict[str, object]:
        return {"accuracy": self.student.accuracy, "agreement": self.agreement, "path": self.path}

    def _blocks(self) -> list[Block]:
        lines = [
            f"Distilled a student from {count(self.trained_on, 'photo')}, {self.labelled:,} of them labelled"
            f"{saved_in(self.path)}. It is judged on {self.held_out:,} more, {self.held_out_labelled:,} with labels."
        ]
        if self.agreement is not None:
            lines.append(f"It gives the teacher's answer for {with_interval(self.agreement)}% of new photos.")
        rows = [
            [role, one.encoder, with_interval(one.accuracy), f"{one.megabytes:.1f}", f"{one.photos_a_second:,.0f}"]
            for role, one in (("student", self.student), ("teacher", self.teacher))
        ]
        header = ["", "network", "accuracy, %", "MB", "photos a second"]
        return [Lines(lines), Table("On the held-out photos, and on this machine", header, rows)]
