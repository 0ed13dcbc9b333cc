"""A MODEL or a RUN is whole at every instant, has one writer, and is never believed once it is damaged."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from disk import before_each_change, disk_full_at, left_by_kills, names_in, overwrite
from places import STORED
from samples import clusters, with_nuisance

import shotgap
from shotgap import InputError
from shotgap._utils.storage.atomic import write_text
from shotgap._utils.storage.folders import claimed
from shotgap.model import folder as model_folder
from shotgap.research.training import run_writer

BRIEF = {"epochs": 1, "steps": 0, "whitening": [0.4], "validations": 1, "validation_episodes": 4}
OLD_DATA, NEW_DATA = with_nuisance(20, 6, width=8), with_nuisance(20, 6, width=8, seed=5)
MODEL_FILES = ["model.json", "notes.txt", "weights.safetensors"]
RUN_FILES = ["metrics.jsonl", "notes.txt", "phase1.safetensors", "run.json", "weights.safetensors"]


@pytest.fixture(scope="module")
def models():
    return [shotgap.fit(clusters([3] * classes), learner="pn").model for classes in (2, 3)]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    train(OLD_DATA, folder)
    (folder / "notes.txt").write_text("mine")
    return folder


def train(data, folder, **options):
    return shotgap.train(data, out=folder, config=BRIEF, **options)


def answers_of(model):
    return model.predict_proba(clusters([3, 3])[0]).tolist()


def identity_of(run):
    """Reads every file that anything reads."""
    run_writer.read_finished(run, run_writer.PHASE1_FILE)
    return shotgap.load(run).fingerprint()


def interrupted(data, folder, monkeypatch, **options):
    with monkeypatch.context() as patch:
        patch.setattr(run_writer, "finish", lambda *_: signal.default_int_handler(signal.SIGINT, None))
        with pytest.raises(KeyboardInterrupt):
            train(data, folder, **options)


def in_turn(values):
    return [value for value, _ in itertools.groupby(values)]


def test_a_model_is_old_or_new_wherever_its_writer_is_killed(models, tmp_path):
    old, new = models
    folder = old.save(tmp_path / "model")
    (folder / "notes.txt").write_text("mine")
    remains = left_by_kills(folder, lambda: new.save(folder, overwrite=True))
    assert in_turn(answers_of(shotgap.load(one)) for one in remains) == [answers_of(old), answers_of(new)]

    # A second kill, while the first one's staged file is all that makes the folder whole.
    half_done = next(one for one in remains if shotgap.load(one).classes == new.classes)
    again = left_by_kills(half_done, lambda: old.save(half_done, overwrite=True))
    assert in_turn(answers_of(shotgap.load(one)) for one in again) == [answers_of(new), answers_of(old)]
    for one in remains:
        assert names_in(old.save(one, overwrite=True)) == MODEL_FILES
        assert (one / "notes.txt").read_text() == "mine"


def test_a_model_of_format_1_is_replaced_as_safely(models, tmp_path):
    folder = shutil.copytree(STORED / "format-1" / "model", tmp_path / "model")
    classes = shotgap.load(folder).classes
    remains = left_by_kills(folder, lambda: models[1].save(folder, overwrite=True))
    assert in_turn(shotgap.load(one).classes for one in remains) == [classes, models[1].classes]


def test_a_first_save_that_is_killed_can_be_repeated(models, tmp_path):
    for one in left_by_kills(tmp_path / "model", lambda: models[0].save(tmp_path / "model")):
        if not (one / "model.json").exists():
            assert names_in(models[1].save(one)) == ["model.json", "weights.safetensors"]
        assert shotgap.load(one).classes


def test_a_reader_that_a_writer_overtakes_gets_the_new_model(models, tmp_path, monkeypatch):
    folder, read = models[0].save(tmp_path / "model"), model_folder.read_weights

    def overtaken(*arguments):
        monkeypatch.setattr(model_folder, "read_weights", read)
        models[1].save(folder, overwrite=True)
        return read(*arguments)

    monkeypatch.setattr(model_folder, "read_weights", overtaken)
    assert shotgap.load(folder).classes == models[1].classes


@pytest.mark.slow
def test_a_run_is_old_or_new_wherever_its_writer_is_killed(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "run")
    remains = left_by_kills(folder, lambda: train(NEW_DATA, folder, overwrite=True))
    old, new = identity_of(finished), identity_of(folder)
    assert old != new
    assert in_turn(map(identity_of, remains)) == [old, new]
    for one in remains[::4]:
        train(NEW_DATA, one, overwrite=True)
        assert (identity_of(one), names_in(one), (one / "notes.txt").read_text()) == (new, RUN_FILES, "mine")


@pytest.mark.slow
def test_a_first_run_that_is_killed_ends_the_same(finished, tmp_path):
    remains = left_by_kills(tmp_path / "run", lambda: train(OLD_DATA, tmp_path / "run"))
    for one in {tuple(name for name in names_in(one) if name[0] != "."): one for one in remains}.values():
        if not ((one / "run.json").exists() and run_writer.read_run(one).finished):
            train(OLD_DATA, one)
        assert identity_of(one) == identity_of(finished)


def test_a_replacement_resumes_while_the_old_run_still_serves(finished, tmp_path, monkeypatch):
    folder = shutil.copytree(finished, tmp_path / "run")
    interrupted(NEW_DATA, folder, monkeypatch, overwrite=True)
    assert identity_of(folder) == identity_of(finished)
    monkeypatch.delattr(run_writer, "begin")
    train(NEW_DATA, folder, overwrite=True)
    assert identity_of(folder) != identity_of(finished)


def test_a_full_disk_is_named_and_loses_no_model(models, tmp_path):
    with disk_full_at(tmp_path, -1) as writes:
        models[1].save(tmp_path / "whole")
    assert len(writes) == 5
    for number in range(len(writes)):
        folder = models[0].save(tmp_path / str(number))
        with disk_full_at(folder, number), pytest.raises(OSError, match=f"Cannot write {folder}.*No space") as caught:
            models[1].save(folder, overwrite=True)
        assert caught.value.errno == errno.ENOSPC
        is_last = number == len(writes) - 1
        assert shotgap.load(folder).classes == models[is_last].classes
        assert is_last or names_in(folder) == ["model.json", "weights.safetensors"]


@pytest.mark.parametrize("command", ["train", "embed", "predict", "suggest"])
def test_every_command_names_the_place_that_is_full(cli, models, tmp_path, command):
    features, labels = clusters([6] * 20)
    np.savez(data := tmp_path / "data.npz", features=features, labels=labels)
    words = {"predict": [models[0].save(tmp_path / "model"), data], "suggest": [data, "--count", 2]}
    out = tmp_path / "full" / {"train": "run", "embed": "out.npz"}.get(command, "out.csv")
    with disk_full_at(out.parent):
        outcome = cli(command, *words.get(command, [data]), "--out", out)
    assert outcome.status == 2
    assert f"Error: Cannot write {out}" in outcome.err
    assert not out.parent.exists() or names_in(out.parent) == []


WRITERS = {
    "fit": lambda folder: shotgap.fit(OLD_DATA, out=folder, overwrite=True, learner="pn"),
    "diagnose": lambda folder: shotgap.diagnose(clusters([6] * 2), out=folder, overwrite=True),
    "save": lambda folder: shotgap.fit(OLD_DATA, learner="pn").model.save(folder, overwrite=True),
    "train": lambda folder: train(OLD_DATA, folder, overwrite=True),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS)
def test_a_second_writer_is_refused_until_the_first_has_written(tmp_path, name):
    refusals = []

    def second_writer(event, *_):
        if event == "os.rename":
            with pytest.raises(InputError, match="Another command is writing") as caught:
                WRITERS[name](tmp_path / "out")
            refusals.append(caught)

    with before_each_change(tmp_path / "out", second_writer):
        WRITERS[name](tmp_path / "out")
    assert refusals
    assert shotgap.load(tmp_path / "out")


def test_a_second_fit_is_refused_before_it_starts_its_work(tmp_path):
    with claimed(tmp_path), pytest.raises(InputError, match="Another command is writing"):
        shotgap.fit("no such data", out=tmp_path)


def test_a_refused_command_leaves_no_folder(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        shotgap.fit("no such data", out=tmp_path / "new" / "model")
    assert names_in(tmp_path) == []


WRITING = """
import pathlib, sys
from shotgap._utils.storage.atomic import replacing
from shotgap._utils.storage.folders import claimed
folder = pathlib.Path(sys.argv[1])
with claimed(folder), replacing(folder / "model.json") as draft:
    draft.write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_an_ended_process_frees_its_folder(models, tmp_path, name):
    folder, number = tmp_path / "model", getattr(signal, name)
    script = f"import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)\n{WRITING}"  # even under nohup
    with subprocess.Popen([sys.executable, "-c", script, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as it:
        it.stdout.readline()
        with pytest.raises(InputError, match="Another command is writing"):
            models[0].save(folder)
        it.send_signal(number)
        assert it.wait() == -number
    assert folder.exists() == (name == "SIGKILL")
    assert names_in(models[0].save(folder)) == ["model.json", "weights.safetensors"]


def test_an_output_never_replaces_a_pipe(models, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for keyword in ("out", "report"):
        with pytest.raises(InputError, match="a device or a pipe"):
            shotgap.predict(models[0], OLD_DATA[0], **{keyword: tmp_path / "pipe"})
    assert (tmp_path / "pipe").is_fifo()


def test_a_folder_that_exists_is_judged_by_its_own_permissions(models, tmp_path, monkeypatch):
    for name in ("mounted", "locked"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(os, "access", lambda path, _: path == tmp_path / "mounted")  # permissions do not bind root
    assert shotgap.load(models[0].save(tmp_path / "mounted")).classes == models[0].classes
    with pytest.raises(InputError, match="locked is read-only"):
        models[0].save(tmp_path / "locked")


def test_a_write_removes_only_old_drafts_and_leaves_the_signals_as_they_were(tmp_path):
    for name in (".0123456789ab.draft.csv", ".ba9876543210.draft.csv", ".my.draft.csv"):
        (tmp_path / name).touch()
    for name in (".0123456789ab.draft.csv", ".my.draft.csv"):
        os.utime(tmp_path / name, (0, 0))
    before = signal.getsignal(signal.SIGTERM)
    write_text(tmp_path / "out.csv", "")
    assert names_in(tmp_path) == [".ba9876543210.draft.csv", ".my.draft.csv", "out.csv"]
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("checkpoint.safetensors", lambda file: os.truncate(file, file.stat().st_size // 2)),
        ("checkpoint.safetensors", lambda file: overwrite(file, file.stat().st_size - 512, bytes(512))),
        ("run.json", lambda file: os.truncate(file, 0)),
    ],
    ids=["cut off", "zeroed", "empty"],
)
def test_a_damaged_run_is_refused_or_replaced(finished, tmp_path, monkeypatch, name, damage):
    interrupted(OLD_DATA, tmp_path, monkeypatch)
    damage(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}.*overwrite=True"):
        train(OLD_DATA, tmp_path)
    train(OLD_DATA, tmp_path, overwrite=True)
    assert identity_of(tmp_path) == identity_of(finished)
    assert names_in(tmp_path) == [name for name in RUN_FILES if name != "notes.txt"]


def fill_tensor(file, ending, byte, length=None):
    content = file.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    first, last = next(one for name, one in json.loads(content[8:start]).items() if name.endswith(ending))[
        "data_offsets"
    ]
    overwrite(file, start + first, byte * (length or last - first))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("byte", [b"\x00", b"\xff"])
@pytest.mark.parametrize(("tensor", "length"), [("head.weight", None), ("exemplars", 16), ("exemplar_targets", None)])
def test_a_lost_block_of_a_model_is_refused(tmp_path, version, byte, tensor, length):
    folder = shutil.copytree(STORED / f"format-{version}" / "model", tmp_path / "model")
    fill_tensor(folder / "weights.safetensors", tensor, byte, length)
    with pytest.raises(InputError, match="damaged"):
        shotgap.load(folder)


@pytest.mark.slow
def test_a_lost_block_in_a_backbone_with_no_checksum_is_noticed(tmp_path, caplog):
    folder = shutil.copytree(STORED / "format-1" / "transformers-5.27" / "vit" / "run", tmp_path / "run")
    shotgap.load(folder)
    assert "damaged" not in caplog.text
    fill_tensor(folder / "weights.safetensors", "projection.weight", b"\x00", 512)
    shotgap.load(folder)
    assert "may be damaged" in caplog.text
    fill_tensor(folder / "weights.safetensors", "projection.weight", b"\xff", 4)
    with pytest.raises(InputError, match="holds NaN"):
        shotgap.load(folder)


@pytest.mark.parametrize(("key", "value"), [("scale", 0), ("sha256", "../other")])
def test_an_impossible_value_in_the_document_is_named(models, tmp_path, key, value):
    file = models[0].save(tmp_path) / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {key: value}))
    with pytest.raises(InputError, match=f"damaged, at `{key}`"):
        shotgap.load(tmp_path)
