"""embed. It also runs under torchrun."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from shotgap._utils.hardware import Workers
from shotgap._utils.messages import collected_warnings, option, require
from shotgap._utils.options.checked import Options
from shotgap._utils.storage.outputs import check_output
from shotgap.api.arguments import PathLike, documents_shared_options
from shotgap.data import leakage
from shotgap.data.features import write_features
from shotgap.data.load import is_path, load
from shotgap.encoders.choose import EncoderChoice, choose_encoder
from shotgap.encoders.embed import adapted, backbone_features
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.inference.predictor import Device
from shotgap.report.embed import Embedding
from shotgap.report.result import DataSummary


@documents_shared_options
def embed(
    data: Any,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    encoder: EncoderChoice = None,
    multi_label: bool = False,
    split: str | None = None,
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
) -> Embedding:
    """Compute the features of every image, labelled or not.

    Args:
        data: A folder with one folder for each class, an archive, a label table or a feature file; or data in memory,
            such as (images, labels) or (features, labels).
        out: Write them to this .npz file. Measuring it equals measuring the images.
        overwrite: Replace a file that shotgap did not write.
        encoder: A Hugging Face or timm model, a RUN, a .pth file, convnet64, resnet12, pixels, or your own `nn.Module`.
            Default: facebook/dinov2-small.
        multi_label: An image may have several labels, or none. Give it to `fit` too.

    Example:
        >>> embedded = shotgap.embed("photos", out="features.npz")
        >>> embedded.features.shape == (36, embedded.width)
        True
    """
    options = Options.among(locals())
    if out is not None:
        require(Path(out).suffix == ".npz", f"{option('out', out)} must end in .npz.")
        is_input = is_path(data) and Path(data).resolve() == Path(out).resolve()
        require(not is_input, f"{option('out')} would replace DATA. Choose another name.")
        check_output(Path(out), overwrite)
    workers = Workers.join(options.device)
    with collected_warnings() as warnings:
        dataset = load(data, options.reading, "optional")
        chosen = choose_encoder(encoder, dataset, options.images, options.seed)
        dataset = replace(
            leakage.select_part(dataset, split, [chosen.history]), part_of_class_split=dataset.has_class_split
        )
        if out is not None:
            use_intermediate_layers(chosen, dataset)
        dataset = adapted(backbone_features(dataset, chosen, workers, options.reading.skip_bad), chosen, workers.device)
    if out is not None and workers.writes:
        write_features(dataset, Path(out))
    workers.wait()
    return Embedding(
        path=None if out is None else os.fspath(out),
        data=DataSummary.of(dataset, split),
        encoder=chosen.name,
        width=dataset.matrix.shape[1],
        features=dataset.matrix,
        labels=dataset.labels,
        paths=dataset.paths,
        collection=replace(dataset, layout="features", images=None, from_folders=False, is_fixed_episode=False),
        warnings=warnings,
    )
