"""A dataset's choice of bands. It lies with the images, so that every picture of them shows the same ones."""

from dataclasses import replace

from shotgap._utils.messages import option, warn
from shotgap._utils.options.bands import Bands
from shotgap._utils.options.read import ReadOptions
from shotgap.data.dataset import Dataset
from shotgap.data.resizing import ResizeSettings
from shotgap.data.sources import ChainedImages, EncodedImages, ImageSource


def with_bands(data: Dataset, bands: Bands | None) -> Dataset:
    if data.images is None or not (bands or bands_of(data)):
        return data
    return replace(data, images=_with_bands(data.images, bands))


def bands_of(data: Dataset) -> Bands | None:
    return _bands_of(data.images)


def reading_for(resize_settings: ResizeSettings | None, reading: ReadOptions) -> ReadOptions:
    """For images that a model with those settings is about to get."""
    return replace(reading, bands=resize_settings.bands) if resize_settings and resize_settings.bands else reading


def _with_bands(source: ImageSource, bands: Bands | None) -> ImageSource:
    if isinstance(source, ChainedImages):
        return ChainedImages([_with_bands(one, bands) for one in source.sources], original=source)
    if isinstance(source, EncodedImages):
        return source.with_bands(bands)
    if bands:
        warn(f"{option('bands', bands)} acts on TIFF files. Images in memory are taken to show those bands already.")
    return source


def _bands_of(source: ImageSource | None) -> Bands | None:
    if isinstance(source, ChainedImages):
        return next(filter(None, map(_bands_of, source.sources)), None)
    return source.bands if isinstance(source, EncodedImages) else None
