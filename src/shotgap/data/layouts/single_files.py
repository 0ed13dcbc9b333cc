"""DATA that is one file: features, an array, a label file, or an image."""

from collections.abc import Iterator
from pathlib import Path

from shotgap.data import features, folders, tables
from shotgap.data.dataset import Dataset
from shotgap.data.label_files.class_numbers import listed_names
from shotgap.data.layouts.place import Place
from shotgap.data.sources import DecodedImages, EncodedImages


def read_array(place: Place) -> Dataset | None:
    if not (place.path.is_file() and place.path.suffix.lower() == ".npy"):
        return None
    array = features.read_npy(place.path)
    if array.ndim > 2 and array.shape[-2:] != (1, 1):
        return Dataset.of(DecodedImages(array), "an array of images")
    pooled = array[:, :, 0, 0] if array.ndim == 4 else array  # as a convolutional network leaves them
    return features.from_arrays({"features": pooled}, str(place.path))


def read_feature_file(place: Place) -> Dataset | None:
    return features.read_features(place.path) if features.is_feature_file(place.path) else None


def read_label_table(place: Place) -> Dataset | None:
    table = place.path
    if not tables.is_label_file(table):
        return None
    label_file = tables.read_label_file(table, place.reading, needs_labels=place.labels == "required")
    entries = tables.checked_entries(label_file, table, place.reading)
    file_at = tables.files_in(label_file, table, place.reading)
    files, labels = [file_at[entry.path] for entry in entries], [entry.label for entry in entries]
    names = listed_names(labels, _files_beside(table), place.reading.encoding)
    data = Dataset.of(
        EncodedImages(files),
        label_file.layout,
        [names.get(label, label) for label in labels],
        paths=files,
        splits=[entry.split for entry in entries],
        groups=[entry.group for entry in entries],
    )
    return data.select(data.paths.argsort(kind="stable"))  # sorting the table must not change a result


def _files_beside(table: Path) -> Iterator[Path]:
    yield from sorted(file for file in table.parent.iterdir() if file != table)


def read_image(place: Place) -> Dataset | None:
    if not (place.path.is_file() and folders.is_image(place.path)):
        return None
    return Dataset.of(EncodedImages([place.path]), "an image file", paths=[place.path])
