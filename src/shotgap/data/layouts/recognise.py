"""Decide which layout a path has."""

from collections.abc import Callable
from pathlib import Path

from shotgap._utils.messages import InputError, first_few, require
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.storage.cache import keep_for
from shotgap.data import archives
from shotgap.data.dataset import Dataset
from shotgap.data.layouts import (
    benchmark_files,
    box_labels,
    camtrap_dp,
    class_folders,
    fixed_episode,
    keywords,
    labelled_folder,
    labelme,
    medmnist,
    parquet_images,
    single_files,
    teachable_machine,
    webdataset,
)
from shotgap.data.layouts.place import Labels, Place
from shotgap.data.stand_ins import refuse_stand_in

# The first that recognises a place reads it, so the more particular come first.
LAYOUTS: tuple[Callable[[Place], Dataset | None], ...] = (
    benchmark_files.read_by_name,
    benchmark_files.read_by_content,
    parquet_images.read,
    single_files.read_array,
    medmnist.read,
    single_files.read_feature_file,
    fixed_episode.read,
    camtrap_dp.read,
    single_files.read_label_table,
    single_files.read_image,
    webdataset.read,
    labelme.read,
    teachable_machine.read,
    labelled_folder.read,
    keywords.read,
    box_labels.read,
    class_folders.read,
)


def read_path(path: Path, reading: ReadOptions, labels: Labels, *, is_alone: bool = True) -> Dataset:
    refuse_stand_in(path)
    with archives.opened(path, reading.encoding) as unpacked:
        place, data = Place(unpacked, path, reading, labels, is_alone), None
        try:
            data = next((found for read in LAYOUTS if (found := read(place)) is not None), None)
        finally:  # garbled names may also be why a table finds no images
            if unpacked != path and not reading.encoding:
                archives.check_names(path, [] if data is None or labels == "ignored" else data.classes)
        if data is not None:
            if data.images is not None:
                keep_for(data.images, unpacked)
            return data
    packed = [place.shown(file) for file in place.others if archives.is_archive(file)]
    require(not packed, f"{path} holds no images, but archives: {first_few(packed, 3)}. Give those, or unpack them.")
    require(
        not unpacked.is_dir(),
        f"{path} holds no images."
        + ("" if labels == "ignored" else " Put each class's images in a folder of its own, named after it."),
    )
    raise InputError(
        f"{path} is not a kind of data that shotgap reads. Give a folder of images, a zip or tar of one, "
        "a label file (CSV, TSV, Excel, JSON or XML), or a feature file."
    )
