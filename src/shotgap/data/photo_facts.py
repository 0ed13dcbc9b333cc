"""Plain facts of photos, whatever they show: their light, colour, background, size, camera and day."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import laplace

from shotgap._utils.options.images import Region
from shotgap.data.chosen_bands import bands_of
from shotgap.data.dataset import Array, Dataset
from shotgap.data.decode import decode_batches
from shotgap.data.images import DECODING, Header, UnreadableImageError, header_of
from shotgap.data.photo_files import file_of
from shotgap.data.resizing import ResizeSettings

_SIDE = 128
_BLACK = 16  # added before each logarithm, so that the noise in dark pixels does not count
_GREY = 6  # levels by which the channels of a grey JPEG still differ
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_BORDER = np.pad(np.zeros((54, 54), dtype=bool), 5, constant_values=True)
_ENDS = (slice(None, 6), slice(-6, None))


@dataclass(frozen=True, eq=False)
class PhotoFacts:
    """Each array has an entry for each of the `rows`."""

    rows: Array
    measures: dict[str, Array]  # mostly logarithms, so that 0.1 is a tenth more in any of them
    tags: dict[str, Array]  # text, which is empty where a file does not say


KnownFacts = dict[int, tuple[dict[str, float], dict[str, str]]]  # each photo's measures and tags, by its digest


def photo_facts(
    data: Dataset, rows: Array, region: Region | None = None, known: KnownFacts | None = None
) -> PhotoFacts:
    """Of those rows that can be read. What is not `known` yet is added to that."""
    settings = ResizeSettings(
        _SIDE,
        "squash",
        "bilinear",
        value_range=data.value_range,
        decoding=DECODING,
        region=region,
        bands=bands_of(data),
    )
    known = {} if known is None else known
    for batch in decode_batches(data, rows[~np.isin(data.digests[rows], list(known))], settings, 64):
        for row, pixels in zip(batch.rows.tolist(), batch.pixels.astype(np.float32), strict=True):
            tags = {"colour": _colour(pixels)} | _header(file_of(data, row))._asdict()
            known[int(data.digests[row])] = _measures(pixels), tags
    read = rows[np.isin(data.digests[rows], list(known))]
    parts = zip(*map(known.__getitem__, data.digests[read].tolist()), strict=True) if len(read) else ([{}], [{}])
    return PhotoFacts(read, *({name: np.array([one[name] for one in own]) for name in own[0]} for own in parts))


def _measures(pixels: Array) -> dict[str, float]:
    fine = pixels @ _LUMA
    rgb = (pixels[::2, ::2] + pixels[::2, 1::2] + pixels[1::2, ::2] + pixels[1::2, 1::2]) / 4
    grey, logs = rgb @ _LUMA, np.log(rgb + _BLACK)
    exposure = (grey.mean() + 1) / 128  # detail is measured as if every photo were equally bright
    steps, grain = np.abs(np.diff(grey, axis=1)) / exposure, np.abs(laplace(fine)).mean() / exposure
    corners = np.stack([logs[down, across].reshape(-1, 3) for down in _ENDS for across in _ENDS])
    colours = {
        "whole": logs.mean(axis=(0, 1)),
        "border": np.median(logs[_BORDER], axis=0),
        "corner": np.median(corners.mean(axis=1), axis=0),
    }
    measures = {
        "whole darkest": np.log(np.percentile(grey, 3) + _BLACK),
        "border darkest": np.log(np.percentile(grey[_BORDER], 3) + _BLACK),
        "flatness": (steps < 0.25).mean(),
        "sharpness": np.log((grain + 0.5) / (steps.mean() + 0.5)),
        "corner texture": np.median(corners.std(axis=1).mean(axis=1)),
        "corner contrast": np.abs(colours["corner"] - logs[20:44, 20:44].mean(axis=(0, 1))).max(),
    }
    for part, (red, green, blue) in colours.items():
        measures[f"{part} lightness"] = (red + green + blue) / 3
        measures[f"{part} warmth"] = red - blue
        measures[f"{part} green"] = green - (red + blue) / 2
    return {name: float(value) for name, value in measures.items()}


def _colour(pixels: Array) -> str:
    """A camera trap stamps a coloured logo on its grey night photos."""
    channels = np.moveaxis(pixels[::2, ::2], 2, 0).copy()  # NumPy is slow along an axis of three
    return "grey" if (np.ptp(channels, axis=0) > _GREY).mean() < 0.03 else "in colour"


def _header(file: Path | None) -> Header:
    with suppress(UnreadableImageError):
        if file is not None:
            return header_of(file)
    return Header()
