"""One rule for every output: only what shotgap wrote is replaced, and it keeps its mode and its link."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from places import STORED
from samples import write_classes

import shotgap
from shotgap import InputError
from shotgap._utils.storage.outputs import check_output

WRITERS = {
    "predictions.csv": lambda data, model, **to: shotgap.predict(model, data, **to),
    "to-label.csv": lambda data, model, **to: shotgap.suggest(data, count=3, model=model, **to),
    "features.npz": lambda data, model, **to: shotgap.embed(data, encoder="pixels", **to),
    "gallery.html": lambda data, model, out, **to: shotgap.predict(model, data, report=out, **to),
    "mistakes.html": lambda data, model, out, **to: shotgap.evaluate(
        data, model=model, include_learned=True, report=out, **to
    ),
    "episodes.json": lambda data, model, out, **to: shotgap.evaluate(
        data, encoder="pixels", shot=1, episodes=5, save_episodes=out, **to
    ),
}
SLOW_WRITERS = {
    "report.html": lambda data, model, out, **to: shotgap.diagnose(data, encoder="pixels", report=out, **to),
    "model.onnx": lambda data, model, **to: shotgap.export(model, **to),
    "method.onnx": lambda data, model, out, **to: model.export(out, **to),
}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    data = write_classes(tmp_path_factory.mktemp("photos"), 3, 6)
    some = sorted(data.glob("*/00[01].png"))
    return data, shotgap.fit(some, [photo.parent.name for photo in some], encoder="pixels").model


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS | SLOW_WRITERS)
def test_a_file_of_the_users_own_is_replaced_only_when_they_say_so(job, tmp_path, name):
    write, file = (WRITERS | SLOW_WRITERS)[name], tmp_path / name
    file.write_text("path,label,confidence,unfamiliar\nmine")
    with pytest.raises(InputError, match=r"did not write it.*overwrite=True"):
        write(*job, out=file)
    assert file.read_text().endswith("mine")
    write(*job, out=file, overwrite=True)
    assert not file.read_bytes().endswith(b"mine")


@pytest.mark.slow
@pytest.mark.parametrize("name", [*WRITERS, "model.onnx"])
def test_its_own_file_is_replaced_through_a_link_and_stays_private(job, tmp_path, name):
    write, file, link = (WRITERS | SLOW_WRITERS)[name], tmp_path / "private" / name, tmp_path / name
    write(*job, out=file)
    file.chmod(0o600)
    link.symlink_to(file)
    before = file.stat().st_ino
    write(*job, out=link)
    assert link.is_symlink()
    assert file.stat().st_ino != before
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["predictions.csv", "to-label.csv", "episodes.json"])
def test_a_correction_by_hand_is_kept(job, tmp_path, name):
    WRITERS[name](*job, out=tmp_path / name)
    corrected = (tmp_path / name).read_text().replace(".png", ".PNG", 1)
    (tmp_path / name).write_text(corrected)
    with pytest.raises(InputError, match="has changed since"):
        WRITERS[name](*job, out=tmp_path / name)
    assert (tmp_path / name).read_text() == corrected


def test_a_released_file_is_known_without_a_receipt_and_a_users_features_are_not(job, tmp_path, empty_cache):
    for name in ("model.onnx", "features.npz"):
        check_output(Path(shutil.copy(STORED / "format-1" / name, tmp_path)), overwrite=False)
    np.savez(tmp_path / "features.npz", features=np.eye(2), labels=["a", "b"], meta=json.dumps({"by": "me"}))
    with pytest.raises(InputError):
        check_output(tmp_path / "features.npz", overwrite=False)


def test_a_replaced_model_stays_private(job, tmp_path):
    folder = job[1].save(tmp_path / "model")
    files = [folder / "model.json", folder / "weights.safetensors"]
    for file in files:
        file.chmod(0o600)
    job[1].save(tmp_path / "model", overwrite=True)
    assert [file.stat().st_mode & 0o777 for file in files] == [0o600, 0o600]


@pytest.mark.parametrize("is_new", [True, False])
def test_other_users_cannot_read_the_cache(job, tmp_path, empty_cache, is_new):
    earlier = os.umask(0o022)
    try:
        if not is_new:  # as a release left it
            (empty_cache / "features").mkdir(parents=True)
        shotgap.embed(shutil.make_archive(tmp_path / "photos", "zip", job[0]), encoder="pixels")
    finally:
        os.umask(earlier)
    modes = {one.name: one.stat().st_mode & 0o777 for one in empty_cache.iterdir() if one.is_dir()}
    assert modes.keys() >= {"features", "archives"}
    assert set(modes.values()) == {0o700}
    assert empty_cache.stat().st_mode & 0o777 == (0o700 if is_new else 0o755)


def test_a_feature_file_to_which_an_array_was_added_is_the_users(tmp_path):
    file = tmp_path / "features.npz"
    shotgap.embed(write_classes(tmp_path / "photos", 2, 2), encoder="pixels", out=file)
    check_output(file, overwrite=False)
    np.savez(file, **dict(np.load(file)), weights=np.ones(4))
    with pytest.raises(InputError, match="has changed since"):
        check_output(file, overwrite=False)
