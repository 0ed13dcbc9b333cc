"""label."""

import logging
import os
import sys
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from threading import Thread

import numpy as np

from shotgap._utils.http import listen
from shotgap._utils.messages import collected_warnings, command_line, first_few, logger, note, option, require, silenced
from shotgap._utils.options.checked import Options
from shotgap.api.arguments import Device, PathLike, documents_shared_options
from shotgap.api.command_words import as_word, flag_words
from shotgap.api.fit import fit
from shotgap.data import archives, leakage
from shotgap.data.dataset import UNLABELLED, Array, Dataset
from shotgap.data.load import as_paths, load
from shotgap.data.several_paths import read_paths
from shotgap.encoders.choose import EncoderChoice
from shotgap.encoders.probe import use_intermediate_layers
from shotgap.encoders.text import reads_text
from shotgap.inference.inputs import check_takes
from shotgap.labelling.labeller import Labeller
from shotgap.labelling.named_guesses import NamedGuesses
from shotgap.labelling.photos import gather_photos
from shotgap.labelling.saving import ModelSaver
from shotgap.labelling.server import serving
from shotgap.labelling.table import LabelTable, claimed_table
from shotgap.model.folder import check_model_folder
from shotgap.pipeline.from_names import checked_classes, meaningless, model_from_names
from shotgap.pipeline.search_space import check_effort, search_space_for
from shotgap.report.fit import Fit
from shotgap.report.label import Labelling

_FOR_IMAGES = ("image_size", "resize", "region", "mirror", "value_range", "bands")
_FOR_FIT = (*_FOR_IMAGES, "multi_label", "class_level", "group_by", "seed", "device")
_ABOUT_TABLES = ("path_column", "label_column", "images", "encoding")


@documents_shared_options
def label(
    unlabelled: PathLike,
    *,
    labelled: PathLike | Sequence[PathLike] | None = None,
    classes: str | Sequence[str] | None = None,
    multi_label: bool = False,
    out: PathLike = "labels.csv",
    model: PathLike | None = None,
    port: int = 0,
    no_browser: bool = False,
    effort: str = "normal",
    thumbnails: bool = False,
    encoder: EncoderChoice = None,
    image_size: int | None = None,
    resize: str | None = None,
    region: str | Sequence[int] | None = None,
    mirror: bool | None = None,
    class_level: int | None = None,
    group_by: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    images: PathLike | None = None,
    encoding: str | None = None,
    value_range: str | tuple[float, float] | None = None,
    bands: str | Sequence[int] | None = None,
    seed: int = 0,
    device: Device = None,
) -> Labelling:
    """Label photos in the browser, with a model that learns as you go. It returns on Ctrl+C, or the page's Close.

    Args:
        unlabelled: The pool: a folder of photos, or a table that lists them.
        labelled: Photos that have labels already: a folder with one folder for each class or a label table, or a list.
        classes: The classes to start with, such as cat,dog, in the order of their keys. The first photos are guessed
            from these names, by an encoder that reads text.
        multi_label: A photo may have several labels, or none. A key then gives or takes away one label.
        out: The table that every label is saved in at once. If it exists, the work goes on from it.
        model: The MODEL folder that the page saves. Default: `model`, beside `out`.
        port: The port on 127.0.0.1. Default: a free one.
        no_browser: Only print the address.
        effort: That of the saved model, as for `fit`. quick also embeds the pool four times as fast.
        thumbnails: Put small copies of some labelled photos, and their names, in the model, for galleries elsewhere.
        encoder: A Hugging Face or timm model, a RUN, a .pth file, convnet64, resnet12, pixels, or your own `nn.Module`.
            Default: facebook/dinov2-small.

    Example:
        >>> shotgap.label("new_photos", labelled="photos", out="labels.csv").classes
        {'bolt': 12, 'nut': 12, 'washer': 12}
    """
    arguments = dict(locals())
    options = Options.among(arguments)
    check_effort(effort)
    pools, sources = _on_disk(unlabelled), [] if labelled is None else _on_disk(labelled)
    _check_apart(Path(out), pools, sources)
    folder = Path(out).parent / "model" if model is None else Path(model)
    check_model_folder(folder, overwrite=True, keyword="model")

    def fit_model(data: Dataset, overwrite: bool) -> Fit:
        shared = {name: arguments[name] for name in _FOR_FIT if name not in ("class_level", "group_by")}
        shared |= {"effort": effort, "encoder": encoder, "thumbnails": thumbnails}
        return fit(data, out=folder, overwrite=overwrite, skip_bad=True, **shared)

    def fit_command(has_answers: bool, has_model: bool) -> str:
        data = dict.fromkeys([*sources, Path(out)]) if has_answers or not sources else sources
        words = ["shotgap", "fit", *map(as_word, data), "--out", as_word(folder), *["--overwrite"] * has_model]
        words += ["--encoder", os.fspath(encoder)] if isinstance(encoder, str | Path) else []
        words += [] if effort == "normal" else ["--effort", effort]
        return command_line([*words, *flag_words(arguments, ("thumbnails", *_FOR_FIT, *_ABOUT_TABLES))])

    saver, names = ModelSaver(folder, fit_model, fit_command), [] if classes is None else checked_classes(classes)
    with claimed_table(Path(out), encoding, multi_label) as table, listen(port) as listener:
        with collected_warnings() as warnings:
            labeller = _labeller(pools, sources, table, saver, names, effort, encoder, options)
        with _without_notes(), serving(labeller, listener) as address, suppress(KeyboardInterrupt):
            print(f"Label at {address}\nEvery label is saved at once. Ctrl+C ends it.", file=sys.stderr, flush=True)
            if not no_browser:
                Thread(target=webbrowser.open, args=(address,), daemon=True).start()  # some browsers never return
            while not labeller.stopping.wait(0.5):  # Windows interrupts no endless wait
                pass
        table.restore_if_deleted()
        status = labeller.status()
    return Labelling(
        path=os.fspath(out) if table.rows else None,
        classes=dict(sorted((one.name, one.size) for one in status.classes if one.size)),
        skipped=status.skipped,
        in_no_class=status.in_no_class,
        model_path=None if saver.fitted is None else saver.fitted.path,
        command=status.saving.command,
        warnings=warnings,
    )


def _labeller(
    unlabelled: list[Path],
    sources: list[Path],
    table: LabelTable,
    saver: ModelSaver,
    classes: list[str],
    effort: str,
    encoder: EncoderChoice,
    options: Options,
) -> Labeller:
    pool = load(unlabelled, replace(options.reading, class_level=None, label_column=None), "ignored")
    brought = test_part = None
    if sources:
        whole = load(sources, options.reading)
        brought = leakage.rows_to_fit(whole, None, [])
        test_part = whole.select(~np.isin(whole.splits, brought.splits))
        pool = pool.select(~np.isin(pool.digests, _set_aside(sources, brought, options)))
        require(len(pool), f"Every photo of the pool has an answer in {option('labelled')}. Give other photos.")
    photos = gather_photos(pool, brought, table, options.seed, test_part)
    # The pool is seen by one encoder, which reads all its layers however large the pool is.
    one_photo = photos.data.select(np.arange(1))
    space = search_space_for(one_photo, options, "quick" if effort == "quick" else "normal", encoder)
    first = use_intermediate_layers(space.encoders[0], one_photo)
    photos = replace(photos, data=check_takes(photos.data, first.resize_settings))  # a RUN brings its own bands
    named = _named_guesses(classes, encoder if classes and reads_text(first) else None, options)
    return Labeller(photos, table, first, saver, options.seed, options.device, classes, named)


def _named_guesses(classes: list[str], encoder: EncoderChoice, options: Options) -> NamedGuesses | None:
    if not classes or options.reading.multi_label:
        return None
    if useless := meaningless(classes, None, None):
        note(f"{first_few(useless)} says nothing of what a photo shows, so the guesses wait for your first labels.")
        return None
    # The size that was asked for is that of the pool's encoder.
    images = options.images if encoder else replace(options.images, image_size=None)
    model = model_from_names(sorted(classes), None, encoder, replace(options, images=images))
    return NamedGuesses(model, options.device)


def _set_aside(sources: list[Path], brought: Dataset, options: Options) -> Array:
    """The digests of the photos that have an answer and are not learned from: test photos, and those of no class."""
    with silenced():  # `load` has said it all
        every = read_paths(sources, options.reading, "required")
    return np.setdiff1d(every.digests[every.labels != UNLABELLED], brought.digests)


def _on_disk(data: object) -> list[Path]:
    paths = as_paths(data) or []
    require(paths, "Labelling needs image files, to show them and to name them in a table. Give a folder of them.")
    require(
        not any(path.is_file() and archives.is_archive(path) for path in paths),
        "A label table cannot point into an archive. Unpack it, and give the folder.",
    )
    return paths


def _check_apart(out: Path, pools: list[Path], sources: list[Path]) -> None:
    """The next start must read the same data, whatever has been saved in the table."""
    for pool in pools:
        require(
            pool.resolve() != out.resolve(), f"{out} lists the pool. Choose another {option('out')} for the labels."
        )
    for source in sources:
        require(
            source.resolve() not in out.resolve().parents,
            f"{out} would lie in {source}, where a table outranks the names of the class folders. "
            f"Choose an {option('out')} outside it.",
        )


@contextmanager
def _without_notes() -> Iterator[None]:
    """The page shows the progress, and the address should stay in sight."""
    level = logger.level
    logger.setLevel(max(logger.getEffectiveLevel(), logging.WARNING))
    try:
        yield
    finally:
        logger.setLevel(level)
