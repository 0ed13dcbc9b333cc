"""Facts of the photos that line up with their classes."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image
from samples import picture

import shotgap
from shotgap.data.dataset import Dataset

QUICK = {"encoder": "pixels", "image_size": 16, "effort": "quick", "separate_copies": True}


def scene(kind, number, backdrop=None):
    """Its class shows in the middle. The light and the ground around it vary alike in every class."""
    rng = np.random.default_rng([kind, number])
    pixels = (
        rng.uniform(70, 190, 3) + rng.normal(0, 25, (48, 48, 3)) if backdrop is None else np.full((48, 48, 3), backdrop)
    )
    pixels[16:32, 16:32] = picture(kind, number) * 0.6
    return pixels


def write(folder, change=lambda pixels: pixels, exceptions=0, classes=("deer", "hog"), **tags):
    """The hogs are changed, or get those EXIF tags."""
    for kind, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for number in range(10):
            pixels, exif = scene(kind, number), Image.Exif()
            if name == "hog" and number >= exceptions:
                pixels = change(pixels)
            for tag, values in tags.items():
                place = exif if tag == "Model" else exif.get_ifd(ExifTags.IFD.Exif)
                place[ExifTags.Base[tag]] = values[name == "hog"]
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
                folder / name / f"{number}.jpg", exif=exif, quality=95
            )
    return folder


def at_night(pixels):
    return 0.2 * pixels.mean(axis=2, keepdims=True).repeat(3, axis=2)


@pytest.mark.parametrize(
    ("how", "title"),
    [
        (
            {"change": at_night},
            "All 10 photos of hog are grey and darker, and all 10 of deer are in colour and brighter.",
        ),
        ({"change": at_night, "exceptions": 1}, "9 of the 10 photos of hog are grey"),
        ({"change": at_night, "classes": ("boar", "deer", "hog")}, "and all 20 of the other classes are in colour"),
        ({"change": lambda pixels: pixels * (1.3, 1, 0.1)}, "and yellower"),
        ({"change": lambda pixels: pixels.repeat(2, 0).repeat(2, 1)}, "of hog are 96 by 96 pixels"),
        ({"Model": ("Bushnell", "Reconyx")}, "of hog are from the camera Reconyx"),
        ({"DateTimeOriginal": ("2024:03:01 10:00:00", "2024:05:09 23:00:00")}, "of hog are from 2024-05-09"),
    ],
)
def test_fit_names_the_fact_beside_its_accuracy(tmp_path, how, title):
    fitted = shotgap.fit(write(tmp_path, **how), **QUICK)
    (cause,) = fitted.causes
    assert (cause.kind, cause.points) == ("shortcut", None)
    assert title in cause.title
    lines = str(fitted).splitlines()
    (place,) = (place for place, line in enumerate(lines) if line.startswith("Cross-validated accuracy"))
    assert lines[place + 1].startswith("It may be a shortcut.")
    assert "shortcut" in fitted.warnings[-1]
    assert "shortcut" in repr(fitted)


@pytest.mark.parametrize("how", [{}, {"change": at_night, "exceptions": 5}, {"Model": ("Reconyx", "Reconyx")}])
def test_a_fact_that_every_class_has_is_no_shortcut(tmp_path, how):
    assert shotgap.fit(write(tmp_path, **how), **QUICK).causes == []


def test_a_plain_backdrop_may_not_lean_to_a_class():
    def kinds(lean):
        rng = np.random.default_rng(0)
        backdrops = [
            (kind, (215 + rng.normal(lean * (kind == 2), 5), 215, 215)) for kind in range(3) for _ in range(15)
        ]
        images = [scene(kind, number, tint).astype(np.uint8) for number, (kind, tint) in enumerate(backdrops)]
        return [(one.kind, one.classes) for one in shotgap.fit(images, [kind for kind, _ in backdrops], **QUICK).causes]

    assert (kinds(0), kinds(12)) == ([], [("shortcut", ["2"])])


def test_the_diagnosis_opens_with_it_and_asks_for_counter_examples(tmp_path):
    result = shotgap.diagnose(
        write(tmp_path / "photos", at_night), report=tmp_path / "report.html", episodes=2, **QUICK
    )
    cause = result.causes[0]
    assert str(result).startswith(cause.title)
    assert (
        cause.action.title
        == "Add 2 photos of hog that are in colour and brighter, and 2 of deer that are grey and darker"
    )
    assert "--new UNLABELLED --to-label" in result.next_command
    opening = (tmp_path / "report.html").read_text().split("</section>")[0]
    assert f"<h1>{cause.title}" in opening
    assert opening.count("<img") == len(cause.examples) == 12 <= result._repr_html_().count("<img")


def layered(subject, style, seed):
    """The early layers read the style, and the last one mostly the subject."""
    (subjects, styles), rng = np.random.default_rng(0).normal(size=(2, 3, 64)), np.random.default_rng(seed)

    def layer(of_subject, of_style):
        noise = rng.normal(size=(len(subject), 64))
        return (of_subject * subjects[subject] + of_style * styles[style] + noise).astype("f")

    data = Dataset.of(layer(1, 0.6), "features", subject)
    return replace(data, pooled={"mean@3": layer(0.1, 1), "mean@12": layer(1, 0.6)})


def causes_with(met, style):
    labelled = np.repeat([0, 1], 10)
    return shotgap.diagnose(layered(labelled, labelled, 1), new=layered(met, style, 2), episodes=2).causes


def test_new_photos_show_a_style_that_no_fact_names_and_give_its_counter_examples():
    met, style = np.repeat([0, 1], 20), np.tile([0, 1], 20)
    (cause,) = causes_with(met, style)
    picks = list(map(int, cause.action.to_label))
    assert cause.kind == "shortcut"
    assert (met[picks] != style[picks]).all()
    assert np.bincount(met[picks], minlength=2).min() >= 2


@pytest.mark.parametrize(("classes", "expected"), [(2, []), (3, ["unknown-class"])])
def test_new_photos_that_keep_to_their_styles_show_none_even_beside_a_large_unknown_class(classes, expected):
    met = np.repeat(range(classes), 20)
    assert [cause.kind for cause in causes_with(met, met)] == expected
