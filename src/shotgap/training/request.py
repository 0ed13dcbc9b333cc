"""From the options of `train` to the encoder, recipe and method of a run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shotgap.data.collection import Collection
from shotgap.encoders.choose import EncoderChoice, Encoding, choose_encoder
from shotgap.encoders.stored import RUN_FILE
from shotgap.learners.base import Learner
from shotgap.learners.registry import find_learner, name_of
from shotgap.messages import require
from shotgap.storage.documents import read_document
from shotgap.training.losses import Discrepancy, find_discrepancy
from shotgap.training.objectives import Method
from shotgap.training.recipe import Recipe, read_recipe
from shotgap.training.run import RunRequest

Config = str | Path | Mapping[str, Any]

_FROM_SCRATCH = ("convnet64", "resnet12")


@dataclass(frozen=True)
class TrainingOptions:
    """None leaves a setting to the config, and then to the encoder's own recipe."""

    encoder: EncoderChoice = None
    encoding: Encoding = Encoding()  # noqa: RUF009 (it is frozen)
    learner: str | Learner | None = None
    discrepancy: str | Discrepancy | None = None
    beta: float | None = None
    epochs: int | None = None
    steps: int | None = None
    init: Path | None = None
    config: Config | None = None
    finetune: bool = False
    overwrite: bool = False
    skip_bad: bool = False
    seed: int = 0


def make_request(data: Collection, folder: Path, options: TrainingOptions) -> RunRequest:
    init = options.init
    if init is None:
        encoder = choose_encoder(options.encoder, data, options.encoding, options.seed)
        require(
            encoder.adapter is None, f"{encoder.name} has an adapter already. To train it further, give it as --init."
        )
        kind = (
            encoder.name
            if encoder.backbone and encoder.name in _FROM_SCRATCH
            else "finetune"
            if options.finetune
            else "adapter"
        )
        require(
            kind == "adapter"
            or (encoder.backbone and data.images is not None and any(True for _ in encoder.parameters())),
            "--finetune needs images, and an encoder with weights.",
        )
        trains_backbone, recipe = kind != "adapter", read_recipe(kind, Recipe())
    else:
        require((init / RUN_FILE).is_file(), f"--init {init} is not a RUN folder. Check the path.")
        require(init.resolve() != folder.resolve(), "--init and --out are the same folder. Choose another --out.")
        require(options.epochs is None, "--init reuses that run's phase 1, so leave out --epochs.")
        earlier = read_document(init / RUN_FILE)
        encoder = choose_encoder(init, data, options.encoding)
        first_name = earlier["encoder"]["name"]
        require(
            options.encoder in (None, first_name), f"--init {init} was trained from {first_name}. Leave out --encoder."
        )
        encoder.name = first_name
        trains_backbone = earlier["trains"] == "backbone"
        # A stored run names its plug-ins, and those names must never be imported.
        recipe = Recipe().updated(earlier["recipe"], init)
        recipe = replace(recipe, learner="pn", discrepancy="kl", with_control=True)

    recipe = _configured(recipe, options)
    require(recipe.learner != "auto", "--learner auto cannot be trained through. Use pn, rr, lr or lda.")
    own_loss = options.discrepancy if callable(options.discrepancy) else None
    method = Method(
        find_learner(options.learner or recipe.learner),
        own_loss or find_discrepancy(recipe.discrepancy, recipe.temperature, recipe.reverse_kl),
    )
    return RunRequest(
        folder, encoder, trains_backbone, recipe, method, options.seed, init, options.overwrite, options.skip_bad
    )


def _configured(recipe: Recipe, options: TrainingOptions) -> Recipe:
    if isinstance(options.config, Mapping):
        recipe = recipe.updated(options.config, "config")
    elif options.config is not None:
        recipe = read_recipe(options.config, recipe)
    flags: dict[str, Any] = {
        "epochs": options.epochs,
        "steps": options.steps,
        "learner": options.learner and name_of(options.learner),
        "discrepancy": options.discrepancy and name_of(options.discrepancy),
    }
    if options.beta is not None:
        flags |= {"kl_beta": options.beta, "mse_beta": options.beta, "with_control": False}
    return recipe.updated({name: value for name, value in flags.items() if value is not None}, "The command")
