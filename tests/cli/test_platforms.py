"""Output that suits any terminal, and what Windows does differently, simulated."""

import csv
import io
import ntpath
import os
import shlex
import sys
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import numpy as np
import pytest
from samples import QUICK, clusters, write_classes
from sklearn.base import clone

import shotgap
from shotgap import InputError
from shotgap._utils import messages
from shotgap._utils.messages import command_line
from shotgap.data import table_paths
from shotgap.data.text import writing_csv

RED = "\x1b[31m\x9b"


@pytest.fixture
def on_windows(monkeypatch):
    monkeypatch.setattr(messages, "sys", SimpleNamespace(platform="win32", stderr=sys.stderr))


def paths_in(table):
    return [row["path"] for row in csv.DictReader(table.read_text(encoding="utf-8").splitlines())]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no such file names")
def test_no_command_prints_a_control_code(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = write_classes(Path(f"photos{RED}"), [f"a{RED}", f"b{RED}"], 10, noise=400)
    (photos / f"a{RED}" / f"broken{RED}.png").write_text("no image")
    model, run, reading = f"model{RED}", f"run{RED}", ["--skip-bad", "--encoder", "pixels", "--image-size", 4]
    shotgap.train(photos, encoder="pixels", image_size=4, out=run, skip_bad=True, config=QUICK)
    for words in (
        ["fit", photos, "--out", model, *reading],
        ["fit", photos, "--out", model],
        ["diagnose", photos, "--details", *reading],
        ["compare", photos, "--encoder", run, "--encoder", "pixels", "--skip-bad", "--episodes", 4, "--shot", 1],
        ["evaluate", photos, "--model", model, "--include-learned", "--skip-bad"],
        ["embed", photos, "--encoder", "pixels"],
        ["predict", model, photos, "--top", 2],
        ["predict", model, photos, "--json"],
        ["suggest", photos, "--count", 2, *reading],
    ):
        outcome = cli(*words, *(["--out", "features.npz"] if words[0] == "embed" else []))
        shown = outcome.out + outcome.err
        assert not {"\x1b", "\x9b"} & set(shown), words
        assert ("\\u001b[31m" if "--json" in words else "\\x1b[31m") in shown, words
    cli("predict", model, photos, "--out", "labels.csv")
    assert all(Path(path).exists() for path in paths_in(Path("labels.csv")))


def test_nor_does_python(tmp_path, caplog):
    features, labels = clusters([6, 6, 1], noise=3)
    with pytest.raises(InputError) as caught:
        shotgap.fit(tmp_path / RED)
    messages.warn(RED)
    fitted = shotgap.fit(features, np.char.add(labels, RED))
    predictions = shotgap.predict(fitted, features)
    for shown in (str(caught.value), caplog.records[0].getMessage(), str(predictions), predictions._repr_html_()):
        assert "\\x1b[31m\\x9b" in shown


def test_redirected_csv_is_utf_8_whatever_the_code_page(monkeypatch):
    redirected = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", newline="\r\n")
    monkeypatch.setattr(sys, "stdout", redirected)
    with writing_csv(Path("-"), ["path", "label"]) as write:
        write(["café.jpg", "猫"])
    assert redirected.buffer.getvalue() == "path,label\ncafé.jpg,猫\n".encode()


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        ("C:\\photos\\été", "C:\\photos\\été"),
        ("my photos", '"my photos"'),
        ("Bob's", '"Bob\'s"'),
        ("a&b", '"a&b"'),
        ("1,5", '"1,5"'),
        ("D:\\my photos\\", '"D:\\my photos\\\\"'),
        ('say "a"', '"say ""a"""'),
        ("", '""'),
    ],
)
def test_a_word_is_quoted_as_windows_reads_it(on_windows, word, quoted):
    assert command_line(["shotgap", word]) == f"shotgap {quoted}"


def test_advice_is_quoted_for_the_system(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    features, labels = clusters([6, 6])
    np.savez("my rows.npz", features=features, labels=labels)
    if sys.platform != "win32":
        assert "my rows.npz" in shlex.split(shotgap.diagnose("my rows.npz").verdict.actions[0].command)
    request.getfixturevalue("on_windows")
    assert ' "my rows.npz" ' in shotgap.diagnose("my rows.npz").verdict.actions[0].command


class ResolvedWindowsPath(PureWindowsPath):
    def resolve(self):
        return self


@pytest.mark.parametrize(("folder", "spelled"), [("D:\\work", "../photos/1.jpg"), ("C:\\work", "D:/photos/1.jpg")])
def test_a_path_in_a_table_under_windows_rules(monkeypatch, folder, spelled):
    monkeypatch.setattr(table_paths, "os", SimpleNamespace(path=ntpath, sep="\\"))
    assert table_paths.path_in_table(ResolvedWindowsPath("D:\\photos\\1.jpg"), ResolvedWindowsPath(folder)) == spelled


def test_a_table_on_another_drive_leads_back_to_its_photos(tmp_path, monkeypatch):
    pool, table = write_classes(tmp_path / "pool", 2, 3), tmp_path / "work" / "labels.csv"
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:\\pool", "C:\\work"))
        shotgap.suggest(pool, count=4, random=True, out=table)
    first = paths_in(table)
    table.write_text("path,label\n" + "".join(f"{path},{Path(path).parent.name}\n" for path in first))
    assert shotgap.fit(table, encoder="pixels", learner="pn").data.images == 4
    rest = shotgap.suggest(pool, count=6, random=True, exclude=table).paths
    assert sorted(map(Path, first + rest)) == sorted(pool.rglob("*.png"))


@pytest.mark.parametrize("separator", ["/", "\\"])
def test_exclude_knows_the_rows_of_a_feature_file_from_windows(tmp_path, separator):
    paths = [f"pool\\{row}.jpg" for row in range(6)]
    np.savez(tmp_path / "pool.npz", features=clusters([3, 3])[0], paths=paths)
    (tmp_path / "t.csv").write_text("path,label\n" + "".join(f"pool{separator}{row}.jpg,a\n" for row in range(4)))
    assert sorted(shotgap.suggest(tmp_path / "pool.npz", count=6, exclude=tmp_path / "t.csv").paths) == paths[4:]


def test_the_estimator_takes_every_seed_that_scikit_learn_does():
    features, labels = clusters([12] * 3, noise=3)

    def weights(seed):
        return clone(shotgap.FewShotClassifier(random_state=seed)).fit(features, labels).coef_.tolist()

    assert weights(np.random.RandomState(1)) == weights(np.random.RandomState(1)) != weights(np.random.RandomState(2))
    assert weights(np.int64(3)) == weights(3)
    assert weights(None) == weights(0)
    with pytest.raises(ValueError, match="cannot be used to seed"):
        weights("seven")
