import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from samples import write_classes

import shotgap
from shotgap.cli import app


def test_help_imports_no_torch():
    timed = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "shotgap", "--help"], capture_output=True, text=True, check=True
    )
    assert "diagnose" in timed.stdout
    assert not {"torch", "numpy"} & {line.split("|")[-1].strip() for line in timed.stderr.splitlines()}


@pytest.mark.parametrize("words", [[], ["fit"], ["diagnose"], ["evaluate"], ["demo"]], ids=str)
def test_help_has_the_main_job_first_and_research_last(cli, words):
    shown = cli(*words, "--help").out
    panels = [title for title in re.findall(r"╭─ (.+?) ─", shown) if title != "Arguments"]
    assert (panels[0], panels[-1]) == ("Options", "Research")
    assert re.findall(r"--way|--benchmark|reproduce", shown.partition("─ Research ─")[0]) == []


@pytest.mark.slow
def test_fit_predict_and_label_load_no_research(tmp_path, photos):
    """The import contract cannot see what is imported by name."""
    script = f"""
import signal, sys, webbrowser
import shotgap

shotgap.fit({str(photos)!r}, encoder="pixels", effort="quick", out="model")
shotgap.predict("model", {str(photos)!r}, report="gallery.html")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
webbrowser.open = lambda address: signal.raise_signal(signal.SIGINT)
shotgap.label({str(photos)!r}, encoder="pixels", model="other")
print([name for name in sys.modules if name.startswith("shotgap.research")])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1:] == ["[]"], done.stderr


def test_every_command_is_a_public_function_with_the_common_flags():
    assert len(app.registered_commands) == 17
    for command in app.registered_commands:
        assert command.name in shotgap.__all__
        assert {"seed", "device", "json"} <= set(command.callback.__signature__.parameters)


def test_the_json_keys_that_programs_depend_on(cli, photos):
    outcome = cli(
        "diagnose",
        photos,
        "--encoder",
        "pixels",
        "--way",
        5,
        "--shot",
        "1,5",
        "--episodes",
        40,
        "--forecast",
        50,
        "--json",
    )
    document = outcome.json
    assert outcome.err.startswith("Found class folders, 20 classes, 240 images, 0 files skipped.")
    assert document["format"] == 1
    assert document["data"].keys() >= {"classes", "images", "split", "fingerprint"}
    assert (
        document["settings"].items() >= {"seed": 0, "query": 3, "protocol": "held-out", "transductive": False}.items()
    )
    assert (document["verdict"]["shot"], set(document["verdict"]["gains"])) == (1, {"labels", "learner", "features"})
    result = document["results"][0]
    assert (
        result.items()
        >= {"encoder": "pixels", "learner": "pn", "way": 5, "shot": 1, "episodes": 40, "floor_shots": 10}.items()
    )
    for name in ("accuracy", "error", "floor", "discrepancy", "recoverable", "lost", "lucky"):
        assert result[name].keys() == {"mean", "low", "high", "interval", "episode_ci95"}
    assert document["forecast"][0].keys() >= {"learner", "shot", "error"}


@pytest.mark.slow
def test_compare_and_bound_print_tables_and_json(cli, photos, run):
    options = ["--way", 2, "--shot", 1, "--episodes", 20, "--split", "test"]
    compare = ["compare", photos, "--encoder", run.path, "--encoder", "pixels", *options]
    bound = ["bound", photos, "--base", photos, "--encoder", run.path, *options]
    assert len(cli(*compare, "--json").json["differences"]) == 1
    assert "on the same episodes" in " ".join(cli(*compare).out.split())
    document = cli(*bound, "--json").json
    assert (document["base"]["classes"], document["data"]["classes"]) == (12, 5)
    assert (
        document["results"][0]["error"]
        == cli("evaluate", photos, "--encoder", run.path, *options, "--json").json["results"][0]["error"]
    )
    assert document["results"][0]["terms"]["lambda0"] == pytest.approx(0, abs=0.05)  # the classes are plain to see
    assert "Theorem 1" in cli(*bound).out


def test_the_next_command_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "my photos", 4, 10, noise=250)
    write_classes(tmp_path / "UNLABELLED", 4, 3, first=10)
    command = cli("diagnose", "my photos", "--encoder", "pixels", "--shot", 1, "--episodes", 30, "--json").json[
        "next_command"
    ]
    assert cli(*shlex.split(command)[1:]).status == 0
    assert len((tmp_path / "to-label.csv").read_text().splitlines()) == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("evaluate nowhere", "nowhere does not exist"),
        ("evaluate {} --way 21", "above the 20 classes"),
        ("evaluate {} --way five", "--way five"),
        ("evaluate {} --shot 10", "--shot 9 or less"),
        ("evaluate {} --shot 0", "--shot 0"),
        ("evaluate {} --shot 1,x", "whole numbers"),
        ("evaluate {} --episodes 99999999999", "2 to 10,000,000"),
        ("evaluate {} --learner svm", "svm is unknown"),
        ("evaluate {} --learner rr@-1", "gamma"),
        ("evaluate {} --learner no.such:thing", "cannot be imported"),
        ("evaluate {} --split test", "no test part"),
        ("evaluate {} --device tpu", "--device tpu"),
        ("evaluate {} --seed -1", "--seed -1"),
        ("evaluate {} --resize fit", "--resize fit"),
        ("evaluate {} --image-size 0", "--image-size 0"),
        ("evaluate {} --group-by (", "regular expression"),
        ("evaluate {} --benchmark cifar-fs", "No class of cifar-fs"),
        ("evaluate {} --distractors 0.5", "classes outside the task"),
        ("diagnose {} --target 90", "a fraction"),
        ("diagnose {} --report {}", "must end in .html"),
        ("compare {}", "two encoders"),
        ("embed {} --out features.txt", ".npz"),
        ("train {} --out run --discrepancy l1", "l1 is unknown"),
        ("train {} --out run --epochs -1", "--epochs -1 is out of range"),
        ("train {} --out run --beta nan", "out of range"),
        ("train {} --out run --config absent.toml", "absent.toml"),
        ("train {} --out run --finetune", "with weights"),
        ("fit {} --out {}", "other files"),
    ],
)
def test_bad_input_exits_with_2_before_any_work(cli, photos, tmp_path, monkeypatch, empty_cache, words, cause):
    monkeypatch.chdir(tmp_path)
    outcome = cli(*(word.replace("{}", str(photos)) for word in words.split()), "--encoder", "pixels", "--json")
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err
    assert not list(tmp_path.iterdir())


def test_a_run_that_is_newer_or_damaged_is_refused(cli, photos, run, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run")
    (folder / "weights.safetensors").write_bytes(b"cut")
    assert "cannot be read" in cli("evaluate", photos, "--encoder", folder).err
    (folder / "run.json").write_text(json.dumps({"format": 99}))
    outcome = cli("evaluate", photos, "--encoder", folder)
    assert outcome.status == 2
    assert "has format 99" in outcome.err
