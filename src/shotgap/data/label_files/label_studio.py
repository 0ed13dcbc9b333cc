"""Label Studio's JSON export: tasks, each with its data and what the annotators chose."""

from pathlib import Path
from typing import Any

from shotgap._utils.messages import first_few, option, require
from shotgap._utils.options.read import ReadOptions
from shotgap.data.label_files.cells import OF_A_REGION
from shotgap.data.label_files.columns import path_column, plain
from shotgap.data.label_files.entries import LabelFile, MarksRegionsError, NotALabelFileError, entry
from shotgap.data.label_sets import NO_CLASS


def read(tasks: Any, file: Path, reading: ReadOptions) -> LabelFile | None:
    if not (isinstance(tasks, list) and tasks and isinstance(tasks[0], dict)):
        return None
    if not isinstance(tasks[0].get("data"), dict) or "annotations" not in tasks[0]:
        return None
    answers = [_answers(task) for task in tasks]
    questions = sorted({question for task_answers in answers for question, _ in task_answers})
    asked = [name for name in questions if not reading.label_column or plain(name) == plain(reading.label_column)]
    if not questions and any(_regions_in(annotation) for task in tasks for annotation in task["annotations"]):
        raise MarksRegionsError(file)
    if not questions:
        raise NotALabelFileError(f"{file} holds no choices. Export a Label Studio project that classifies images.")
    require(len(asked) == 1, f"{file} answers {first_few(questions)}. Choose one with {option('label_column')}.")
    entries = []
    for task, task_answers in zip(tasks, answers, strict=True):
        choices = [choice for name, choice in task_answers if name == asked[0]]
        is_done = reading.multi_label and any(not one.get("was_cancelled") for one in task["annotations"])
        entries.append(entry(_image_of(task["data"], file, reading), choices or [NO_CLASS] * is_done))
    return LabelFile("a Label Studio export", entries, is_literal=True, says_none=True)


def _answers(task: dict[str, Any]) -> list[tuple[str, str]]:
    """Each question and choice. A model's predictions lie elsewhere in the task, and are no labels."""
    kept = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
    kept = [annotation for annotation in kept if annotation.get("ground_truth")] or kept
    return [
        (result.get("from_name", "choice"), choice)
        for annotation in kept
        for result in annotation["result"]
        if not (_is_region(result) or result.get("id") in _regions_in(annotation) - {None})
        for choice in result.get("value", {}).get("choices", ())
    ]


def _regions_in(annotation: dict[str, Any]) -> set[Any]:
    """Their ids. A choice that is made for a region has its id, and mostly its outline too."""
    return {result.get("id") for result in annotation["result"] if _is_region(result)}


def _is_region(result: dict[str, Any]) -> bool:
    return not OF_A_REGION.isdisjoint(result.get("value", {}))


def _image_of(data: dict[str, Any], file: Path, reading: ReadOptions) -> Any:
    column = 0 if len(data) == 1 else path_column(list(data), reading, file)
    require(column is not None, f"{file} has data {first_few(data)}. Name the image with {option('path_column')}.")
    return list(data.values())[column or 0]
