"""A call's shared options, checked and together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from shotgap._utils.options.episodes import EpisodeOptions
from shotgap._utils.options.general import GeneralOptions
from shotgap._utils.options.images import ImageOptions
from shotgap._utils.options.inspection import InspectionOptions
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.options.selection import SelectionOptions

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Options:
    """The shared options, checked, and sorted by the layer that needs them."""

    reading: ReadOptions
    images: ImageOptions
    selection: SelectionOptions
    episodes: EpisodeOptions
    inspection: InspectionOptions
    seed: int
    device: "torch.device"

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """From a function's `locals()`, on its first line."""
        from shotgap._utils.hardware import choose_device

        general = GeneralOptions.among(arguments)
        return cls(
            ReadOptions.among(arguments),
            ImageOptions.among(arguments),
            SelectionOptions.among(arguments),
            EpisodeOptions.among(arguments),
            InspectionOptions.among(arguments),
            general.seed,
            choose_device(general.device),
        )
