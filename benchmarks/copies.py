"""Whether `fit` stays honest when every photo comes with three edited copies under unrelated names."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from common import arguments, publish
from field_sets import DISTINCT_FILES, POOL
from PIL import Image, ImageEnhance, ImageOps

import shotgap
from shotgap._utils.messages import percent
from shotgap.metrics.intervals import with_interval
from shotgap.report.blocks import Table
from shotgap.report.fit import Fit

# Of each class, in the order of their numbers. The searches were tuned on copies of the other ten photos of the pool.
LABELLED = [*range(2, 10), 18, 19]
TUNED_ON = [0, 1, *range(10, 18)]
MANY = 40

Edit = Callable[[Image.Image, np.random.Generator], Image.Image]


def mirrored(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return ImageOps.mirror(image)


def brightened(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(rng.uniform(1.1, 1.4))


def turned(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return image.rotate(rng.choice([-1, 1]) * rng.uniform(3, 12), Image.Resampling.BICUBIC)


def cropped(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    kept = rng.uniform(0.8, 0.95)
    corner = rng.uniform(0, 1 - kept, 2)
    return image.resize(image.size, box=(*(corner * image.size), *((corner + kept) * image.size)))


def write_set(source: Path, folder: Path, photos: Sequence[int] | slice, edits: Sequence[Edit] = ()) -> Path:
    rng = np.random.default_rng(0)
    shutil.rmtree(folder, ignore_errors=True)
    for kind in sorted(path for path in source.iterdir() if path.is_dir()):
        (folder / kind.name).mkdir(parents=True)
        files = sorted(kind.iterdir(), key=lambda file: (len(file.name), file.name))
        for file in np.array(files)[photos]:
            shutil.copy(file, folder / kind.name / f"{rng.bytes(6).hex()}{file.suffix}")
            for edit in edits:
                copy = edit(Image.open(file).convert("RGB"), rng)
                copy.save(folder / kind.name / f"{rng.bytes(6).hex()}.jpg", quality=90)
    return folder


def accuracy_on(new: Path, fitted: Fit) -> float:
    return shotgap.evaluate(new, model=fitted).results[0].accuracy.mean


def with_copies(labelled: Path, new: Path) -> list[str]:
    grouped, apart = shotgap.fit(labelled), shotgap.fit(labelled, separate_copies=True)
    actual = accuracy_on(new, grouped)
    covered = "yes" if grouped.accuracy.low <= actual <= grouped.accuracy.high else "no"
    return [percent(apart.accuracy.mean), with_interval(grouped.accuracy), percent(actual), covered]


def without_copies(labelled: Path, many: Path, new: Path) -> list[str]:
    fitted = shotgap.fit(labelled)
    changes = [change_by_grouping(labelled, fitted), change_by_grouping(many, shotgap.fit(many))]
    return [with_interval(fitted.accuracy), percent(accuracy_on(new, fitted)), *changes]


def change_by_grouping(photos: Path, grouped: Fit) -> str:
    return f"{100 * (grouped.accuracy.mean - shotgap.fit(photos, separate_copies=True).accuracy.mean):+.1f}"


HEADER = ["set", "claim, copies apart", "claim, copies grouped", "on new photos", "covered"]


def new_photos(source: Path, work: Path) -> Path:
    return write_set(source, work / "new", slice(POOL, DISTINCT_FILES.get(source.name)))


def second_draw(sources: list[Path], folder: Path) -> None:
    rows = []
    for source in sources:
        edited = write_set(source, folder / source.name / "edited", TUNED_ON, [mirrored, brightened, turned])
        rows.append([source.name, *with_copies(edited, new_photos(source, folder / source.name))])
    publish(
        "copies-second",
        Table("Ten other photos a class, with such copies; the search was tuned on these", HEADER, rows),
    )


def first_draw(sources: list[Path], folder: Path) -> None:
    edited_rows, cropped_rows, clean_rows = [], [], []
    for source in sources:
        work = folder / source.name
        new = new_photos(source, work)
        edited = write_set(source, work / "edited", LABELLED, [mirrored, brightened, turned])
        crops = write_set(source, work / "crops", LABELLED, [cropped] * 3)
        clean, many = write_set(source, work / "clean", LABELLED), write_set(source, work / "many", slice(MANY))
        edited_rows.append([source.name, *with_copies(edited, new)])
        cropped_rows.append([source.name, *with_copies(crops, new)])
        clean_rows.append([source.name, *without_copies(clean, many, new)])
    title = "10 photos a class, each with a mirrored, a brightened and a turned copy; accuracy in %"
    publish("copies", Table(title, HEADER, edited_rows))
    publish("copies-cropped", Table("The same photos, each with three crops of 80 to 95%", HEADER, cropped_rows))
    header = ["set", "claim", "on new photos", "change by the search", f"and with {MANY} photos a class"]
    publish("copies-none", Table("The same photos with no copies", header, clean_rows))


if __name__ == "__main__":
    inputs = arguments(__doc__, "field", "work")
    sets = sorted(path for path in inputs.field.iterdir() if path.is_dir())
    for part in inputs.parts or ["first", "second"]:
        {"first": first_draw, "second": second_draw}[part](sets, inputs.work)
