"""A new backbone or objective is one new file."""

import shutil
import sys

import pytest
from places import ROOT
from samples import QUICK, picture

import shotgap
from shotgap import InputError
from shotgap._utils.storage.tensor_files import read_tensors
from shotgap.encoders import backbones
from shotgap.research.training import objectives

LINEAR = """
from torch import nn
from shotgap.encoders.backbones import BuiltIn
BACKBONE = BuiltIn(lambda size: nn.Sequential(nn.Flatten(), nn.Linear(3 * size**2, 5)), usual_size=16)
"""


@pytest.fixture
def folder_inside(tmp_path, monkeypatch):
    """Files put in the folder that it returns count as the package's own."""
    before = set(sys.modules)

    def extend(package):
        (tmp_path / "added").mkdir()
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path / "added")])
        return tmp_path / "added"

    yield extend
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(getattr(sys.modules[name], "__file__", "")):
            del sys.modules[name]


def test_a_new_objective(photos, tmp_path, folder_inside):
    options = {"encoder": "convnet64", "config": QUICK | {"objective": "rotation"}}
    with pytest.raises(InputError, match=r"'rotation' is unknown\. Use imprinted, supervised"):
        shotgap.train(photos, **options)
    shutil.copy(ROOT / "examples" / "rotation.py", folder_inside(objectives))
    run = shotgap.train(photos, out=tmp_path / "run", **options)
    assert [entry["phase"] for entry in run.candidates] == [0, 1, 2, 2]
    assert read_tensors(tmp_path / "run" / "phase1.safetensors")[0]["turn_head"].shape == (4, 64)


def test_a_new_backbone(photos, tmp_path, folder_inside):
    (folder_inside(backbones) / "linear.py").write_text(LINEAR)
    run = shotgap.train(photos, encoder="linear", out=tmp_path / "run", config=QUICK)
    assert run.trains == "backbone"
    assert shotgap.embed(picture(0, 0), encoder=tmp_path / "run").width == 5
