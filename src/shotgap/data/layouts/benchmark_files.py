"""The benchmarks in the files that researchers hold them in."""

import shutil
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shotgap._utils.messages import InputError, first_few, require
from shotgap.data.archives import check_room, unpacked
from shotgap.data.dataset import Array, Dataset, chained, text_array
from shotgap.data.folder_names import part_of_file
from shotgap.data.layouts.class_folders import with_class_lists
from shotgap.data.layouts.place import Place
from shotgap.data.pickles import is_pickle, read_pickle
from shotgap.data.sources import DecodedImages, EncodedImages, ImageSource, MappedArray
from shotgap.data.splits import PARTS

Labelled = tuple[ImageSource, Any]


def read_by_name(place: Place) -> Dataset | None:
    """The benchmark in a folder, or one part of it in a file."""
    path = place.path
    for cifar in (path, path / "cifar-100-python"):
        if all((cifar / name).is_file() for name in ("train", "test", "meta")):
            return with_class_lists(_cifar100(cifar), place)
    folder = path if path.is_dir() else path.parent
    for benchmark, names, layout, read in _LAYOUTS:
        files = {
            part: file
            for part in PARTS
            for name in names(part)
            if (file := folder / name).is_file() and path in (folder, file)
        }
        if files:
            data = _join([(part, _collect(file, layout, *read(file), part)) for part, file in files.items()], place)
            return replace(data, benchmark=benchmark)
    return None


def read_by_content(place: Place) -> Dataset | None:
    """Pickles of images under any name: one file, or a folder with a file for each part."""
    if place.path.is_file():
        files = [place.path] if is_pickle(place.path) else []
    else:
        files = [] if place.images else [file for file in place.others if part_of_file(file.stem) and is_pickle(file)]
    parts = [(part_of_file(file.stem) or "", file) for file in files]
    read = [(part, _collect(file, "pickled images", *_any_pickle(file), part or file.stem)) for part, file in parts]
    return _join(read, place) if read else None


def _collect(file: Path, layout: str, images: ImageSource, labels: Any, part: str) -> Dataset:
    names = text_array(np.asarray(labels).tolist())
    if np.asarray(labels).dtype.kind in "iu":  # each part may count its classes from zero
        names = np.char.add(f"{part}-", names)
    return Dataset.of(images, layout, names, paths=(f"{file.name}#{row}" for row in range(len(images))))


def _join(parts: list[tuple[str, Dataset]], place: Place) -> Dataset:
    data = chained([replace(own, splits=np.full(len(own), part)) for part, own in parts])
    return data if data.has_class_split else with_class_lists(data, place)


def _entry(content: Any, file: Path, *keys: str) -> Any:
    present = [key for key in keys if isinstance(content, dict) and key in content]
    held = first_few(content) if isinstance(content, dict) else type(content).__name__
    require(present, f"{file} has no `{keys[0]}`; it holds {held}. Is it a pickle of labelled images?")
    return content[present[0]]


def _pixels(array: Any, file: Path) -> Any:
    array = array if isinstance(array, MappedArray) else np.asarray(array)
    require(
        len(array.shape) == 4 and array.shape[3] == 3 and array.dtype == np.uint8,
        f"{file} holds {array.dtype} of shape {array.shape}, and not uint8 images of shape (n, height, width, 3).",
    )
    return array


def _cifar100(folder: Path) -> Dataset:
    names = text_array(_entry(read_pickle(folder / "meta"), folder / "meta", "fine_label_names"))
    batches = [(read_pickle(folder / name), folder / name) for name in ("train", "test")]
    planar = np.concatenate([_entry(batch, file, "data") for batch, file in batches])
    require(
        planar.shape[1:] == (3072,), f"{folder} holds rows of shape {planar.shape[1:]}, and not CIFAR's 3,072 bytes."
    )
    labels = np.concatenate([_entry(batch, file, "fine_labels") for batch, file in batches])
    return Dataset.of(DecodedImages(planar.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)), CIFAR100, names[labels])


def _any_pickle(file: Path) -> Labelled:
    content = read_pickle(file)
    if isinstance(content, dict) and "class_dict" in content:
        return _class_dictionary(content, file)
    if (
        isinstance(content, dict)
        and content
        and all(len(getattr(images, "shape", ())) == 4 for images in content.values())
    ):
        pixels = _pixels(np.concatenate(list(content.values())), file)  # an array for each class
        return DecodedImages(pixels), [name for name, images in content.items() for _ in images]
    return _data_and_labels(content, file)


def _data_and_labels(content: Any, file: Path) -> Labelled:
    labels = _entry(content, file, "labels")
    if "catname2label" in content:
        name_of = {label: name for name, label in content["catname2label"].items()}
        labels = [name_of.get(label, str(label)) for label in labels]
    return DecodedImages(_pixels(_entry(content, file, "data"), file)), labels


def _class_dictionary(content: Any, file: Path) -> Labelled:
    pixels = _pixels(_entry(content, file, "image_data"), file)
    labels: Array = np.full(len(pixels), "", dtype=object)
    for name, rows in _entry(content, file, "class_dict").items():
        labels[list(rows)] = name if isinstance(name, str | bytes) else f"{file.stem}-{name}"
    return DecodedImages(pixels), labels


def _tiered_labels(images_file: Path) -> Any:
    file = images_file.with_name(images_file.name.split("_")[0] + "_labels.pkl")
    content = read_pickle(file)
    labels = np.asarray(_entry(content, file, "labels", "label_specific"))
    if "label_specific_str" in content and "labels" not in content:
        return text_array(content["label_specific_str"])[labels]
    return labels


def _tiered_png(file: Path) -> Labelled:
    labels = _tiered_labels(file)
    return EncodedImages([bytes(encoded) for encoded in read_pickle(file)]), labels


def _tiered_npz(file: Path) -> Labelled:
    """The array is larger than many machines' memory, so it is streamed out of the zip and then mapped."""

    def unzip(unzipped: Path) -> None:
        try:
            with zipfile.ZipFile(file) as zipped, unzipped.open("wb") as target:
                check_room(zipped.getinfo("images.npy").file_size, file, unzipped.parent)
                shutil.copyfileobj(zipped.open("images.npy"), target)
        except (zipfile.BadZipFile, KeyError) as error:
            raise InputError(f"{file} is not an .npz file with `images` ({error}). Download it again.") from error

    labels = _tiered_labels(file)
    with unpacked(file, unzip) as unzipped:
        return DecodedImages(_pixels(MappedArray(unzipped), file), bgr=True), labels


CIFAR100 = "CIFAR-100 batches"

# The benchmark, the file names of a part, what the layout is called, and its reader. The mini-ImageNet files
# `train_phase_val` and `train_phase_test` hold base classes, so no part names them.
_LAYOUTS: list[tuple[str, Callable[[str], list[str]], str, Callable[[Path], Labelled]]] = [
    ("cifar-fs", lambda part: [f"CIFAR_FS_{part}.pickle", f"{part}.pickle"], "CIFAR-FS pickles", _any_pickle),
    (
        "mini-imagenet",
        lambda part: [f"miniImageNet_category_split_{'train_phase_train' if part == 'train' else part}.pickle"],
        "mini-ImageNet pickles",
        _any_pickle,
    ),
    (
        "mini-imagenet",
        lambda part: [f"mini-imagenet-cache-{name}.pkl" for name in (part, part.replace("val", "validation"))],
        "mini-ImageNet cache files",
        _any_pickle,
    ),
    ("tiered-imagenet", lambda part: [f"{part}_images_png.pkl"], "tiered-ImageNet PNG pickles", _tiered_png),
    ("tiered-imagenet", lambda part: [f"{part}_images.npz"], "tiered-ImageNet arrays", _tiered_npz),
]
