"""A path that was given as DATA, with what every layout needs to know of it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from shotgap._utils.messages import InputError
from shotgap._utils.options.read import ReadOptions
from shotgap.data import folders
from shotgap.data.folder_classes import FolderClasses, Meaning, Steps, folder_classes
from shotgap.data.folder_names import part_of_folder
from shotgap.data.label_files.entries import as_text

# "required" leaves out the rows that have no label, and "optional" keeps them.
Labels = Literal["required", "optional", "ignored"]
Meanings = dict[Path, Meaning]  # by image


@dataclass(frozen=True)
class Place:
    path: Path  # for an archive, the folder that it was unpacked into
    shown_as: Path  # as the user wrote it
    reading: ReadOptions
    labels: Labels
    is_alone: bool = True  # or else another path may bring the labels

    @property
    def images(self) -> list[Path]:
        """The image files below a folder."""
        return self._files[0]

    @property
    def others(self) -> list[Path]:
        return self._files[1]

    @cached_property
    def image_folders(self) -> dict[Path, Steps]:
        """Each folder that holds images, and the names that lead down to it, without stray spaces."""
        parents = dict.fromkeys(image.parent for image in self.images)
        return {folder: tuple(map(as_text, folder.relative_to(self.path).parts)) for folder in parents}

    @cached_property
    def by_folder(self) -> Meanings:
        """What the folder names alone would say of each image."""
        try:
            classes = folder_classes(self.image_folders.values(), self.reading)
        except InputError:  # it is raised again if nothing else turns out to give labels
            classes = FolderClasses({})
        return {image: classes.of(self.image_folders[image.parent]) for image in self.images}

    @cached_property
    def has_class_folders(self) -> bool:
        return len({meaning.label for meaning in self.by_folder.values()} - {""}) > 1

    def part_around(self, file: Path) -> str:
        """That of the innermost folder that is named after one."""
        names = file.relative_to(self.path).parts[:-1] if file.is_relative_to(self.path) else ()
        return next(filter(None, map(part_of_folder, reversed(names))), "")

    def shown(self, file: Path) -> Path:
        if self.shown_as == self.path or not file.is_relative_to(self.path):
            return file
        return self.shown_as / file.relative_to(self.path)

    @cached_property
    def _files(self) -> tuple[list[Path], list[Path]]:
        images: list[Path] = []
        others: list[Path] = []
        for file in folders.walk(self.path) if self.path.is_dir() else ():
            (images if folders.is_image(file) else others).append(file)
        return images, others
