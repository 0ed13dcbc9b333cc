"""What `label` returns and prints when it ends."""

from dataclasses import dataclass

from shotgap._utils.messages import count
from shotgap.report.blocks import Block, Command, Lines
from shotgap.report.result import Result


@dataclass(frozen=True, kw_only=True, repr=False)
class Labelling(Result):
    """What `label` returns. `classes` counts the photos of each, and `command` fits a model on them.

    `path` is None if no label was given, and `model_path` if the page saved no model.
    """

    path: str | None
    classes: dict[str, int]
    skipped: int
    in_no_class: int
    model_path: str | None
    command: str

    def _headlines(self) -> dict[str, object]:
        return {"path": self.path, "labels": sum(self.classes.values()), "classes": len(self.classes)}

    def _blocks(self) -> list[Block]:
        if self.path is None and self.model_path is None:
            return ["No label was given, so nothing was written."]
        photos, classes = count(sum(self.classes.values()), "labelled photo"), count(len(self.classes), "class")
        answers = "No label was given." if self.path is None else f"Your answers are in {self.path}."
        summary = f"You have {photos} of {classes}. {answers}"
        if self.model_path is not None:
            return [f"{summary} The page saved a model in {self.model_path}."]
        return [summary, Lines(["To make a model:", Command(self.command)])]
