import csv
import importlib.util
import shlex
from pathlib import Path

import pytest

import shotgap
from shotgap.encoders import choose

pytestmark = pytest.mark.slow


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """The default encoder is a folder without a model, so no address is asked."""
    monkeypatch.chdir(tmp_path)
    Path("nothing").mkdir()
    monkeypatch.setattr(choose, "DEFAULT_ENCODER", "nothing")


def test_the_demo_works_offline_and_its_last_commands_run(offline, cli, monkeypatch):
    shown = cli("demo", "--out", "demo")
    assert (shown.status, "random weights" in shown.err) == (0, True)
    assert [word for word in ("pn", "way", "episodes", "shot") if word in shown.out.split()] == []
    assert [step for step in range(1, 5) if f"{step} of 4." not in shown.err] == []

    with Path("demo/predictions.csv").open() as table:
        labels = [row["label"] for row in csv.DictReader(table)]
    truth = [part for part in ("bolt", "nail", "nut", "screw", "washer") for _ in range(4)]
    assert sum(map(str.__eq__, labels, truth)) >= 15
    assert shotgap.load("demo/model.onnx").predict("demo/new_photos") == labels

    monkeypatch.setattr(choose, "DEFAULT_ENCODER", "pixels")
    for name in ("photos", "new_photos"):
        Path("demo", name).rename(name)
    commands = [shlex.split(line) for line in shown.out.splitlines()[-3:]]
    assert [(words[0], cli(*words[1:]).status) for words in commands] == [("shotgap", 0)] * 3


def test_without_the_export_extra_it_says_what_to_install(offline, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "onnxscript" else find_spec(name))
    made = shotgap.demo()
    assert (made.onnx, Path(made.predictions.report).is_file()) == (None, True)
    assert "'.[export]'" in made.warnings[-1]


def test_a_folder_of_the_users_is_not_written_into(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(shotgap.InputError):
        shotgap.demo(out=tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["report.html"]
