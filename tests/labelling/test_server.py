"""The server's guards and refusals, against servers that these tests start."""

import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from labelling_jobs import ask, request, running, table_rows, write_pool
from samples import write_classes

import shotgap
from shotgap.labelling import routes

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(tmp_path_factory, _own_cache):
    folder = tmp_path_factory.mktemp("served")
    (folder / "secret.txt").write_text("secret")
    with running(write_pool(folder / "pool", 2, 3), out=folder / "labels.csv") as (address, _):
        yield address, folder


def test_it_listens_on_loopback_alone(served):
    port = urlsplit(served[0]).port
    own = [one for one in psutil.Process().net_connections("inet") if one.status == "LISTEN"]
    assert [one.laddr.ip for one in own if one.laddr.port == port] == ["127.0.0.1"]


@pytest.mark.parametrize("path", ["", "main.js", "pictures/0/small", "api/add_class"])
def test_every_request_needs_the_token_the_host_and_the_origin(served, path):
    address, own = served[0], urlsplit(served[0])
    body, token = {"name": "a"} if path.startswith("api") else None, own.path.strip("/")
    for start in ("/", "//", f"/{token[:-1]}/", f"/{token}x/", "/%C3%A9/", f"/x/../{token}/"):
        assert request(address, start + path, body)[0] == 403
    for host in ("site.test", f"127.0.0.1.site.test:{own.port}", "localhost@site.test", "127.0.0.2", "[::1]"):
        assert request(address, path, body, {"Host": host})[0] == 403
    for origin in ("http://site.test", "null", f"http://127.0.0.1:{own.port + 1}", f"https://{own.netloc}"):
        assert request(address, path, body, {"Origin": origin})[0] == 403
    assert ask(address, "status")["status"]["classes"] == []

    status, _, headers = request(address, path, body, {"Host": "localhost:9", "Origin": "http://localhost:9"})
    assert status == 200
    assert "default-src 'self'" in headers["Content-Security-Policy"]
    assert "blob:" not in headers["Content-Security-Policy"]
    if body:
        ask(address, "undo")


def test_only_the_page_and_this_data_sets_pictures_are_served(served):
    address, folder = served
    assert request(address, "pictures/5/large")[1][:2] == b"\xff\xd8"
    for path in (
        "pictures/6/small",
        "pictures/-1/small",
        "pictures/0/huge",
        "pictures/0/heat",
        "../secret.txt",
        "%2e%2e/routes.py",
    ):
        assert request(address, path)[0] == 404
    assert request(address, f"pictures/{folder}/secret.txt")[0] == 404
    assert request(address, "api/stop")[0] == 405


@pytest.mark.parametrize(
    ("action", "body", "status"),
    [
        ("assign", b"{", 400),
        ("assign", [], 400),
        ("assign", {"changes": [{"photo": "x"}]}, 400),
        ("assign", {"changes": [{"photo": -1, "label": "(skipped)", "seen": ""}]}, 409),
        ("assign", {"changes": [{"photo": 0, "label": "unknown", "seen": ""}]}, 409),
        ("finish", {"overwrite": False, "out": "elsewhere"}, 400),
        ("undo", {}, 409),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(served, action, body, status):
    answer = request(served[0], f"api/{action}", body)
    assert (answer[0], b'"error"' in answer[1]) == (status, True)
    assert not (served[1] / "labels.csv").exists()


def test_the_page_names_no_address_outside_itself():
    texts = "".join(file.read_text(encoding="utf-8") for file in Path(routes.__file__).with_name("page").iterdir())
    assert set(re.findall(r"https?://[^\"']*", texts)) == {"http://www.w3.org/2000/svg"}  # a namespace's name
    assert not re.search("innerHTML|insertAdjacentHTML|outerHTML", texts)


def test_what_could_not_be_saved_is_refused_at_the_start(served, tmp_path, cli):
    address, folder = served
    (tmp_path / "notes.csv").write_text("path,label,notes\n")
    (tmp_path / "names.csv").write_text("path,label\n100-0.png,bolt\n")
    (tmp_path / "file").write_text("")
    np.savez(tmp_path / "rows.npz", features=np.eye(3))

    def refusal(*words, pool=folder / "pool", out=tmp_path / "labels.csv"):
        outcome = cli("label", pool, "--out", out, "--no-browser", "--encoder", "pixels", *words)
        assert outcome.status == 2
        return outcome.err

    assert "Another page is labelling" in refusal(out=folder / "labels.csv")
    assert re.search(r"in use.*another --port", refusal("--port", urlsplit(address).port))
    assert "out of range" in refusal("--port", 70000)
    assert "is a file" in refusal("--model", tmp_path / "model", out=tmp_path / "file" / "labels.csv")
    assert "saving would lose" in refusal(out=tmp_path / "notes.csv")
    assert ".csv or .tsv" in refusal(out=tmp_path / "labels.xlsx")
    assert re.search("holds other files.*--model", refusal("--model", folder / "pool"))
    assert "needs image files" in refusal(pool=tmp_path / "rows.npz")
    assert "lists the pool" in refusal(pool=tmp_path / "names.csv", out=tmp_path / "names.csv")
    assert re.search("where its path says.*--labelled", refusal(out=tmp_path / "names.csv"))
    assert "--out outside it" in refusal("--labelled", tmp_path)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["file", "names.csv", "notes.csv", "rows.npz"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_a_killed_server_loses_no_label_and_ctrl_c_sums_up(tmp_path):
    write_pool(tmp_path / "pool", 2, 3)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    words = [sys.executable, "-m", "shotgap", "label", "pool", "--no-browser", "--encoder", "pixels", "--port", port]
    for photo, ending in enumerate((signal.SIGKILL, signal.SIGINT)):
        with subprocess.Popen(
            words,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),  # a background job ignores it
        ) as server:
            try:
                address = next(line for line in server.stderr if line.startswith("Label at")).split()[-1]
                ask(address, "add_class", name="bolt")
                answer = ask(address, "assign", changes=[{"photo": photo, "label": "bolt", "seen": ""}])
            finally:
                server.send_signal(ending)
            printed = server.communicate(timeout=60)[0]
        assert answer["status"]["labelled"] == len(table_rows(tmp_path / "labels.csv")) == photo + 1
    assert server.returncode == 0
    assert "2 labelled photos of 1 class" in printed and "shotgap fit labels.csv --out model" in printed
    assert sorted(file.name for file in tmp_path.iterdir()) == ["labels.csv", "pool"]


def test_closing_without_a_label_writes_nothing(tmp_path):
    with running(write_pool(tmp_path / "pool", 1, 2), out=tmp_path / "labels.csv") as (_, call):
        pass
    assert isinstance(call.result(), shotgap.Labelling) and call.result().path is None
    assert [file.name for file in tmp_path.iterdir()] == ["pool"]


def test_test_photos_and_those_of_no_class_are_not_offered_again(tmp_path):
    answers = ["a,train", "a,test", "(none of these),train", ",train"]
    rows = "".join(f"pool/{100 + number}-0.png,{answer}\n" for number, answer in enumerate(answers))
    (tmp_path / "first.csv").write_text("path,label,split\n" + rows)
    pool = write_pool(tmp_path / "pool", 1, 4)
    with running(pool, labelled=tmp_path / "first.csv", out=tmp_path / "labels.csv") as (address, _):
        answer = ask(address, "status", shown=[0, 1, 2, 3])
    photos = answer["status"]["photos"].values()
    assert "labels.csv" not in answer["status"]["saving"]["command"]  # which does not exist yet
    assert {Path(one["name"]).name: one["label"] for one in photos} == {"100-0.png": "a", "103-0.png": ""}


def test_a_rename_covers_the_test_photos_and_they_stay_unlearned(tmp_path):
    pool, split, table = write_pool(tmp_path / "pool", 1, 2), tmp_path / "split", tmp_path / "labels.csv"
    write_classes(split / "train", ["clip", "pin"], 4)
    write_classes(split / "test", ["clip", "pin"], 3, first=10)
    for old, new in (("pin", "nail"), ("nail", "tack")):
        with running(pool, labelled=split, out=table) as (address, call):
            ask(address, "rename", old=old, new=new)
            ask(address, "finish", overwrite=True)
        assert call.result().classes == {"clip": 4, new: 4}
        assert list(table_rows(table).values()) == [new] * 7
    assert shotgap.fit([split, table], encoder="pixels", effort="quick").data.images == 8
    for data in (split, [split, table]):
        result = shotgap.evaluate(data, model=tmp_path / "model")
        assert (result.data.images, result.results[0].accuracy.mean) == (6, pytest.approx(1))
        assert not any("does not know" in warning for warning in result.warnings)


def test_a_table_that_was_deleted_is_written_again_at_the_end(tmp_path):
    with running(write_pool(tmp_path / "pool", 1, 2), out=tmp_path / "labels.csv") as (address, call):
        ask(address, "add_class", name="unused")
        ask(address, "add_class", name="bolt")
        ask(address, "assign", changes=[{"photo": 0, "label": "bolt", "seen": ""}])
        (tmp_path / "labels.csv").unlink()
    assert (table_rows(call.result().path), call.result().classes) == ({"pool/100-0.png": "bolt"}, {"bolt": 1})


@pytest.mark.parametrize("options", [{}, {"thumbnails": True}])
def test_the_saved_model_holds_photos_only_if_asked(tmp_path, options):
    pool, labelled = write_pool(tmp_path / "pool", 1, 2), write_classes(tmp_path / "photos", 2, 3)
    with running(pool, labelled=labelled, out=tmp_path / "labels.csv", **options) as (address, call):
        ask(address, "finish", overwrite=False)
    assert any(picture.thumbnail for picture in shotgap.load(tmp_path / "model").exemplars) == bool(options)
    assert ("--thumbnails" in call.result().command) == bool(options)


def test_the_fit_command_reads_the_answers_beside_a_table_that_needs_options(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    files = sorted(write_classes(Path("store"), ["a", "b"], 2).rglob("*.png"))
    rows = "".join(f"{file.relative_to('store')},{'猫' if file.parent.name == 'a' else '狗'}\n" for file in files)
    Path("own.csv").write_text(f"scan,beast\n{rows}", encoding="gbk")
    options = {"path_column": "scan", "label_column": "beast", "images": "store", "encoding": "gbk"}
    with running(write_pool(Path("pool"), 1, 2), labelled="own.csv", **options) as (address, call):
        ask(address, "add_class", name="鸟")
        ask(address, "assign", changes=[{"photo": 5, "label": "鸟", "seen": ""}])
    fitted = cli(*shlex.split(call.result().command)[1:], "--json").json
    assert (set(fitted["classes"]), fitted["data"]["images"]) == ({"猫", "狗", "鸟"}, 5)


@pytest.mark.parametrize(("folder", "data"), [(".", "my photos"), ("my photos", ".")])
def test_the_command_that_diagnose_gives_opens_the_page(tmp_path, monkeypatch, cli, folder, data):
    write_classes(tmp_path / "my photos", 3, 5, noise=400)
    pool = write_pool(tmp_path / "pool", 3, 2)
    monkeypatch.chdir(tmp_path / folder)
    actions = shotgap.diagnose(data, encoder="pixels", effort="quick").verdict.actions
    command = next(action.in_browser for action in actions if action.kind == "labels").replace("UNLABELLED", str(pool))
    with patch("webbrowser.open", lambda address: request(address, "api/stop", {})):
        assert cli(*shlex.split(command)[1:], "--json").json["classes"] == {f"kind0{kind}": 5 for kind in range(3)}
