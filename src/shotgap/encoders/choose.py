"""From what `--encoder` says to an Encoder."""

import copy
import hashlib
import inspect
import os
from dataclasses import replace
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from torch import nn

from shotgap._utils.hardware import seeded
from shotgap._utils.messages import InputError, command, note, option, require, warn
from shotgap._utils.options.images import ImageOptions
from shotgap.data.chosen_bands import bands_of
from shotgap.data.dataset import Dataset
from shotgap.data.depth import ValueRange
from shotgap.data.images import DECODING, UnreadableImageError
from shotgap.data.leakage import History
from shotgap.data.resizing import ResizeSettings
from shotgap.data.survey import sizes_of
from shotgap.encoders.backbones import built_in, built_in_names, built_in_network
from shotgap.encoders.checkpoints.backbone import load_checkpoint
from shotgap.encoders.checkpoints.choice import checkpoint_named
from shotgap.encoders.encoder import Backbone, Encoder
from shotgap.encoders.preprocessing import Preprocessing
from shotgap.encoders.pretrained import load_pretrained
from shotgap.encoders.run_folder import RUN_FILE, load_run
from shotgap.encoders.trials import require_size

DEFAULT_ENCODER = "facebook/dinov2-small"

_FEW_IMAGES = 3

EncoderChoice = str | os.PathLike[str] | nn.Module | None


@runtime_checkable
class Trained(Protocol):
    """What `train` returns. Its path is None if it was trained in memory."""

    path: str | None
    encoder: Encoder

    def __fspath__(self) -> str: ...


def choose_encoder(choice: EncoderChoice, data: Dataset, image_options: ImageOptions, seed: int = 0) -> Encoder:
    if data.images is None:
        return _for_features(choice, data, image_options)
    encoder = _for_images(DEFAULT_ENCODER if choice is None else choice, data, image_options, seed)
    backbone = encoder.backbone
    require(
        backbone, f"{encoder.name} was trained on a feature file, so it takes features. Run {command('embed')} first."
    )
    if backbone and (bands := bands_of(data)):
        backbone.preprocessing = backbone.preprocessing.resizing_with(bands=bands)
    if backbone and data.value_range:
        backbone.preprocessing = _with_value_range(encoder, backbone.preprocessing, data.value_range, image_options)
    if backbone and image_options.region is not None:
        backbone.preprocessing = _with_region(backbone.preprocessing, image_options, data)
    if backbone and image_options.mirror is not None:
        backbone.preprocessing = replace(backbone.preprocessing, mirror=image_options.mirror)
    return encoder


def _with_region(preprocessing: Preprocessing, image_options: ImageOptions, data: Dataset) -> Preprocessing:
    """It is refused now where it suits none of a few images. Decoding names any other that is too small."""
    preprocessing = preprocessing.resizing_with(region=image_options.checked_region())
    causes = []
    for size in (sizes := sizes_of(data, _FEW_IMAGES)):
        try:
            preprocessing.resize_settings.box_in(size)
        except UnreadableImageError as error:
            causes.append(error)
    if sizes and len(causes) == len(sizes):
        raise InputError(f"{option('region')} does not fit the images: in the first, {causes[0]}. It is X,Y,W,H.")
    return preprocessing.resizing_with(region_of=sizes[0] if len(set(sizes)) == 1 else None)


def _with_value_range(
    encoder: Encoder, preprocessing: Preprocessing, value_range: ValueRange, image_options: ImageOptions
) -> Preprocessing:
    """A trained encoder keeps the scale that it learned on, unless the user names another."""
    as_option = option("value_range", value_range)
    if len(encoder.history.learned) and image_options.value_range is None:
        if preprocessing.resize_settings.value_range is None:
            warn(
                f"{encoder.name} has no range of values, so each image is scaled alone. "
                f"For one range, give {as_option}."
            )
        return preprocessing
    note(f"Pixel values are scaled from black to white with {as_option}.")
    return preprocessing.resizing_with(value_range=value_range)


def _stored(choice: EncoderChoice) -> Encoder | None:
    if isinstance(choice, Trained):
        choice = choice.encoder
    if isinstance(choice, Encoder):
        encoder = copy.deepcopy(choice)
        if encoder.backbone:
            encoder.backbone.forget_probes()  # its owner may have changed the weights
        return encoder
    if isinstance(choice, str | os.PathLike) and choice not in built_in_names() and (Path(choice) / RUN_FILE).is_file():
        return load_run(Path(choice))
    return None


def _for_features(choice: EncoderChoice, data: Dataset, image_options: ImageOptions) -> Encoder:
    require(
        image_options == ImageOptions(),
        f"{ImageOptions.listed()} act on images, and these are features. Give them to {command('embed')}.",
    )
    if (stored := _stored(choice)) is not None:
        return stored
    source = data.encoder.get("encoder", "features")
    require(
        choice in (None, "features", source),
        f"These are features already. Leave out {option('encoder')}, or give a RUN trained on features.",
    )
    expects = {key: data.encoder.get(key) for key in ("encoder", "fingerprint", "preprocessing")}
    expects |= {"aliases": data.encoder.get("aliases", []), "width": data.matrix.shape[1]}
    return Encoder(source, None, history=History.of_features(data), expects=expects)


def _for_images(
    choice: str | os.PathLike[str] | nn.Module, data: Dataset, image_options: ImageOptions, seed: int
) -> Encoder:
    if (stored := _stored(choice)) is not None:
        if stored.backbone:
            own = stored.backbone.preprocessing
            stored.backbone.preprocessing = _reframed(own, image_options)
            require_size(stored.backbone, stored.name, own.resize_settings.size)
        return stored
    encoder = _new(choice, data, image_options, seed)
    assert encoder.backbone is not None
    encoder.backbone.preprocessing = encoder.backbone.preprocessing.resizing_with(decoding=DECODING)
    return encoder


def _new(choice: str | os.PathLike[str] | nn.Module, data: Dataset, image_options: ImageOptions, seed: int) -> Encoder:
    resize = image_options.resize or "squash"
    if isinstance(choice, nn.Module):
        encoder = _from_module(choice, ResizeSettings(image_options.image_size or _natural_size(data, 224), resize))
        if encoder.backbone and image_options.image_size:
            weights = next(choice.parameters(), encoder.backbone.mean)
            require_size(encoder.backbone.to(weights.device), encoder.name)
        return encoder
    name = os.fspath(choice)
    if name in built_in_names():
        size = image_options.image_size or _natural_size(data, built_in(name).usual_size)
        with seeded(seed):
            network = built_in_network(name, size)
        return Encoder(
            name, Backbone(network, {"kind": name, "identity": name}, Preprocessing(ResizeSettings(size, resize)))
        )
    if (checkpoint := checkpoint_named(name)) is not None:
        return Encoder(name, load_checkpoint(checkpoint, image_options))
    looks_local = (
        Path(name).is_absolute()
        or name.startswith(".")
        or ("/" in name and Path(name).parent.is_dir() and any(Path(name).parent.glob(f"*/{RUN_FILE}")))
    )
    require(
        Path(name).is_dir() or not looks_local, f"{option('encoder', name)}: there is no such folder. Check the path."
    )
    return Encoder(name, load_pretrained(name, image_options.image_size, resize))


def _reframed(preprocessing: Preprocessing, image_options: ImageOptions) -> Preprocessing:
    old = preprocessing.resize_settings
    size, resize = image_options.image_size or old.size, image_options.resize or old.resize
    crop_from = old.crop_from * size // old.size if old.crop_from and resize == "crop" else None
    return preprocessing.resizing_with(size=size, resize=resize, crop_from=crop_from)


def _natural_size(data: Dataset, most: int) -> int:
    """Small images keep their size."""
    assert data.images is not None
    for row in data.source_rows[:20]:
        try:
            return int(np.clip(max(data.images.open(int(row), most, data.value_range).size), 16, most))
        except UnreadableImageError:
            continue
    return most


def _from_module(module: nn.Module, resize_settings: ResizeSettings) -> Encoder:
    """The user's network gets a copy, so training never changes theirs, and floats from 0 to 1."""
    name = type(module).__name__
    code = hashlib.sha256(repr(module).encode())
    for kind in dict.fromkeys(type(part) for part in module.modules()):
        try:
            if not kind.__module__.startswith("torch."):
                code.update(inspect.getsource(kind.forward).encode())
        except (OSError, TypeError):
            continue
    architecture = {"kind": "module", "name": name, "identity": code.hexdigest()[:16]}
    preprocessing = Preprocessing(resize_settings, mean=(0.0, 0.0, 0.0), std=(1.0, 1.0, 1.0))
    return Encoder(name, Backbone(copy.deepcopy(module), architecture, preprocessing))
