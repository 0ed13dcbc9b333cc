"""export."""

import os
from pathlib import Path
from typing import Any

from shotgap._utils.hardware import choose_device
from shotgap._utils.messages import collected_warnings, option, require
from shotgap._utils.options.general import GeneralOptions
from shotgap._utils.options.read import ReadOptions
from shotgap.api.arguments import (
    Device,
    ModelChoice,
    PathLike,
    as_model,
    documents_shared_options,
)
from shotgap.data import load as loading
from shotgap.data.class_names import spelt_as
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.model.export import check_onnx_path, export_onnx
from shotgap.model.quantization_cost import EvaluationSet
from shotgap.report.export import Export


@documents_shared_options
def export(
    model: ModelChoice,
    *,
    out: PathLike,
    int8: bool = False,
    data: Any = None,
    thumbnails: bool = False,
    all_outputs: bool = False,
    opencv: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    device: Device = None,
) -> Export:
    """Write a whole model as one ONNX file, and check it with onnxruntime.

    Args:
        model: A `Model`, what `fit` returned, or a MODEL folder.
        out: The .onnx file. Weights past 2 GB go into a second file beside it.
        int8: Make the networks smaller and quicker with weights of eight bits, and measure what that costs.
        data: Labelled photos to measure `int8` on, or to take `thumbnails` from. Default: those that the model was
            fitted on, if they still lie where they did on this machine.
        thumbnails: Put small copies of some labelled photos, and their names, in the file, for galleries elsewhere.
        all_outputs: Declare `unfamiliar`, `distance`, `nearest` and `logits` as outputs too, for other programs.
        opencv: Write a graph that OpenCV 4's `dnn` can load. It takes one image at a time, and has no heat maps or
            nearest photos.
        overwrite: Replace a file that shotgap did not write.

    Example:
        >>> shotgap.export(shotgap.fit("photos"), out="model.onnx").metadata["classes"]
        ['bolt', 'nut', 'washer']
    """
    GeneralOptions.among(locals())  # refuses bad values

    choose_device(device)
    require(
        int8 or thumbnails or data is None,
        f"{option('data')} is for {option('int8')} and {option('thumbnails')}. Give one of them, or leave it out.",
    )
    require(
        not (opencv and (int8 or thumbnails)),
        f"OpenCV 4 runs no int8, and its graph finds no nearest photos. With {option('opencv', True)}, "
        f"leave out {option('int8')} and {option('thumbnails')}.",
    )
    check_onnx_path(Path(out), overwrite)
    with collected_warnings() as warnings:
        classifier = as_model(model)
        reading = classifier.reading_as_fitted(ReadOptions())
        photos = None if data is None else spelt_as(loading.load(data, reading), classifier.classes)
        exemplar_photos = ExemplarPhotos(classifier)
        if photos is not None:
            exemplar_photos.look_in(photos)
        evaluation_set = EvaluationSet.of(classifier, photos, exemplar_photos) if int8 else None
        written = export_onnx(
            classifier,
            Path(out),
            exemplar_photos,
            int8_measured_on=evaluation_set,
            thumbnails=thumbnails,
            all_outputs=all_outputs,
            opencv=opencv,
        )
    return Export(
        path=os.fspath(out),
        metadata=written.description.summary(),
        largest_difference=written.largest_difference,
        weights_path=None if written.weights_file is None else os.fspath(written.weights_file),
        thumbnails=sum(bool(one.thumbnail) for one in written.description.album),
        int8=written.int8,
        warnings=warnings,
    )
