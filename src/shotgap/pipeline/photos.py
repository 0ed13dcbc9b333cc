"""What a model keeps of the photos that it learned from, beside their features."""

from dataclasses import replace

import numpy as np

from shotgap._utils.messages import note, option
from shotgap.data.dataset import Array, Dataset
from shotgap.data.leakage import History
from shotgap.data.near_duplicates.signatures import SIGNATURE_BYTES, signatures_of
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.model.classifier import Classifier
from shotgap.model.model import Model


def remember_photos(model: Model, data: Dataset, thumbnails: bool, earlier: Classifier | None = None) -> Model:
    """The last step of a fit on `data`, or of an update or a student of an `earlier` model.

    Where the photos lie is recorded on this machine. The model itself shows or names them only with `thumbnails`.
    """
    if model.resize_settings is None:
        return model
    model = replace(model, history=replace(model.history, signatures=_signatures(model, data, earlier)))
    photos = ExemplarPhotos(model, earlier)
    photos.look_in(data)
    photos.keep_record()
    if thumbnails:
        exemplars = photos.all_with_thumbnails("Give the photos as data too.")
        return replace(model, reference=replace(model.reference, thumbnails=exemplars))
    if earlier is not None and any(one.thumbnail for one in earlier.exemplars):
        note(f"The new model holds no thumbnails. To keep the old one's, give {option('thumbnails', True)}.")
    return model


def _signatures(model: Model, data: Dataset, earlier: Classifier | None) -> Array:
    """Zeros for a photo that came as features, or in a model that kept none."""
    before = earlier.history if earlier else History()
    known = dict(zip(before.learned.tolist(), before.signatures, strict=False))
    known |= zip(data.digests.tolist(), signatures_of(data), strict=False)
    unknown = np.zeros(SIGNATURE_BYTES, np.uint8)
    return np.stack([known.get(digest, unknown) for digest in model.history.learned.tolist()])
