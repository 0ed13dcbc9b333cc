"""load and predict. Whatever needs torch is imported where it is used, since an ONNX file does without."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shotgap._utils.extras import needing_full_install
from shotgap._utils.messages import collected_warnings, count, in_a_list, note, option, require, warn
from shotgap._utils.options.episodes import TransductiveOptions
from shotgap._utils.options.general import GeneralOptions
from shotgap._utils.options.read import ReadOptions
from shotgap._utils.storage.outputs import check_output, keep_receipt
from shotgap.api.arguments import (
    Device,
    ModelChoice,
    PathLike,
    as_model,
    as_predictor,
    documents_shared_options,
    is_onnx,
)
from shotgap.data import load as loading
from shotgap.data.dataset import Dataset
from shotgap.data.photo_files import name_in_table
from shotgap.data.table_paths import path_in_table
from shotgap.data.text import writing_csv
from shotgap.inference import prediction
from shotgap.inference.answers import AnswerBatch
from shotgap.inference.channels import in_rgb
from shotgap.inference.exported import ExportedModel
from shotgap.inference.heat_map_files import HeatMapFolder
from shotgap.inference.journal import journal_beside
from shotgap.inference.long_runs import Team, long_answers
from shotgap.inference.normal_class import ANOMALY
from shotgap.inference.pictures import MOST_PICTURES, Picture
from shotgap.inference.predictor import Predictor
from shotgap.inference.sorter import Sorter, check_destination
from shotgap.report.gallery import Gallery, check_labelled
from shotgap.report.predict import Predictions, Sorted, caption_of, files_made

if TYPE_CHECKING:
    from torch import nn

    from shotgap.encoders.encoder import Encoder
    from shotgap.model.model import Model


def load(path: PathLike, *, module: "nn.Module | None" = None) -> "Model | ExportedModel | Encoder":
    """Open a MODEL folder, an ONNX file or a RUN once, to use many times. A RUN gives an encoder.

    Args:
        path: A folder that `fit`, `Model.save` or `train` made, or a file that `export` made.
        module: For a folder made from your own network: a network of the same kind, to fill with the stored weights.

    Example:
        >>> fitted = shotgap.fit("photos", out="model")
        >>> shotgap.load("model").predict("new_photos/bolt/050.png")
        ['bolt']
    """
    if is_onnx(path):
        return ExportedModel(Path(path))
    with needing_full_install("Any model but an .onnx file"):
        from shotgap.encoders.run_folder import RUN_FILE, load_run

    return load_run(Path(path), module) if (Path(path) / RUN_FILE).is_file() else as_model(path, module)


@documents_shared_options
def predict(
    model: ModelChoice,
    inputs: Any,
    *,
    out: PathLike | None = None,
    top: int = 1,
    min_confidence: float = 0.0,
    reject_unfamiliar: bool = False,
    false_alarms: float | None = None,
    sort_into: PathLike | None = None,
    report: PathLike | None = None,
    heat_maps: PathLike | None = None,
    labelled: Any = None,
    channel_order: str = "rgb",
    overwrite: bool = False,
    distributed: bool = False,
    transductive: bool = False,
    method: str = TransductiveOptions.method,
    path_column: str | None = None,
    images: PathLike | None = None,
    encoding: str | None = None,
    seed: int = 0,
    device: Device = None,
) -> Predictions:
    """Label images, each with a confidence and an `unfamiliar` flag. For the labels alone, see `Model.predict`.

    Args:
        model: A `Model`, what `fit` returned, a MODEL folder, or an ONNX file that `export` made.
        inputs: One image or several, in memory or as files, folders, archives, tables or feature files.
        out: Stream the rows to this CSV file, or to standard output for "-", and keep none. A file's paths
            start at its own folder, as in any label table. After a kill, the same call goes on where that one was.
        top: How many labels to give for each image.
        min_confidence: Leave the label blank below this confidence.
        reject_unfamiliar: Leave the label of an unfamiliar image blank.
        false_alarms: The false-positive rate of the `unfamiliar` flag: the share of known classes' images that get it.
            Default: 0.025.
        sort_into: Copy the photos into class folders here, with the unfamiliar and doubtful ones apart. Those are the
            ones below `min_confidence`, or else below 0.8. No file is overwritten.
        report: Write an HTML gallery, doubtful first, of each photo beside the nearest labelled ones.
        heat_maps: Write each photo with its heat map drawn on it, as a PNG in this folder. No file is overwritten.
        labelled: For `report`: the photos that the model was fitted on, if they have moved or that was on another
            machine.
        channel_order: Of arrays and tensors: rgb, or bgr as OpenCV gives them.
        overwrite: Replace a file that shotgap did not write, or that has changed since.
        distributed: Share the images with torchrun's other processes, which must all make this same call. The first
            one writes, and has the predictions. The command does so by itself.

    Example:
        >>> first = shotgap.predict(shotgap.fit("photos"), "new_photos", top=2).predictions[0]
        >>> first.label, first.confidence > first.runners_up[0].confidence
        ('bolt', True)
    """
    GeneralOptions.among(locals())  # refuses bad values
    reading = ReadOptions.among(locals())
    rules = prediction.DecisionRules(top, min_confidence, reject_unfamiliar, false_alarms)
    check_labelled(labelled, report)
    team, with_heat = _team(model, device) if distributed else Team(device), report is not None or heat_maps is not None
    if team.rank > 0:  # it only answers its share
        out = sort_into = report = heat_maps = None
    _check_outputs(inputs, out, report, {"sort_into": sort_into, "heat_maps": heat_maps}, overwrite)
    tally: Counter[str] = Counter()
    kept: list[prediction.Prediction] = []
    pictures: list[Picture] = []
    with collected_warnings() as warnings:
        classifier = as_predictor(model, needs_flag=rules.needs_flag)
        require(
            not (classifier.is_multi_label and (top > 1 or transductive)),
            f"{option('top')} and {option('transductive')} are for one label to an image. "
            "A multi-label model gives the probability of every label.",
        )
        rules = rules.for_model(classifier)
        drawn = None if heat_maps is None else HeatMapFolder(Path(heat_maps), loading.as_paths(inputs) or [])
        inputs = in_rgb(inputs, channel_order, classifier.resize_settings, classifier.width, reading)
        refined = _refined(classifier, inputs, reading, team.device, transductive, method, with_heat)
        value_range = classifier.resize_settings.value_range if classifier.resize_settings else None
        sorter = None if sort_into is None else Sorter(Path(sort_into), classifier.classes, value_range)
        gallery = None if report is None else Gallery(classifier, rules, labelled, reading)

        table = None if out is None or str(out) == "-" else Path(out)
        by_label = classifier.classes if classifier.is_multi_label else ()
        columns = prediction.Columns(rules.top, transductive, bool(classifier.normal), drawn is not None, by_label)
        with ExitStack() as stack:
            journal, file = None, out
            if table is not None:
                journal, file = stack.enter_context(journal_beside(table, f"{classifier.fingerprint()} {with_heat}"))
            write = None if file is None else stack.enter_context(writing_csv(Path(file), columns.header()))
            for batch in refined or long_answers(classifier, inputs, reading, with_heat, team, journal):
                mapped = batch if drawn is None else classifier.with_heat_maps(batch, team.device)
                cases = list(prediction.predicted_images(mapped, classifier, rules))
                for case in cases:
                    row = _as_written(batch.data, case, table, drawn)
                    tally.update(kind for kind, is_so in _counted_as(row, rules).items() if is_so)
                    if write is not None:
                        write(columns.cells(row))
                    elif team.rank == 0:
                        kept.append(row)
                        if case.guess is not None and len(pictures) < MOST_PICTURES:
                            pictures.append(Picture.of(batch.data, case.row, caption_of(case)))
                for use in filter(None, [sorter, gallery]):
                    use.add(batch.data, cases)
        if table is not None:
            keep_receipt(table)
        if tally["unreadable"]:
            warn(f"{count(tally['unreadable'], 'image')} could not be read; each has a row marked unreadable.")
        if not (calibrated := classifier.calibrated and not transductive):
            warn("The confidence is uncalibrated: it ranks the predictions, and is no probability.")
        shown = 0 if gallery is None or report is None else gallery.write(Path(report), [], warnings)
    result = Predictions(
        path=None if out is None else os.fspath(out),
        **{name: tally[name] for name in ("images", "abstained", "unfamiliar", "unreadable", "rejected")},
        anomalies=tally["anomalies"] if classifier.is_detector else None,
        calibrated=calibrated,
        transductive=transductive,
        predictions=kept if out is None and team.rank == 0 else None,
        sorted=None if sorter is None else Sorted(str(sort_into), **sorter.tally, sure_from=rules.sure_from),
        report=None if report is None else os.fspath(report),
        heat_maps=None if heat_maps is None else os.fspath(heat_maps),
        labelled_in_report=shown,
        pictures=pictures,
        warnings=warnings,
    )
    if str(out) == "-":  # the rows take the place of the summary
        for sentence in files_made(result):
            note(sentence)
    return result


def _check_outputs(
    inputs: Any, out: PathLike | None, report: PathLike | None, folders: dict[str, PathLike | None], overwrite: bool
) -> None:
    places = [Path(one).resolve() for one in (out, report, *folders.values()) if one is not None]
    require(
        len(set(places)) == len(places),
        f"{in_a_list([option(name) for name in ('out', *folders, 'report')])} each need a name of their own.",
    )
    if out is not None and str(out) != "-":
        check_output(Path(out), overwrite)
    for keyword, folder in folders.items():
        if folder is not None:
            check_destination(Path(folder), loading.as_paths(inputs) or [], keyword)
    if report is not None:
        check_output(Path(report), overwrite, "report")


def _team(model: ModelChoice, device: Device) -> Team:
    with needing_full_install("Working together under torchrun"):
        from shotgap._utils.hardware import Workers, choose_device

    workers = Workers.join(choose_device("cpu" if is_onnx(model) else device))
    return Team(device if is_onnx(model) else workers.device, workers.rank, workers.size, workers.gather)


def _refined(
    model: Predictor,
    inputs: Any,
    reading: ReadOptions,
    device: Device,
    transductive: bool,
    method: str,
    with_heat: bool,
) -> Iterator[AnswerBatch] | None:
    """The transductive answers, if those are asked for."""
    if not transductive and method == TransductiveOptions.method:
        return None
    require(
        not isinstance(model, ExportedModel),
        f"{option('transductive')} and {option('method')} refit the classifier, which an ONNX file cannot. "
        "Give the MODEL folder.",
    )
    from shotgap.learners.transductive import find_refiner
    from shotgap.model.forks import on_one_thread_if_forked
    from shotgap.model.transductive import refined_answers

    find_refiner(method)  # refuses an unknown one
    if not transductive:
        return None
    return on_one_thread_if_forked(refined_answers(as_model(model), inputs, reading, device, method, with_heat))


def _as_written(
    data: Dataset, case: prediction.PredictedImage, table: Path | None, drawn: HeatMapFolder | None
) -> prediction.Prediction:
    """With its heat map drawn, and with paths that start at the folder of any table."""
    row = case.prediction if table is None else replace(case.prediction, path=name_in_table(data, case.row, table))
    if drawn is None or case.heat_map is None:
        return row
    file = drawn.add(data, case.row, case.heat_map)
    return replace(row, heat_map=path_in_table(file.absolute(), table.absolute().parent) if table else str(file))


def _counted_as(row: prediction.Prediction, rules: prediction.DecisionRules) -> dict[str, bool]:
    is_unsure = row.confidence is not None and row.confidence < rules.min_confidence
    return {
        "images": True,
        "anomalies": row.label == ANOMALY,
        "unfamiliar": bool(row.unfamiliar),
        "unreadable": row.error is not None,
        "abstained": is_unsure,
        "rejected": rules.reject_unfamiliar and bool(row.unfamiliar),
    }
