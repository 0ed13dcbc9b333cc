"""One of Lake's one-shot runs: training/, test/, and class_labels.txt, which pairs their images."""

from dataclasses import replace
from pathlib import PurePosixPath

from shotgap._utils.messages import first_few, require
from shotgap.data.dataset import Dataset
from shotgap.data.layouts.place import Place
from shotgap.data.sources import EncodedImages
from shotgap.data.text import read_text

_PAIRS = "class_labels.txt"


def read(place: Place) -> Dataset | None:
    runs = [
        file.parent
        for file in place.others
        if file.name == _PAIRS and all(file.parent / name in place.image_folders for name in ("training", "test"))
    ]
    if not runs or place.labels == "ignored":
        return None
    require(len(runs) == 1, f"{place.shown_as} holds several fixed episodes: {first_few(runs, 3)}. Give one of them.")
    pairs = [line.split() for line in read_text(runs[0] / _PAIRS).replace("\\", "/").splitlines() if line.strip()]
    if not pairs or any(len(pair) != 2 or "training/" not in pair[1] for pair in pairs):
        return None
    shots = [image for image in place.images if image.parent == runs[0] / "training"]
    files = shots + [runs[0] / "test" / PurePosixPath(query).name for query, _ in pairs]
    data = Dataset.of(
        EncodedImages(files),
        "one fixed episode",
        [shot.stem for shot in shots] + [PurePosixPath(shot).stem for _, shot in pairs],
        paths=map(place.shown, files),
        splits=["train"] * len(shots) + ["test"] * len(pairs),
    )
    return replace(data, is_fixed_episode=True)
