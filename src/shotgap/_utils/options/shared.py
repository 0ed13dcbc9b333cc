"""All the shared options, by name."""

from dataclasses import Field, dataclass, fields
from typing import Any

from shotgap._utils.options.episodes import EpisodeOptions, TransductiveOptions
from shotgap._utils.options.general import GeneralOptions
from shotgap._utils.options.images import ImageOptions
from shotgap._utils.options.inspection import InspectionOptions
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.options.selection import SelectionOptions


@dataclass(frozen=True)
class SharedOption:
    name: str
    default: Any
    help: str
    panel: str
    flag_type: Any  # None where only Python has the option

    @classmethod
    def of(cls, declared: Field[Any], panel: str) -> "SharedOption":
        about = declared.metadata
        flag_type = (about["flag_type"] or declared.type) if about["is_flag"] else None
        return cls(declared.name, declared.default, about["help"], about["panel"] or panel, flag_type)


SHARED = {
    declared.name: SharedOption.of(declared, group.title)
    for group in (
        InspectionOptions,
        ImageOptions,
        SelectionOptions,
        EpisodeOptions,
        TransductiveOptions,
        ReadOptions,
        GeneralOptions,
    )
    for declared in fields(group)
    if declared.metadata
}
