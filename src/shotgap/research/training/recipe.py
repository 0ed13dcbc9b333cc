"""Every setting of a training run, and the TOML files that hold sets of them."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError
from pydantic.dataclasses import dataclass

from shotgap._utils.messages import InputError, first_few, option, require
from shotgap._utils.storage.documents import Json
from shotgap.data.text import read_text

RECIPES = Path(__file__).parent / "recipes"

# What a run takes over from the run that lends it phase 1.
KEPT_BY_INIT = (
    *("objective", "epochs", "batch_size", "rate", "weight_decay", "shift", "head_scale", "small_size", "small_share"),
    *("whitening", "optimizer", "flip", "views", "validation_way", "validation_images", "validation_episodes"),
    *("rotation", "mixup", "averaging", "distillation", "cpu_bfloat16", "centre"),
)

AtLeastTwo = Annotated[int, Field(ge=2)]
Share = Annotated[float, Field(ge=0, le=1)]
Shrinkages = Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], Field(strict=False)]  # TOML has only lists


@dataclass(frozen=True, config=ConfigDict(strict=True, extra="forbid", allow_inf_nan=False))
class Recipe:
    """The defaults follow the paper. docs/research/training.md says what each setting does."""

    # Phase 1
    objective: str = "supervised"
    epochs: NonNegativeInt = 24
    batch_size: AtLeastTwo = 64
    rate: NonNegativeFloat = 0.08
    weight_decay: NonNegativeFloat = 5e-4
    shift: Share = 0.1
    head_scale: NonNegativeFloat = 1.0
    small_size: NonNegativeInt = 0
    small_share: Share = 0.0
    whitening: Shrinkages = ()
    rotation: Share = 0.0
    mixup: NonNegativeFloat = 0.0
    averaging: Share = 0.0
    distillation: NonNegativeFloat = 0.0

    # Phase 2
    steps: NonNegativeInt = 400
    learner: str = "pn"
    discrepancy: str = "kl"
    kl_beta: NonNegativeFloat = 0.1
    mse_beta: NonNegativeFloat = 1.0
    with_control: bool = True
    temperature: PositiveFloat = 4.0
    reverse_kl: bool = False
    way: AtLeastTwo = 5
    shot: PositiveInt = 1
    query: PositiveInt = 11
    episodes_per_step: PositiveInt = 1
    tuning_rate: NonNegativeFloat = 0.003
    tuning_weight_decay: NonNegativeFloat = 1e-3
    tuning_shift: Share = 0.1
    supervised_weight: NonNegativeFloat = 0.0
    freeze_batch_norm: bool = False
    refit_head: bool = False
    h_star: Literal["head", "learner"] = "head"

    # Both phases
    optimizer: Literal["sgd", "adam", "muon"] = "sgd"
    cpu_bfloat16: bool = False
    flip: bool = True
    centre: bool = False
    views: bool = False
    rank: NonNegativeInt = 0

    # Choosing the checkpoint
    validations: PositiveInt = 4
    validation_way: AtLeastTwo = 5
    validation_images: AtLeastTwo = 200
    validation_episodes: AtLeastTwo = 2000

    def __post_init__(self) -> None:
        require(not self.small_share or self.small_size >= 16, "small_share needs a small_size of 16 or more.")
        require(self.averaging or not self.distillation, "distillation learns from the average, so it needs averaging.")

    def as_json(self) -> Json:
        return asdict(self) | {"whitening": list(self.whitening)}

    @property
    def betas(self) -> list[float]:
        """The weight of the discrepancy in each pass of phase 2."""
        beta = {"none": 0.0, "mse": self.mse_beta}.get(self.discrepancy, self.kl_beta)
        return [beta, 0.0] if beta and self.with_control else [beta]

    @property
    def small_epochs(self) -> int:
        return round(self.small_share * self.epochs)

    def cost_of_first(self, epochs: float, image_size: int) -> float:
        """In epochs at full size. The time goes with the number of pixels."""
        small = min(epochs, self.small_epochs)
        return small * (self.small_size / image_size) ** 2 + epochs - small

    def updated(self, changes: Mapping[str, Any], origin: object = "The recipe") -> "Recipe":
        known = [field.name for field in fields(self)]
        unknown = sorted(changes.keys() - set(known))
        require(
            not unknown, f"{origin} has unknown settings: {first_few(unknown)}. The settings are {', '.join(known)}."
        )
        try:
            return replace(self, **changes)
        except ValidationError as error:
            first = error.errors()[0]
            if not first["loc"]:
                raise InputError(f"{origin}: {first['ctx']['error']}") from error
            name = str(first["loc"][0])
            raise InputError(f"{origin} sets {name} = {changes[name]!r}. {first['msg']}.") from error


def read_recipe(source: str | Path, start: Recipe, discrepancy: str | None = None) -> Recipe:
    """Apply a TOML file, or a packaged recipe by name.

    Its `base` lists the packaged recipes to apply first. A table [kl], [mse] or [none] holds for that discrepancy only.
    """
    packaged = {file.stem: file for file in sorted(RECIPES.glob("*.toml"))}
    path = packaged.get(str(source), Path(source))
    require(
        path.is_file(),
        f"{option('config', source)} is neither a file nor one of the packaged recipes: {', '.join(packaged)}.",
    )
    try:
        settings = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    bases = settings.pop("base", [])
    tables = {name: settings.pop(name) for name in ("kl", "mse", "none") if isinstance(settings.get(name), dict)}
    discrepancy = discrepancy or str(settings.get("discrepancy", start.discrepancy))
    for base in bases if isinstance(bases, list) else [bases]:
        require(str(base) in packaged, f"{path} has base = {base!r}. Use one of {', '.join(packaged)}.")
        start = read_recipe(base, start, discrepancy)
    return start.updated(settings | tables.get(discrepancy, {}), path)
