"""What `label` prints when it ends."""

from shotgap._utils.messages import count
from shotgap.report.blocks import Block, Command, Lines
from shotgap.results.labelling import Labelling


def labelling_blocks(result: Labelling) -> list[Block]:
    if result.path is None and result.model_path is None:
        return ["No label was given, so nothing was written."]
    photos, classes = count(sum(result.classes.values()), "labelled photo"), count(len(result.classes), "class")
    answers = "No label was given." if result.path is None else f"Your answers are in {result.path}."
    summary = f"You have {photos} of {classes}. {answers}"
    if result.model_path is not None:
        return [f"{summary} The page saved a model in {result.model_path}."]
    return [summary, Lines(["To make a model:", Command(result.command)])]
