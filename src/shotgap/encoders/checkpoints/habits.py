"""What a checkpoint does not hold: how its repository prepares the images, and pools the last maps."""

import re
from collections.abc import Mapping
from typing import Any

from shotgap.data.resizing import ResizeSettings
from shotgap.encoders.checkpoints.layouts import FEAT, METAOPTNET, RFS
from shotgap.encoders.preprocessing import Preprocessing

MINI, TIERED = "mini-imagenet", "tiered-imagenet"

_CIFARS = ("cifar-fs", "fc100")
TRAINED_ON = {FEAT: (MINI, TIERED, "cub"), RFS: (MINI, TIERED, *_CIFARS), METAOPTNET: (MINI, TIERED, *_CIFARS)}


def _shares(*levels: float) -> tuple[float, ...]:
    return tuple(level / 255 for level in levels)


# Each is a mean and a standard deviation.
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_MINI_IMAGENET = _shares(120.39586422, 115.59361427, 104.54012653), _shares(70.68188272, 68.27635443, 72.54505529)
_RFS_CROPPED = _shares(125.3, 123.0, 113.9), _shares(63.0, 62.1, 66.7)
_CIFAR = {
    RFS: ((0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761)),
    METAOPTNET: (_shares(129.37731888, 124.10583864, 112.47758569), _shares(68.20947949, 65.43124043, 70.45866994)),
}
_RFS_CROPS = {"B": 84, "C": 80}  # by its --transform


def pooling_of(repository: str, network: str) -> str:
    if repository == METAOPTNET:
        return "flat"
    return "max" if (repository, network) == (FEAT, "conv4") else "mean"


def data_set_in(arguments: Mapping[str, Any], repository: str) -> str | None:
    """Each script has its own spelling, such as miniImageNet or TieredImagenet."""

    def plain(name: object) -> str:
        return re.sub("[-_]", "", str(name).lower())

    return next((name for name in TRAINED_ON[repository] if plain(name) == plain(arguments.get("dataset"))), None)


def preprocessing_of(repository: str, network: str, data_set: str, arguments: Mapping[str, Any]) -> Preprocessing:
    """As the repository tests."""
    if data_set in _CIFARS:
        return Preprocessing(ResizeSettings(32), *_CIFAR[repository])
    # All three feed tiered-ImageNet's .npz files as they are, and shotgap reads those as blue first.
    bgr = data_set == TIERED
    if repository == RFS and (size := _RFS_CROPS.get(str(arguments.get("transform")))):
        return Preprocessing(_centre(size), *_RFS_CROPPED, bgr=bgr)
    resize_settings = _centre(84) if repository == FEAT and data_set != TIERED else ResizeSettings(84)
    statistics = _IMAGENET if (repository, network) == (FEAT, "conv4") else _MINI_IMAGENET
    return Preprocessing(resize_settings, *statistics, bgr=bgr)


def _centre(size: int) -> ResizeSettings:
    return ResizeSettings(size, "crop", "bilinear", crop_from=92)
