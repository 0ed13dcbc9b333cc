"""train. It also runs under torchrun."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shotgap._utils.hardware import Workers
from shotgap._utils.messages import collected_warnings
from shotgap._utils.options.checked import Options
from shotgap.api.arguments import Device, PathLike, documents_shared_options
from shotgap.data.load import load
from shotgap.encoders.choose import EncoderChoice
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.run_folder import run_name
from shotgap.learners.base import Learner
from shotgap.research.report.train import Run
from shotgap.research.training.gain_over_fit import gain_over_fit
from shotgap.research.training.losses import Discrepancy
from shotgap.research.training.request import Config, RunRequest, TrainingOptions, make_request
from shotgap.research.training.run import train_run
from shotgap.research.training.run_writer import check_run_folder


@documents_shared_options
def train(
    data: Any,
    *,
    out: PathLike | None = None,
    encoder: EncoderChoice = None,
    learner: str | Learner | None = None,
    discrepancy: str | Discrepancy | None = None,
    beta: float | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    init: PathLike | None = None,
    config: Config | None = None,
    finetune: bool = False,
    lora: bool = False,
    overwrite: bool = False,
    image_size: int | None = None,
    resize: str | None = None,
    region: str | Sequence[int] | None = None,
    mirror: bool | None = None,
    labels: Any = None,
    groups: Any = None,
    benchmark: str | None = None,
    class_level: int | None = None,
    group_by: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    images: PathLike | None = None,
    encoding: str | None = None,
    value_range: str | tuple[float, float] | None = None,
    bands: str | Sequence[int] | None = None,
    separate_copies: bool = False,
    min_images: int | None = None,
    skip_bad: bool = False,
    seed: int = 0,
    device: Device = None,
) -> Run:
    """Improve the features by RCD training: an adapter; or the backbone, if built in or with `lora` or `finetune`.

    Args:
        data: A folder with one folder for each class, an archive, a label table or a feature file; or data in memory,
            such as (images, labels) or (features, labels).
        out: The RUN folder. The same call resumes it. Without one, the run stays in memory.
        encoder: A Hugging Face or timm model, a RUN, a .pth file, convnet64, resnet12, pixels, or your own `nn.Module`.
            Default: facebook/dinov2-small.
        learner: The one to train through: pn (the default), rr, lr, lda, package.module:name or a function.
        discrepancy: kl, mse, none, package.module:name or a function.
        beta: Weight of the discrepancy. Default: the recipe's, and also 0.
        epochs: Length of phase 1.
        steps: Length of phase 2.
        init: Reuse this RUN's phase 1.
        config: A dictionary of settings, a TOML file of them, or a packaged recipe's name.
        finetune: Train a pretrained backbone itself, and no adapter.
        lora: Train low-rank updates to a pretrained backbone, and no adapter.
        overwrite: Replace the run that `out` holds.

    Example:
        >>> run = shotgap.train("many_classes", steps=10)
        >>> run.trains, run.held_out
        ('adapter', 'classes')
        >>> shotgap.fit("photos", encoder=run).model.predict("new_photos/nut/050.png")
        ['nut']
    """
    options = Options.among(locals())
    folder = None if out is None else Path(out)
    if folder is not None:
        check_run_folder(folder, overwrite)
    asked = TrainingOptions(
        encoder=encoder,
        image_options=options.images,
        learner=learner,
        discrepancy=discrepancy,
        beta=beta,
        epochs=epochs,
        steps=steps,
        init=None if init is None else Path(init),
        config=config,
        finetune=finetune,
        lora=lora,
        overwrite=overwrite,
        skip_bad=skip_bad,
        seed=seed,
    )
    with collected_warnings() as warnings:
        dataset = load(data, options.reading)
        request = make_request(dataset, folder, asked)
        workers, before = Workers.join(options.device), _untrained(request)
        run, over_fit = train_run(dataset, request, workers), None
        if before is not None and workers.writes:
            over_fit = gain_over_fit(dataset, before, request.encoder, seed, workers.device)
    request.encoder.name = f"{request.encoder.name}, trained" if folder is None else run_name(folder)
    return Run(
        path=None if folder is None else str(folder),
        **run.model_dump(include={"trains", "held_out", "recipe", "chosen", "candidates", "seconds"}),
        over_fit=over_fit,
        encoder=request.encoder,
        warnings=warnings,
    )


def _untrained(request: RunRequest) -> Encoder | None:
    """What `fit` would use without the run. Random weights are no baseline, and a lent phase 1 has replaced its own."""
    encoder = request.encoder
    if request.trains_backbone and (encoder.has_random_weights or request.init is not None):
        return None
    history = encoder.history if request.init is None else None
    return Encoder(encoder.name, copy.deepcopy(encoder.backbone), None, history, encoder.expects)
