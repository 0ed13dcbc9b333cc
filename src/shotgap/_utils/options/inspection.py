"""What an inspector asks of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shotgap._utils.messages import InputError, option, require
from shotgap._utils.options.option_group import OptionGroup, declare

MAX_TILES = 400

RecallChoice = Mapping[str, float] | str | Sequence[str]


@dataclass(frozen=True)
class InspectionOptions(OptionGroup):
    title = "Inspection"

    normal: str | None = declare(None, "The class without defects. Default: the one named like good, ok or healthy.")
    tiles: int | None = declare(
        None, "Look at each photo in about so many tiles, or in none for 0. Default: as many as pay."
    )
    recall: RecallChoice | None = declare(
        None,
        "Find at least this share of a class, such as crack=0.95; or of all defects, with anomaly=0.95.",
        flag_type=list[str] | None,
    )

    def __post_init__(self) -> None:
        require(
            self.tiles is None or (isinstance(self.tiles, int) and 0 <= self.tiles <= MAX_TILES),
            f"{option('tiles', self.tiles)} is out of range. Use 0 to {MAX_TILES}.",
        )
        self.checked_recall()

    def checked_recall(self) -> dict[str, float]:
        """By class."""
        asked = [self.recall] if isinstance(self.recall, str) else self.recall or ()
        way_out = "Give a class and a share between 0 and 1, such as crack=0.95."
        try:
            pairs = asked.items() if isinstance(asked, Mapping) else (one.rsplit("=", 1) for one in asked)
            recall = {str(name): float(share) for name, share in pairs}
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{option('recall')} cannot take {self.recall}. {way_out}") from error
        for name, share in recall.items():
            require(
                0 < share < 1, f"{option('recall')} asks for {share:g} of {name}, which nothing can promise. {way_out}"
            )
        return recall
