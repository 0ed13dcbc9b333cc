"""From the options of `train` to the encoder, recipe and method of a run."""

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shotgap._utils.messages import option, require
from shotgap._utils.options.images import ImageOptions
from shotgap._utils.storage.documents import Json
from shotgap.data.dataset import Dataset
from shotgap.data.omniglot import are_characters
from shotgap.encoders.backbones import trainable_names
from shotgap.encoders.choose import EncoderChoice, choose_encoder
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.run_folder import RUN_FILE, read_run
from shotgap.learners.base import Learner
from shotgap.learners.registry import find_learner, name_of
from shotgap.research.training.characters import announce_mirroring, began_with_mirrors
from shotgap.research.training.losses import Discrepancy, find_discrepancy
from shotgap.research.training.objectives import Method, find_objective
from shotgap.research.training.recipe import KEPT_BY_INIT, RECIPES, Recipe, read_recipe

Config = str | Path | Mapping[str, Any]


@dataclass(frozen=True)
class TrainingOptions:
    """None leaves a setting to the config, and then to the encoder's own recipe."""

    encoder: EncoderChoice = None
    image_options: ImageOptions = ImageOptions()  # noqa: RUF009 (it is frozen)
    learner: str | Learner | None = None
    discrepancy: str | Discrepancy | None = None
    beta: float | None = None
    epochs: int | None = None
    steps: int | None = None
    init: Path | None = None
    config: Config | None = None
    finetune: bool = False
    lora: bool = False
    overwrite: bool = False
    skip_bad: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("beta", "epochs", "steps"):
            value = getattr(self, name)
            require(value is None or 0 <= value < math.inf, f"{option(name, value)} is out of range. Use 0 or more.")
        require(
            not (self.lora and self.finetune),
            f"{option('lora', True)} and {option('finetune', True)} are two ways to train a backbone. Give one.",
        )


@dataclass(frozen=True)
class RunRequest:
    folder: Path | None  # None: the run stays in memory
    encoder: Encoder
    trains_backbone: bool  # else an adapter on its frozen features
    recipe: Recipe
    method: Method
    seed: int = 0
    init: Path | None = None
    overwrite: bool = False
    skip_bad: bool = False


def make_request(data: Dataset, folder: Path | None, options: TrainingOptions) -> RunRequest:
    encoder, kind, kept = (
        _fresh_start(data, options) if options.init is None else _start_from(options.init, data, folder, options)
    )
    recipe = _configured(kind, kept, options)
    if kind != "adapter" and are_characters(data):  # an adapter never sees the pixels
        usual, recipe = recipe, _configured(kind, {"flip": began_with_mirrors(folder, data)} | kept, options)
        announce_mirroring(recipe, usual, data)
    require(recipe.learner != "auto", f"{option('learner', 'auto')} cannot be trained through. Use pn, rr, lr or lda.")
    require(
        not recipe.rank or (kind != "adapter" and options.init is None),
        f"rank = {recipe.rank} is for tuning a backbone afresh. Give {option('lora', True)}, and no {option('init')}.",
    )
    is_flat = encoder.backbone is not None and encoder.backbone.architecture.get("pooling") == "flat"
    require(
        not (is_flat and recipe.small_share and kind != "adapter"),
        f"The width of {encoder.name} changes with the image size, so it cannot train at two. Set small_share = 0.",
    )
    require(kind != "adapter" or not recipe.centre, "centre is for a backbone. An adapter centres through `whitening`.")
    find_objective(recipe.objective)  # refuses before the long work
    own_loss = options.discrepancy if callable(options.discrepancy) else None
    method = Method(
        find_learner(options.learner or recipe.learner),
        own_loss or find_discrepancy(recipe.discrepancy, recipe.temperature, recipe.reverse_kl),
    )
    return RunRequest(
        folder,
        encoder,
        kind != "adapter",
        recipe,
        method,
        options.seed,
        options.init,
        options.overwrite,
        options.skip_bad,
    )


def _kind(encoder: Encoder, from_scratch: bool, finetune: bool) -> str:
    """The name of the packaged recipe that suits the encoder."""
    if from_scratch and encoder.backbone is not None:
        own = str(encoder.backbone.architecture["kind"])
        return own if (RECIPES / f"{own}.toml").is_file() else "paper"
    return "finetune" if finetune else "adapter"


def _fresh_start(data: Dataset, options: TrainingOptions) -> tuple[Encoder, str, Json]:
    encoder = choose_encoder(options.encoder, data, options.image_options, options.seed)
    if encoder.backbone is not None and encoder.adapter is not None and encoder.adapter.only_centres:
        encoder.adapter = None  # the centre of other data, and of weights that may now move
    require(
        encoder.adapter is None,
        f"{encoder.name} has an adapter already. To train it further, give its RUN folder as {option('init')}.",
    )
    require(
        not (options.lora and encoder.has_random_weights),
        f"{encoder.name} has random weights, so all of it needs training. Leave out {option('lora', True)}.",
    )
    kind = "lora" if options.lora else _kind(encoder, encoder.has_random_weights, options.finetune)
    can_train_backbone = data.images is not None and next(encoder.parameters(), None) is not None
    require(
        kind == "adapter" or can_train_backbone,
        f"{option('lora' if options.lora else 'finetune', True)} needs images, and an encoder with weights.",
    )
    return encoder, kind, {}


def _start_from(init: Path, data: Dataset, folder: Path | None, options: TrainingOptions) -> tuple[Encoder, str, Json]:
    require((init / RUN_FILE).is_file(), f"{option('init', init)} is not a RUN folder. Check the path.")
    require(
        folder is None or init.resolve() != folder.resolve(),
        f"{option('init')} and {option('out')} are the same folder. Choose another {option('out')}.",
    )
    require(options.epochs is None, f"{option('init')} reuses that run's phase 1, so leave out {option('epochs')}.")
    earlier, encoder = read_run(init), choose_encoder(init, data, options.image_options)
    require(
        not options.lora and not earlier.recipe.get("rank"),
        f"Low-rank updates are merged into the weights when a run ends, so {option('init')} cannot go back to its "
        f"phase 1. To go on from the finished run, give it as {option('encoder')}.",
    )
    encoder.name = earlier.encoder.name if earlier.encoder else encoder.name
    require(
        options.encoder in (None, encoder.name),
        f"{option('init', init)} was trained from {encoder.name}. Leave out {option('encoder')}.",
    )
    kind = _kind(encoder, encoder.name in trainable_names(), earlier.trains == "backbone")
    ran_with = Recipe().as_json() | earlier.recipe  # a setting that is newer than the run was at its default
    return encoder, kind, {name: ran_with[name] for name in KEPT_BY_INIT}


def _configured(kind: str, kept: Json, options: TrainingOptions) -> Recipe:
    """The encoder's recipe, then the config, then the flags."""

    def layered(discrepancy: str | None) -> Recipe:
        recipe = read_recipe(kind, Recipe(), discrepancy)
        if isinstance(options.config, Mapping):
            return recipe.updated(kept).updated(options.config, "config")
        return (
            recipe.updated(kept)
            if options.config is None
            else read_recipe(options.config, recipe.updated(kept), discrepancy)
        )

    recipe = layered(name_of(options.discrepancy or layered(None).discrepancy))
    flags: dict[str, Any] = {
        "epochs": None if options.epochs is None else operator.index(options.epochs),
        "steps": None if options.steps is None else operator.index(options.steps),
        "learner": options.learner and name_of(options.learner),
        "discrepancy": options.discrepancy and name_of(options.discrepancy),
    }
    if options.beta is not None:
        flags |= {"kl_beta": options.beta, "mse_beta": options.beta, "with_control": False}
    return recipe.updated({name: value for name, value in flags.items() if value is not None}, "The command")
