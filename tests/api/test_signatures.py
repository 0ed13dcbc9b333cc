"""What `help()` and an IDE show of the public functions."""

import ast
import doctest
import hashlib
import inspect
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
from labelling_jobs import request
from samples import write_classes

import shotgap
from shotgap._utils.options.shared import SHARED
from shotgap._utils.storage.cache import shelf
from shotgap.cli import app
from shotgap.encoders import choose
from shotgap.research import download

FUNCTIONS = {name: value for name in shotgap.__all__ if inspect.isfunction(value := getattr(shotgap, name))}
FUNCTIONS |= {f"Model.{name}": getattr(shotgap.Model, name) for name in ("predict", "predict_proba", "save", "export")}
DOCUMENTED = FUNCTIONS | {
    "Model": shotgap.Model,
    "ExportedModel": shotgap.ExportedModel,
    "FewShotClassifier": shotgap.FewShotClassifier,
}
OWN_DEFAULTS = {("reproduce", "episodes"), ("download", "benchmark")}
OWN_DEFAULTS |= {("Model.predict", "images"), ("Model.predict_proba", "images")}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_is_written_out_and_explained(name):
    function = FUNCTIONS[name]
    written = ast.parse(inspect.cleandoc("\n" + inspect.getsource(function))).body[0].args
    assert (written.vararg, written.kwarg) == (None, None)
    parameters = {argument.arg for argument in written.args + written.kwonlyargs} - {"self"}
    assert set(re.findall(r"^    (\w+):", inspect.getdoc(function).partition("Args:")[2], re.MULTILINE)) == parameters
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name in SHARED and (name, parameter.name) not in OWN_DEFAULTS:
            assert parameter.default == SHARED[parameter.name].default


@pytest.mark.parametrize("command", app.registered_commands, ids=lambda command: command.name)
def test_a_command_has_a_flag_for_each_keyword(command):
    keywords = set(inspect.signature(FUNCTIONS[command.name]).parameters)
    only_in_python = {name for name, shared in SHARED.items() if shared.flag_type is None} | {"distributed"}
    assert set(command.callback.__signature__.parameters) - {"json"} == keywords - only_in_python


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("examples"), ["bolt", "nut", "washer"]
    write_classes(folder / "photos", names, 12)
    write_classes(folder / "new_photos", names, 4, first=50)
    write_classes(folder / "many_classes", 20, 6, first=100)
    for part in ("train", "val", "test"):
        write_classes(folder / "benchmark" / part, [f"{part}{kind}" for kind in range(5)], 8, first=100 * len(part))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_example_runs(name, example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "here"))
    monkeypatch.setattr(choose, "DEFAULT_ENCODER", "pixels")  # so that nothing is downloaded
    if name == "download":  # its archive is in the cache already, so no address is asked
        archive = Path(shutil.make_archive("example", "zip", "photos"))
        digest = hashlib.md5(archive.read_bytes()).hexdigest()
        shutil.copy(archive, shelf("archives") / f"{digest[:24]}-example.zip")
        monkeypatch.setitem(download.SOURCES, "omniglot", [download.Source("cached/example.zip", f"md5:{digest}")])
    if name == "label":  # the person at the page closes it at once
        monkeypatch.setattr("webbrowser.open", lambda address: request(address, "api/stop", {}))
    example = doctest.DocTestParser().get_doctest(
        DOCUMENTED[name].__doc__, {"shotgap": shotgap, "Path": Path}, name, None, 0
    )
    outcome = doctest.DocTestRunner().run(example)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


def test_the_version_is_the_packages(cli):
    assert shotgap.__version__ == version("shotgap") == cli("--version").out.strip()
