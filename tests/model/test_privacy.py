"""A model gives away no photo, name or path, and whoever has the photos still sees them."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import tiny_models
from places import STORED
from samples import picture, write_image

import shotgap
from shotgap import InputError
from shotgap.inference.exemplar_photos import ExemplarPhotos
from shotgap.model import encoder_names
from shotgap.model.encoder_names import public_name

JPEG = b"/9j/4AAQ"  # how one starts, in base64


def content_of(path):
    return b"".join(file.read_bytes() for file in (sorted(path.iterdir()) if path.is_dir() else [path]))


def secrets_in(path):
    marks = {"folder": b"clinic", "name": b"smith", "photo": JPEG, "code": os.fsencode(Path(shotgap.__file__).parent)}
    return {kind for kind, mark in marks.items() if mark in content_of(path)}


def shown(model, page, **options):
    """The labelled photos in a gallery."""
    result = shotgap.predict(model, [picture(kind, 70) for kind in range(3)], report=page, **options)
    photos = re.findall(r"\.known-\d+ \{.*base64,(.*)\)", page.read_text())
    assert result.labelled_in_report == len(photos)
    assert (f"small copies of {len(photos)} of the model's labelled photos" in page.read_text()) == bool(photos)
    return photos


def write_patients(folder, first=400):
    for kind in range(3):
        for number in range(first, first + 4):
            write_image(folder / f"kind{kind}" / f"smith{number}.png", kind, number)
    return folder


@pytest.fixture(scope="module")
def clinic(tmp_path_factory, _own_cache):
    """A model and its file, on a RUN that was named by its whole path, with a group for each photo."""
    folder = tmp_path_factory.mktemp("clinic")
    run = shutil.copytree(STORED / "format-2" / "run", folder / "run")
    options = {"encoder": run, "effort": "quick", "group_by": r"smith\d+", "out": folder / "model"}
    shotgap.fit(write_patients(folder / "photos"), **options).model.export(folder / "model.onnx")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model", "model.onnx"])
def test_it_holds_nothing_and_its_gallery_finds_the_photos(clinic, tmp_path, monkeypatch, name):
    model, page = clinic / name, tmp_path / "page.html"
    assert secrets_in(model) == set()
    at_home = shown(model, page)
    assert len(at_home) == 9

    monkeypatch.setenv("SHOTGAP_CACHE", str(tmp_path / "another machine"))
    assert shown(model, page) == [] and "fitted on as `labelled`" in page.read_text()
    moved = shutil.copytree(clinic / "photos", tmp_path / "moved")
    assert shown(model, page, labelled=moved) == at_home
    new = ([picture(kind, 70) for kind in range(3)], ["kind0", "kind1", "kind2"])
    assert shotgap.evaluate(new, model=model, report=page, labelled=moved).labelled_in_report == 9
    with pytest.raises(InputError, match="none of the model's photos"):
        shown(model, page, labelled=new[0])
    with pytest.raises(InputError, match="Give `report` too"):
        shotgap.predict(model, new[0], labelled=moved)


@pytest.mark.slow
def test_thumbnails_are_asked_for_each_time_and_come_with_no_path(clinic, tmp_path, monkeypatch):
    more, page = write_patients(clinic / "more", first=500), tmp_path / "page.html"
    pictured = shotgap.fit(clinic / "model", more, thumbnails=True, out=tmp_path / "pictured")
    assert (pictured.thumbnails, secrets_in(tmp_path / "pictured")) == (24, {"name", "photo"})

    monkeypatch.setenv("SHOTGAP_CACHE", str(tmp_path / "another machine"))
    assert len(shown(tmp_path / "pictured", page)) == 9
    shotgap.fit(tmp_path / "pictured", write_patients(clinic / "third", first=600), out=tmp_path / "updated")
    file = pictured.model.export(tmp_path / "plain.onnx")
    assert secrets_in(tmp_path / "updated") == secrets_in(file) == set()
    assert len(shown(tmp_path / "updated", page)) == len(shown(file, page)) == 9

    exported = shotgap.export(clinic / "model", out=file, thumbnails=True, data=clinic / "photos")
    assert (exported.thumbnails, secrets_in(file)) == (12, {"name", "photo"})


def test_a_changed_photo_is_not_shown_and_one_from_memory_is(tmp_path, empty_cache):
    photos, page = write_patients(tmp_path / "photos"), tmp_path / "page.html"
    model = shotgap.fit(photos, encoder="pixels", effort="quick").model
    for file in (photos / "kind0").iterdir():
        write_image(file, 7)
    assert len(shown(model, page)) == 6

    pairs = [(picture(kind, number), kind) for kind in range(3) for number in range(4)]
    from_memory = shotgap.fit(pairs, encoder="pixels", effort="quick").model
    assert len(shown(from_memory, page)) == 9
    shotgap.cache(clear=True)
    assert shown(from_memory, page) == []


def test_the_paths_in_a_released_model_are_used_and_never_written_again(tmp_path, monkeypatch):
    photos = write_patients(tmp_path / "clinic")
    model = shotgap.fit(photos, encoder="pixels", effort="quick", thumbnails=True).model
    released = replace(model, reference=replace(model.reference, files=sorted(map(str, photos.glob("*/*")))))
    monkeypatch.setenv("SHOTGAP_CACHE", str(tmp_path / "with no record"))
    assert all(ExemplarPhotos(released).photos().paths)
    assert not secrets_in(released.save(tmp_path / "model"))
    assert all(ExemplarPhotos(shotgap.load(tmp_path / "model")).photos().paths)


def test_an_encoders_folder_stays_on_this_machine(tmp_path, monkeypatch):
    source, model = tmp_path / "clinic" / "network", tmp_path / "model"
    tiny_models.save_family("dinov2", source)
    shotgap.embed(write_patients(tmp_path / "photos"), encoder=source, out=tmp_path / "features.npz")
    shotgap.fit(tmp_path / "features.npz", out=tmp_path / "of-features")
    monkeypatch.setattr(encoder_names, "reads_text", lambda _: True)
    shotgap.fit(tmp_path / "photos", encoder=source, effort="quick", out=model)
    assert secrets_in(model) == secrets_in(tmp_path / "of-features") == set()
    assert shotgap.load(model).encoder_name == str(source)  # where an update finds its text half
    monkeypatch.setenv("SHOTGAP_CACHE", str(tmp_path / "another machine"))
    assert shotgap.load(model).encoder_name == "network"


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("facebook/dinov2-small (tuned)", "facebook/dinov2-small (tuned)"),
        ("pixels", "pixels"),
        ("runs/first, trained", "first, trained"),
        ("/home/ann/dinov2/ (tuned)", "dinov2 (tuned)"),
        ("ann/best.pth:trained-on=cifar-fs", "best.pth:trained-on=cifar-fs"),
        (r"C:\Users\ann\run", "run"),
    ],
)
def test_only_a_name_on_the_hub_stays_whole(tmp_path, monkeypatch, name, public):
    monkeypatch.chdir(tmp_path)
    Path("runs/first").mkdir(parents=True)
    assert public_name(name) == public
