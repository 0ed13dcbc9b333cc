"""Embed once: a dataset of images to the same dataset with features, through the cache."""

from dataclasses import replace

import numpy as np
import torch

from shotgap._utils.hardware import Workers
from shotgap._utils.messages import count, note, progress, require, warn
from shotgap.data.dataset import Array, Dataset
from shotgap.data.decode import find_unreadable, report_unreadable
from shotgap.data.features import checked_matrix, fingerprints_in
from shotgap.data.pixel_store import pixel_digests
from shotgap.encoders.augmentation import Augmentation
from shotgap.encoders.batches import AugmentedInputs, DecodedInputs, StoredInputs, embed_batches, outputs_of
from shotgap.encoders.cache import FeatureCache, open_cache
from shotgap.encoders.distributed import fill_together
from shotgap.encoders.encoder import Backbone, Encoder
from shotgap.encoders.pooling import OUTPUT


def embed(data: Dataset, encoder: Encoder, device: torch.device, skip_bad: bool = False) -> Dataset:
    if data.images is None:
        has_all = set(encoder.pooled_names) <= data.pooled.keys()
        data = replace(data, pooled={name: data.pooled[name] for name in encoder.pooled_names if has_all})
        if encoder.adapter and fingerprints_in(data.encoder) & set(encoder.fingerprints()):
            return data  # `embed` has been here with this very encoder
    return adapted(backbone_features(data, encoder, Workers(device), skip_bad), encoder, device)


def embed_augmented(data: Dataset, encoder: Encoder, augmentation: Augmentation, device: torch.device) -> Dataset:
    """Like `embed`, for an augmented copy of each image. Every image must be readable."""
    augmented = replace(data, digests=augmentation.digests(data.digests))
    return adapted(backbone_features(augmented, encoder, Workers(device), False, augmentation), encoder, device)


def has_cached(data: Dataset, encoder: Encoder) -> bool:
    """Whether no image would have to be embedded."""
    backbone = encoder.backbone
    if data.images is None or backbone is None or backbone.is_users_own:
        return data.images is None
    with open_cache(backbone.fingerprint(), backbone.pooled_names) as cache:
        return bool(cache.has(pixel_digests(data, backbone.preprocessing.resize_settings)).all())


def adapted(data: Dataset, encoder: Encoder, device: torch.device) -> Dataset:
    features = data.matrix
    if encoder.adapter is not None:
        inputs = StoredInputs(features, device)
        features = outputs_of(encoder.adapter.to(device), inputs, np.arange(len(data))).cpu().numpy()
    return replace(data, features=features, learned=encoder.history.learned_from(data), encoder=encoder.describe())


def backbone_features(
    data: Dataset, encoder: Encoder, workers: Workers, skip_bad: bool, augmentation: Augmentation | None = None
) -> Dataset:
    """The features that reach the adapter, from the cache wherever they are in it."""
    backbone = encoder.backbone
    if data.images is None or backbone is None:
        check_features_fit(data, encoder)
        return data
    # A module's output can depend on things that no fingerprint sees, so it is never cached between calls.
    has_file = workers.writes and not backbone.is_users_own
    keyed = replace(data, digests=pixel_digests(data, backbone.preprocessing.resize_settings))
    with open_cache(backbone.fingerprint() if has_file else None, backbone.pooled_names) as cache:
        if workers.size > 1 and not backbone.is_users_own:
            fill_together(
                cache, keyed, workers, lambda own: _fill(cache, own, backbone, workers.device, True, augmentation)
            )
        cause_by_digest = _fill(cache, keyed, backbone, workers.device, skip_bad, augmentation)
        unreadable = np.isin(keyed.digests, list(cause_by_digest))
        failures = {int(row): cause_by_digest[keyed.digests[row]] for row in np.flatnonzero(unreadable)}
        report_unreadable(data, failures, skip_bad)
        data = data.select(~unreadable)
        matrices = cache.read(keyed.digests[~unreadable])
    matrices = {name: checked_matrix(matrix, f"The {name} of {encoder.name}") for name, matrix in matrices.items()}
    data = replace(data, features=matrices.pop(OUTPUT), pooled=matrices, skipped=data.skipped + len(failures))
    _check_width(data, encoder)
    return data


def _fill(
    cache: FeatureCache,
    data: Dataset,
    backbone: Backbone,
    device: torch.device,
    skip_bad: bool,
    augmentation: Augmentation | None = None,
) -> dict[int, str]:
    """Embed what the cache lacks. Returns why each of the other images cannot be read, by digest."""
    assert data.images is not None
    distinct: Array = np.sort(np.unique(data.digests, return_index=True)[1])
    rows = distinct[~cache.has(data.digests[distinct])]
    if not len(rows):
        return {}
    if augmentation is None:
        note(f"Embedding {count(len(rows), 'image')}.")
    resize_settings = backbone.preprocessing.resize_settings
    inputs = (
        DecodedInputs(data, resize_settings, device)
        if augmentation is None
        else AugmentedInputs(data, resize_settings, device, augmentation)
    )
    backbone.place_on(device)
    failures: dict[int, str] = {}
    title = "Embedding" if augmentation is None else f"Augmentation {augmentation.number + 1}"
    with progress(title, len(rows)) as advance:
        for batch in embed_batches(backbone.extract, inputs, rows):
            failures |= batch.failures
            if len(batch.rows):
                matrices = {name: vectors.cpu().numpy() for name, vectors in batch.features.items()}
                cache.write(data.digests[batch.rows], matrices, lasting=not data.images.has_changed())
            if failures and not skip_bad:  # this will be refused, so only look for the others
                failures |= find_unreadable(data, rows[rows > max(failures)], resize_settings)
                break
            advance(len(batch.rows) + len(batch.failures))
    return {int(data.digests[row]): cause for row, cause in failures.items()}


def check_features_fit(data: Dataset, encoder: Encoder) -> None:
    expected, actual = set(encoder.input_fingerprints()), fingerprints_in(data.encoder)
    cannot_tell = encoder.backbone is None and not (expected and actual)
    require(
        expected & actual or cannot_tell,
        f"These features come from {data.encoder.get('encoder') or 'an unknown encoder'}, "
        f"and {encoder.name} expects other weights or preprocessing. "
        "Give the images, or embed them again with the encoder that it was made with.",
    )
    if expected and not actual:
        warn(
            f"These features do not say which encoder made them. They must come from {encoder.expects.get('encoder')}."
        )
    _check_width(data, encoder)


def _check_width(data: Dataset, encoder: Encoder) -> None:
    width = len(encoder.adapter.centre) if encoder.adapter else encoder.expects.get("width", data.matrix.shape[1])
    require(
        width == data.matrix.shape[1],
        f"These features have width {data.matrix.shape[1]}, and {encoder.name} expects {width}: "
        "they come from another encoder or image size.",
    )
