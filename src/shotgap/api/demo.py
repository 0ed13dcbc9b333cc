"""demo: the main job from end to end, or the paper's, on data that is drawn on the spot."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shotgap._utils.messages import InputError, collected_warnings, command, count, note, warn
from shotgap._utils.options.checked import Options
from shotgap._utils.storage.atomic import check_unused, check_writable, naming_full_disk, write_text
from shotgap.api.arguments import Device, PathLike, documents_shared_options
from shotgap.api.diagnose import diagnose
from shotgap.api.diagnosis import Diagnosis
from shotgap.api.export import export
from shotgap.api.predict import predict
from shotgap.api.train import train
from shotgap.data.drawn_parts import PARTS, draw_part
from shotgap.encoders import choose
from shotgap.encoders.backbones import built_in_names
from shotgap.encoders.pretrained import load_pretrained
from shotgap.inference.session import require_libraries
from shotgap.model.export import EXPORT_LIBRARIES
from shotgap.report.blocks import Block, Command, Lines
from shotgap.report.diagnose import accuracy_sentence, basis_sentence, cause_sentence
from shotgap.report.predict import Predictions
from shotgap.research.glyphs import CHARACTERS, draw_glyphs

OFFLINE_ENCODER = "convnet64"

_MARKER = "DEMO.txt"
_LABELLED, _NEW = 8, 4  # photos of each part
_STRANGER = "spring"  # is among the new photos only
_GLYPHS = 40  # of each character

_OWN_COMMANDS = (
    "shotgap diagnose photos/ --new new_photos/ --report report.html --out model/",
    "shotgap predict model/ new_photos/ --out predictions.csv --report gallery.html",
    "shotgap export model/ --out model.onnx",
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Demo(Diagnosis):
    """What `demo` returns: the diagnosis of its model, with its `predictions` for new photos and its `onnx` file."""

    predictions: Predictions
    onnx: str | None  # None without the `export` extra

    def _blocks(self) -> list[Block]:
        assert self.model is not None and self.verdict is not None
        found = [
            accuracy_sentence(self.model),
            basis_sentence(self, self.model),
            *(f"Cause: {cause_sentence(cause)}" for cause in self.causes),
            f"Verdict: {self.verdict.actions[0].title}.",
            f"It labelled {count(self.predictions.images, 'new photo')}, "
            f"and flagged {self.predictions.unfamiliar} as unfamiliar.",
        ]
        files = {
            "Report": self.report,
            "Gallery": self.predictions.report,
            "Predictions": self.predictions.path,
            "Model": self.path,
            "ONNX file": self.onnx,
        }
        invitation = "For your own photos, make a folder for each class inside photos/, and run:"
        return [
            Lines(found),
            Lines([f"{kind}: {path}" for kind, path in files.items() if path]),
            Lines([invitation, *(Command(f"   {line}") for line in _OWN_COMMANDS)]),
        ]


@documents_shared_options
def demo(*, out: PathLike = "shotgap-demo", research: bool = False, seed: int = 0, device: Device = None) -> Diagnosis:
    """Go from drawn photos of steel parts to an accuracy, a report, a gallery of predictions and an ONNX file.

    Where the default encoder cannot be downloaded, it uses a small built-in network.

    Args:
        out: Folder for the photos and for all that is made of them.
        research: Instead, train ConvNet-64 with RCD on drawn characters, and diagnose other characters in episodes.

    Example:
        >>> shotgap.demo(out="demo").report
        'demo/report.html'
    """
    Options.among(locals())  # refuses bad values
    folder = Path(out)
    check_writable(folder, folder=True)
    if not (folder / _MARKER).exists():
        check_unused(folder)
    write_text(
        folder / _MARKER, f"Made by {command('demo')}, which replaces it all when run again. The data is drawn.\n"
    )
    with collected_warnings() as warnings:
        result = (_train_and_diagnose if research else _fit_and_deploy)(folder, seed, device)
    return replace(result, warnings=warnings)


def _fit_and_deploy(folder: Path, seed: int, device: Device) -> Demo:
    photos, new_photos, model = folder / "photos", folder / "new_photos", folder / "model"
    note(
        f"1 of 4. Drawing {_LABELLED} photos each of {len(PARTS) - 1} parts, and filing one more wrongly. "
        f"Of the new photos, {_NEW} show a {_STRANGER}, which has no class."
    )
    with naming_full_disk(folder):
        _draw_photos(photos, new_photos, np.random.default_rng(seed))

    note("2 of 4. Fitting a model, and measuring it.")
    encoder, report = _encoder_at_hand(), folder / "report.html"
    diagnosis = diagnose(
        photos,
        new=new_photos,
        skip_trial=True,
        encoder=encoder,
        report=report,
        out=model,
        overwrite=True,
        seed=seed,
        device=device,
    )

    note("3 of 4. Labelling the new photos.")
    table, gallery = folder / "predictions.csv", folder / "gallery.html"
    predictions = predict(model, new_photos, out=table, report=gallery, overwrite=True, device=device)

    note("4 of 4. Exporting the model.")
    return Demo(**vars(diagnosis), predictions=predictions, onnx=_exported(model, folder / "model.onnx"))


def _draw_photos(photos: Path, new_photos: Path, rng: np.random.Generator) -> None:
    files = [(part, photos / part) for part in PARTS if part != _STRANGER for _ in range(_LABELLED)]
    files += [("nut", photos / "nail"), *((part, new_photos) for part in PARTS for _ in range(_NEW))]
    for number, (part, place) in enumerate(files):
        place.mkdir(parents=True, exist_ok=True)
        draw_part(part, rng).save(place / f"{number:03}.jpg", quality=92)


def _encoder_at_hand() -> str | None:
    try:
        if choose.DEFAULT_ENCODER not in built_in_names():
            load_pretrained(choose.DEFAULT_ENCODER, None, "squash")
    except InputError:
        warn(
            f"{choose.DEFAULT_ENCODER} cannot be had here, so the demo uses {OFFLINE_ENCODER} with random weights. "
            "That is enough for drawn parts, and not for real photos."
        )
        return OFFLINE_ENCODER
    return None


def _exported(model: Path, file: Path) -> str | None:
    try:
        require_libraries(*EXPORT_LIBRARIES)
    except InputError as missing:
        warn(str(missing))
        return None
    return export(model, out=file, overwrite=True).path


def _train_and_diagnose(folder: Path, seed: int, device: Device) -> Diagnosis:
    note(
        f"Drawing {len(CHARACTERS)} Latin, Greek and Cyrillic characters, {_GLYPHS} times each, "
        "in the fonts that Matplotlib ships, with random bends, blur and noise."
    )
    characters = folder / "characters"
    with naming_full_disk(folder):
        draw_glyphs(characters, _GLYPHS, seed)
    run = train(
        characters, out=folder / "run", encoder="convnet64", config="demo", overwrite=True, seed=seed, device=device
    )
    return diagnose(
        characters,
        encoder=run.path,
        split="test",
        way=5,
        shot=(1, 5),
        episodes=1000,
        report=folder / "report.html",
        seed=seed,
        device=device,
    )
