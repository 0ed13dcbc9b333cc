"""What a model keeps of the photos that it learned from, beside their features."""

from dataclasses import replace

import numpy as np

from shotgap._utils.messages import count, note, option, warn
from shotgap.data.dataset import Array, Dataset
from shotgap.data.near_duplicates.signatures import SIGNATURE_BYTES, signatures_of
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.model.model import Model


def with_album(model: Model, data: Dataset, thumbnails: bool, earlier: Model | None = None) -> Model:
    """The last step of a fit on `data`, or of an update of an `earlier` model with it.

    Where the photos lie is recorded on this machine. The model itself shows or names them only with `thumbnails`.
    """
    if (memory := model.memory) is None or model.resize_settings is None:
        return model
    model = replace(model, signatures=_signatures(model, data, earlier))
    exemplar_photos = ExemplarPhotos(model, earlier)
    exemplar_photos.look_in(data)
    exemplar_photos.keep_record()
    if not thumbnails:
        if earlier is not None and any(picture.thumbnail for picture in earlier.album):
            note(f"The new model holds no thumbnails. To keep the old one's, give {option('thumbnails', True)}.")
        return model
    album = list(exemplar_photos.pictures(range(len(model.album))).values())
    if missing := sum(not picture.thumbnail for picture in album):
        warn(f"The model has no thumbnail of {count(missing, 'labelled photo')}. Give the photos as data too.")
    notes = memory.notes.model_copy(update={"album": album})
    return replace(model, memory=replace(memory, notes=notes))


def _signatures(model: Model, data: Dataset, earlier: Model | None) -> Array:
    """Zeros for a photo that came as features, or in a model that kept none."""
    known = dict(zip(earlier.fitted_on.tolist(), earlier.signatures, strict=False)) if earlier else {}
    known |= zip(data.digests.tolist(), signatures_of(data), strict=False)
    unknown = np.zeros(SIGNATURE_BYTES, np.uint8)
    return np.stack([known.get(digest, unknown) for digest in model.fitted_on.tolist()])
