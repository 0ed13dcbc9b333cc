"""The prediction server, as these tests start it on loopback."""

import json
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest
from browsing import resize
from labelling_jobs import PARTS, request
from samples import write_classes
from selenium.webdriver.support.wait import WebDriverWait

import shotgap
from shotgap._utils.http import address_of, listen, running
from shotgap.inference.prediction import DecisionRules
from shotgap.serving import guard, routes
from shotgap.serving.batcher import Batcher

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def work(tmp_path_factory, _own_cache):
    folder = tmp_path_factory.mktemp("serve")
    fitted = shotgap.fit(write_classes(folder / "photos", PARTS, 5), encoder="pixels", effort="quick")
    return fitted.model, sorted(write_classes(folder / "new", PARTS, 8, first=50).rglob("*.png"))


@contextmanager
def served(model, token=None):
    app = guard.Guard(routes.application(model, Batcher(model, DecisionRules(top=2), None)), token, 100_000)
    with listen(0) as listener, running(app, listener):
        yield address_of(listener) + "/", app


def post(address, body, **headers):
    status, content, _ = request(address, "predict", body, headers)
    return status, json.loads(content)


def form(files):
    parts = (
        f'--b\r\nContent-Disposition: form-data; name="image"; filename="{name}"\r\n\r\n'.encode() + content + b"\r\n"
        for name, content in files
    )
    return {"body": b"".join(parts) + b"--b--\r\n", "Content-Type": "multipart/form-data; boundary=b"}


@contextmanager
def begun(address, length):
    """A request whose body has not been sent."""
    with socket.create_connection(("127.0.0.1", urlsplit(address).port), timeout=30) as client:
        framing = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
        client.sendall(f"POST /predict HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{framing}\r\n\r\n".encode())
        yield client


@pytest.mark.parametrize("is_file", [False, True])
def test_each_of_many_clients_gets_what_predict_gives_for_its_own_image(work, is_file, tmp_path, monkeypatch):
    model, files = work
    if is_file:  # a small one, which answers several batches at once
        monkeypatch.setenv("OMP_NUM_THREADS", "3")
        model = shotgap.load(model.export(tmp_path / "model.onnx"))
    expected = shotgap.predict(model, files, top=2).to_dict()["predictions"]
    bodies = [file.read_bytes() for file in files]
    with served(model) as (address, _), ThreadPoolExecutor(16) as clients:
        *singles, bad = clients.map(lambda body: post(address, body), [*bodies, bodies[0][:50]])
        status, several = post(address, **form((file.name, file.read_bytes()) for file in files))
    assert (status, bad[0], {status for status, _ in singles}) == (200, 400, {200})
    assert [one["path"] for one in several["predictions"]] == [file.name for file in files]
    for answers in ([answer["predictions"][0] for _, answer in singles], several["predictions"]):
        assert [(one.keys(), one["label"]) for one in answers] == [(one.keys(), one["label"]) for one in expected]
        assert [one["distance"] for one in answers] == pytest.approx([one["distance"] for one in expected], rel=1e-3)


def test_only_an_images_own_bytes_are_read(work):
    model, (file, *_) = work
    with served(model) as (address, _):
        for body in (b"", str(file).encode(), file.as_uri().encode(), {"path": str(file)}):
            assert post(address, body)[0] == 400
        status, answer = post(address, **form([("a.png", file.read_bytes()), (str(file), b"")]))
        assert status == 400 and file.name in answer["error"] and "a.png" not in answer["error"]
        assert post(address, **form([]))[0] == post(address, **form([("a.png", b"x")] * 65))[0] == 400


def test_the_host_the_origin_and_the_token_are_checked(work):
    model, body = work[0], work[1][0].read_bytes()
    with served(model) as (address, _):
        assert post(address, body, Host="site.test")[0] == post(address, body, Origin="http://site.test")[0] == 403
    with served(model, "secret") as (address, _):
        assert [post(address, body, **wrong)[0] for wrong in ({}, {"Authorization": "Bearer secre"})] == [401, 401]
        assert post(address, body, Authorization="Bearer secret", Host="camera.test")[0] == 200
        assert post(address, body, Authorization="Bearer secret", Origin="http://site.test")[0] == 403
        assert [request(address, path)[0] for path in ("model", "health", "openapi.json", "")] == [401, 200, 200, 200]


def test_limits_are_met_before_a_body_is_read(work, monkeypatch):
    monkeypatch.setattr(guard, "MOST_UNDER_WAY", 2)
    model, body = work[0], work[1][0].read_bytes()
    with served(model) as (address, app):
        with begun(address, 100_001) as client:
            assert b" 413 " in client.recv(100)
        with begun(address, None) as client:
            client.sendall(b"%x\r\n%s\r\n" % (100_001, bytes(100_001)))
            assert b" 413 " in client.recv(100)
        with ExitStack() as stack:
            while app.under_way:
                time.sleep(0.01)
            stack.enter_context(begun(address, 10)), stack.enter_context(begun(address, 10))
            while app.under_way < 2:
                time.sleep(0.01)
            assert (post(address, b"")[0], request(address, "health")[0]) == (503, 200)
        while app.under_way:
            time.sleep(0.01)
        assert post(address, body)[0] == 200
        monkeypatch.setattr(routes, "_SECONDS_FOR_A_BODY", 0.05)
        with begun(address, 10) as client:
            assert b" 408 " in client.recv(100)


def test_its_documents_describe_its_answers(work):
    with served(work[0]) as (address, _):
        described, document = (json.loads(request(address, path)[1]) for path in ("model", "openapi.json"))
        (answer,) = post(address, work[1][0].read_bytes())[1]["predictions"]
    schemas = document["components"]["schemas"]
    assert described["classes"] == PARTS and described.keys() == schemas["Description"]["properties"].keys()
    assert answer.keys() == schemas["Prediction"]["properties"].keys()


def test_its_page_asks_for_the_token_and_shows_the_answer(work, browser):
    def answer_to(file):
        before = len(browser.find_elements("css selector", "li span:not(:empty)"))
        browser.find_element("id", "files").send_keys(str(file))
        wait = WebDriverWait(browser, 60, 0.05)
        return wait.until(lambda _: browser.find_elements("css selector", "li span:not(:empty)")[: -before or None])[
            0
        ].text

    with served(work[0], "secret") as (address, _):
        resize(browser, 375)
        browser.get(address)
        assert "token" in answer_to(work[1][0])
        browser.find_element("id", "token").send_keys("secret")
        assert answer_to(work[1][-1]).startswith(f"{work[1][-1].name}: washer, ")


def test_other_hosts_need_a_token(work, monkeypatch):
    monkeypatch.delenv("SHOTGAP_TOKEN", raising=False)
    monkeypatch.setattr("shotgap.api.serve.listen", None)  # so that nothing could listen, were it let through
    with pytest.raises(shotgap.InputError, match="needs a token"):
        shotgap.serve(work[0], host="0.0.0.0")


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_the_command_serves_an_onnx_file_without_torch_and_finishes_on_sigterm(work, tmp_path):
    program = "import sys; sys.modules['torch'] = None; from shotgap.cli import main; main()"
    words = [sys.executable, "-c", program, "serve", work[0].export(tmp_path / "model.onnx"), "--port", "0"]
    body = work[1][0].read_bytes()
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Serving at")).split()[-1] + "/"
            with begun(address, len(body)) as client:
                assert request(address, "health")[0] == 200  # so the other has been taken too
                server.terminate()
                time.sleep(0.3)
                client.sendall(body)
                assert b'"label":"bolt"' in b"".join(iter(lambda: client.recv(1000), b""))
            assert server.wait(30) == -signal.SIGTERM
        finally:
            server.kill()


def test_an_answer_does_not_wait_for_the_clients_acknowledgement():
    with listen(0) as listener, socket.create_connection(listener.getsockname()), listener.accept()[0] as accepted:
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
