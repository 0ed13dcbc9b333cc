"""What a model keeps of the photos that it learned from, beside their features."""

from dataclasses import replace
from pathlib import PurePath

from shotgap.classifier.model import Model
from shotgap.data.collection import Collection
from shotgap.data.photo_files import file_of
from shotgap.serving.album import Picture, thumbnail_of

_THUMBNAIL = 112  # pixels on the longer side


def with_album(model: Model, data: Collection, thumbnails: bool, earlier: Model | None = None) -> Model:
    """With an album of the images that `data` has, or that an `earlier` model had. Decoding them takes a moment."""
    memory, targets = model.memory, model.labelled_targets
    if not thumbnails or memory is None or targets is None or model.framing is None:
        return model
    value_range, row_of = model.framing.value_range, {one: row for row, one in enumerate(data.digests.tolist())}
    remembered = {}
    if earlier is not None and earlier.memory is not None:
        digests, notes = earlier.fitted_on[earlier.memory.pictured.numpy()].tolist(), earlier.memory.notes
        remembered = dict(zip(digests, zip(notes.album, notes.files, strict=True), strict=False))

    def pictured(place: int) -> tuple[Picture, str]:
        label, digest = model.classes[targets[place]], int(model.fitted_on[place])
        if data.images is None or digest not in row_of:
            picture, place_on_disk = remembered.get(digest, (Picture(label), ""))
            return replace(picture, label=label), place_on_disk
        row = row_of[digest]
        file, name = file_of(data, row), PurePath(data.paths[row]).name
        # JSON cannot hold a name that is not text, so such a file is simply not found again.
        place_on_disk = "" if file is None else str(file.absolute()).encode(errors="replace").decode()
        return Picture(label, name, thumbnail_of(data, row, _THUMBNAIL, value_range)), place_on_disk

    album, files = zip(*map(pictured, memory.pictured.tolist()), strict=True)
    notes = memory.notes.model_copy(update={"album": list(album), "files": list(files)})
    return replace(model, memory=replace(memory, notes=notes))
