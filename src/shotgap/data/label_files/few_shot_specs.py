"""The JSON files in which few-shot code bases list their data."""

from pathlib import Path, PurePosixPath
from typing import Any

from shotgap._utils.messages import option
from shotgap._utils.options.read import ReadOptions
from shotgap.data import folders
from shotgap.data.label_files.entries import LabelFile, NotALabelFileError, entry
from shotgap.data.splits import part_named


def read_file_list(document: Any, file: Path, reading: ReadOptions) -> LabelFile | None:
    """base.json, val.json and novel.json of "A Closer Look at Few-shot Classification"."""
    if not (isinstance(document, dict) and {"label_names", "image_names", "image_labels"} <= document.keys()):
        return None
    names = dict(enumerate(document["label_names"]))
    pairs = zip(document["image_names"], document["image_labels"], strict=True)
    return LabelFile("a JSON file list", [entry(path, [names[label]]) for path, label in pairs], is_literal=True)


def read_class_roots(document: Any, file: Path, reading: ReadOptions) -> LabelFile | None:
    """easyfsl's specs: a folder for each class."""
    if not (isinstance(document, dict) and {"class_names", "class_roots"} <= document.keys()):
        return None
    entries = [
        entry(image.absolute(), [name])
        for name, root in zip(document["class_names"], document["class_roots"], strict=True)
        for image in folders.walk(_folder_named(root, file, reading))
        if folders.is_image(image)
    ]
    return LabelFile("easyfsl specs", entries, is_literal=True)


def read_parts(document: Any, file: Path, reading: ReadOptions) -> LabelFile | None:
    """CoOp's split_zhou_*.json: for each part, rows of path, class number and class name."""
    if not (isinstance(document, dict) and document and all(map(part_named, document))):
        return None
    if not all(isinstance(rows, list) and all(isinstance(row, list) for row in rows) for rows in document.values()):
        return None
    entries = [entry(path, [name], part) for part, rows in document.items() for path, _, name in rows]
    return LabelFile("a CoOp split", entries, is_literal=True)


def _folder_named(root: str, file: Path, reading: ReadOptions) -> Path:
    """The path starts wherever its author ran their code, so ever shorter ends of it are tried."""
    steps, base = PurePosixPath(root.replace("\\", "/")).parts, Path(reading.images or file.parent)
    for start in range(len(steps)):
        if (folder := base.joinpath(*steps[start:])).is_dir():
            return folder
    raise NotALabelFileError(f"{file} names the folder {root}, which is not in {base}. Give {option('images')}.")
