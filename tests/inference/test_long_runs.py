"""`predict --out` after a kill, and under torchrun."""

import csv
import os
import shutil
import subprocess
import sys

import pytest
from launching import torchrun
from PIL import Image
from samples import picture, write_classes

import shotgap
from shotgap import InputError
from shotgap.inference import inputs
from shotgap.inference.exported import ExportedModel
from shotgap.inference.journal import journal_beside
from shotgap.model.classifier import Classifier

# Each process lists the images that it is given, in batches of five. One may kill itself before a batch.
WATCHED = """
import os, signal, sys
from shotgap.cli import main
from shotgap.inference import exported, inputs

inputs._IMAGES, seen, own = 5, [], exported.ExportedModel.outputs_for

def watched(self, data, *others):
    if len(seen) == int(os.environ.get("KILL_AT", -1)):
        os.kill(os.getpid(), signal.SIGKILL)
    seen.append(data)
    with open(f"seen-{os.environ.get('RANK', 0)}", "a") as file:
        print(*data.paths, sep="\\n", file=file)
    return own(self, data, *others)

exported.ExportedModel.outputs_for = watched
main()
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory, _own_cache):
    folder = tmp_path_factory.mktemp("long")
    photos = write_classes(folder / "photos", 4, 6, noise=200)
    for name, size in (("model", 16), ("other", 8)):
        shotgap.fit(photos, encoder="pixels", image_size=size, effort="quick", out=folder / name)
    shotgap.export(folder / "model", out=folder / "model.onnx")
    (photos / "kind01" / "broken.png").write_bytes(b"no image")
    (folder / "watched.py").write_text(WATCHED)
    return folder


@pytest.fixture
def here(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "here"))
    monkeypatch.setattr(inputs, "_IMAGES", 5)
    return tmp_path / "here"


@pytest.fixture
def answered(monkeypatch):
    """The paths that go through a model. It is interrupted at `stop_at` of them."""

    class Paths(list):
        stop_at = None

    paths = Paths()
    for kind in (Classifier, ExportedModel):

        def watched(self, data, *others, own=kind.outputs_for):
            if len(paths) == paths.stop_at:
                paths.stop_at = None
                raise KeyboardInterrupt
            paths.extend(data.paths)
            return own(self, data, *others)

        monkeypatch.setattr(kind, "outputs_for", watched)
    return paths


def rows_of(table):
    with table.open() as file:
        return [
            (*row[:2], row[2] and pytest.approx(float(row[2]), abs=1e-5), row[3]) for row in [*csv.reader(file)][1:]
        ]


def interrupt(answered, model, **options):
    answered.stop_at = 15
    with pytest.raises(KeyboardInterrupt):
        shotgap.predict(model, "photos", out="table.csv", **options)
    answered.clear()


@pytest.mark.parametrize("model", ["model", "model.onnx"])
def test_the_same_call_answers_only_the_rest_and_reports_on_all(here, answered, model):
    interrupt(answered, model, report="gallery.html")
    assert not (here / "table.csv").exists()
    resumed = shotgap.predict(model, "photos", out="table.csv", report="gallery.html", sort_into="sorted")
    assert len(answered) == 25 - 15 + 1  # the unreadable file is tried again
    assert (resumed.images, resumed.unreadable, len([*(here / "sorted").rglob("*.png")])) == (25, 1, 24)
    shotgap.predict(model, "photos", out="whole.csv")
    assert rows_of(here / "table.csv") == rows_of(here / "whole.csv")
    assert "Predictions for 25 images" in (here / "gallery.html").read_text()
    assert not [*here.glob(".*")]


def test_photos_may_come_go_and_change_in_between(here, answered):
    interrupt(answered, "model")
    first, second, *_ = sorted((here / "photos" / "kind00").iterdir())
    first.unlink()
    for file in (second, second.with_name("00 new.png")):
        Image.fromarray(picture(3, 77)).save(file)
    shotgap.predict("model", "photos", out="table.csv")
    assert len(answered) == 11 + 2
    shotgap.predict("model", "photos", out="whole.csv")
    assert rows_of(here / "table.csv") == rows_of(here / "whole.csv")
    assert [row[1] for row in rows_of(here / "table.csv")[:3]] == ["kind03", "kind03", "kind00"]


@pytest.mark.parametrize("change", ["model", "damage"])
def test_nothing_is_taken_from_another_model_or_a_damaged_journal(here, answered, change):
    interrupt(answered, "other" if change == "model" else "model")
    if change == "damage":
        (here / ".table.csv.unfinished" / "outputs.sqlite").write_bytes(b"nonsense" * 500)
    assert shotgap.predict("model", "photos", out="table.csv").images == len(answered) == 25


def test_a_call_from_a_users_own_job_keeps_to_itself(here, monkeypatch):
    for name, value in {"WORLD_SIZE": "2", "RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    shotgap.predict("model", "photos", out="table.csv")
    assert len(rows_of(here / "table.csv")) == 25


def test_a_second_run_for_the_same_table_is_refused(here):
    with journal_beside(here / "table.csv", "") as (_, draft):
        with pytest.raises(InputError, match="Another command is writing"):
            shotgap.predict("model", "photos", out="table.csv")
        draft.write_text("the first")
    assert (here / "table.csv").read_text() == "the first"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_two_processes_share_what_a_killed_one_left(here):
    words = ["watched.py", "predict", "model.onnx", "photos", "--out", "table.csv"]
    killed = subprocess.run([sys.executable, *words], env=os.environ | {"KILL_AT": "1"}, check=False)
    assert killed.returncode == -9 and not (here / "table.csv").exists()
    resumed = torchrun(*words)
    assert resumed.returncode == 0, resumed.stderr
    assert "which answered 5 images" in resumed.stderr
    assert resumed.stdout.count("Predictions for 25 images") == 1
    first, second = ((here / f"seen-{rank}").read_text().splitlines() for rank in range(2))
    assert len(second) >= 9 and len(first + second) == len({*first, *second}) == 25
    shotgap.predict("model", "photos", out="whole.csv")
    assert rows_of(here / "table.csv") == rows_of(here / "whole.csv")
    assert not [*here.glob(".*")]
