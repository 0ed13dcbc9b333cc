"""What a model keeps of the photos that it learned from, beside their features."""

from dataclasses import replace
from pathlib import PurePath

import numpy as np

from shotgap.classifier.model import Model
from shotgap.data.collection import Array, Collection
from shotgap.data.copies.signatures import SIGNATURE_BYTES, signatures_of
from shotgap.data.photo_files import file_of
from shotgap.serving.album import Picture, thumbnail_of

_THUMBNAIL = 112  # pixels on the longer side


def with_album(model: Model, data: Collection, thumbnails: bool, earlier: Model | None = None) -> Model:
    """With an album of the images that `data` has, or that an `earlier` model had. Decoding them takes a moment."""
    if model.framing is not None:
        model = replace(model, signatures=_signatures(model, data, earlier))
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


def _signatures(model: Model, data: Collection, earlier: Model | None) -> Array:
    """Zeros for a photo that came as features, or in a model that kept none."""
    known = dict(zip(earlier.fitted_on.tolist(), earlier.signatures, strict=False)) if earlier else {}
    known |= zip(data.digests.tolist(), signatures_of(data), strict=False)
    unknown = np.zeros(SIGNATURE_BYTES, np.uint8)
    return np.stack([known.get(digest, unknown) for digest in model.fitted_on.tolist()])
