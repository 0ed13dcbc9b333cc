"""What is on disk is not asked for, built or hashed again. The hub here is a stand-in on this machine."""

import copy
import hashlib
import json
import logging
import pickle
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from default_encoders import save_captioned
from make_stored import LABELLED, NEW, TRAINING, save_source, tiles
from samples import write_classes

import shotgap
from shotgap import InputError
from shotgap.distillation.student import DEFAULT_STUDENT
from shotgap.encoders import encoder as encoder_module, model_files, pretrained, stored, text
from shotgap.encoders.choose import DEFAULT_ENCODER
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.pretrained import load_pretrained
from shotgap.encoders.text import reads_text, text_vectors
from shotgap.pipeline.search_space import SECOND_ENCODER
from shotgap.research.training.low_rank import LowRank

pytestmark = pytest.mark.slow

MAIN, EARLIER = "a" * 40, "b" * 40  # commits


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch, empty_cache):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves hub/OWNER/NAME, with a subfolder for each other revision. Gives the paths that were asked for."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            repository, _, rest = self.path.lstrip("/").partition("/resolve/")
            folder = tmp_path / "hub" / repository
            revision, _, name = rest.partition("/")
            revision = "" if revision in ("main", MAIN) else revision
            file = folder / revision / name
            status, error, content = 200, "", b""
            if not folder.is_dir():
                status, error = 401, "RepoNotFound"
            elif (folder / "gated").exists():
                status, error = 401, "GatedRepo"
            elif not file.parent.is_dir():
                status, error = 404, "RevisionNotFound"
            elif not file.is_file():
                status, error = 404, "" if "siglip" in repository else "EntryNotFound"  # a mirror gives no code
            else:
                content = file.read_bytes()
            self.send_response(status)
            headers = {
                "X-Error-Code": error,
                "X-Repo-Commit": revision or MAIN,
                "ETag": hashlib.sha1(content).hexdigest(),
            }
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "downloads"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield requests
        server.shutdown()


def publish(family, repository):
    save_source(family)
    return Path(shutil.move(family, Path("hub", repository)))


@pytest.fixture
def work(monkeypatch):
    """Each network that is built, and each pass of a hash over its weights."""
    done = []

    def watch(module, name, word):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *arguments: (done.append(word), function(*arguments))[1])

    for module, name in ((pretrained, "_examined"), (pretrained, "_build"), (stored, "_network"), (text, "_embedded")):
        watch(module, name, "build")
    watch(encoder_module, "fingerprint", "hash")
    watch(encoder_module, "layout_free_fingerprint", "sum")
    return done


@pytest.mark.parametrize("name", ["someone/vit", "someone/shards", "timm/test_vit.r160_in1k", "test_vit.r160_in1k"])
def test_a_model_on_disk_needs_no_hub(hub, empty_cache, name):
    vit = publish("vit", "someone/vit")
    transformers.AutoModel.from_pretrained(vit).save_pretrained("hub/someone/shards", max_shard_size="2kB")
    shutil.copy(vit / "preprocessor_config.json", "hub/someone/shards")
    timm.models._hub.save_for_hf(timm.create_model("test_vit"), "hub/timm/test_vit.r160_in1k", safe_serialization=True)
    first = shotgap.embed(NEW[:1], encoder=name).features
    assert hub
    hub.clear()
    shotgap.embed(NEW, encoder=name)
    shutil.rmtree(empty_cache)
    np.testing.assert_array_equal(shotgap.embed(NEW[:1], encoder=name).features, first)
    assert hub == []


def test_class_names_need_neither_the_hub_nor_the_network_again(hub, empty_cache, work):
    save_captioned("hub/someone/siglip")

    def vectors():
        encoder = Encoder("someone/siglip", load_pretrained("someone/siglip", None, "squash"))
        assert reads_text(encoder)
        return text_vectors(encoder, [["red apple"], ["pear"]])

    first = vectors()
    hub.clear()
    shutil.rmtree(empty_cache)
    assert torch.equal(vectors(), first)
    work.clear()
    assert torch.equal(vectors(), first)
    assert hub == work == []


@pytest.mark.parametrize("name", ["someone/siglip", "test_vit.r160_in1k"])
def test_every_file_comes_from_the_revision_that_is_named(hub, name):
    save_captioned(f"hub/someone/siglip/{EARLIER}")
    folder = f"hub/timm/test_vit.r160_in1k/{EARLIER}"
    timm.models._hub.save_for_hf(timm.create_model("test_vit"), folder, safe_serialization=True)
    encoder = Encoder(f"{name}@{EARLIER}", load_pretrained(f"{name}@{EARLIER}", None, "squash"))
    if "siglip" in name:
        assert reads_text(encoder)
        text_vectors(encoder, [["pear"]])
    assert {path.split("/")[-2] for path in hub} == {EARLIER}
    hub.clear()
    load_pretrained(encoder.name, None, "squash")
    assert hub == []
    with pytest.raises(InputError, match="not that revision"):
        load_pretrained(f"{name}@v9", None, "squash")


def test_a_pinned_model_ignores_main_unless_nothing_else_can_be_had(hub, monkeypatch, caplog):
    assert model_files.PINNED_COMMITS.keys() == {DEFAULT_ENCODER, SECOND_ENCODER, DEFAULT_STUDENT}
    monkeypatch.setitem(model_files.PINNED_COMMITS, "someone/vit", EARLIER)
    shutil.copytree(publish("vit", "someone/vit"), "earlier")
    shutil.move("earlier", f"hub/someone/vit/{EARLIER}")

    def commit(name, is_offline):
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", is_offline)
        return model_files.ModelFiles.of(name).folder.name

    assert commit("someone/vit@main", is_offline=False) == MAIN
    assert commit("someone/vit", is_offline=True) == MAIN
    assert f"someone/vit@{MAIN}" in caplog.text
    assert commit("someone/vit", is_offline=False) == commit("someone/vit", is_offline=True) == EARLIER


def test_capitals_in_a_class_name_change_nothing():
    save_captioned("siglip")  # whose tokenizer keeps them, as SigLIP 2's does
    vectors = text_vectors(Encoder("siglip", load_pretrained("siglip", None, "squash")), [["Red Apple"], ["red apple"]])
    torch.testing.assert_close(vectors[0], vectors[1])


def test_a_download_is_announced_and_goes_on_where_it_stopped(hub, monkeypatch, caplog):
    folder = publish("vit", "someone/vit")
    (folder / "model.safetensors").rename("weights")
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        shotgap.embed(NEW, encoder="someone/vit")
    Path("weights").rename(folder / "model.safetensors")
    hub.clear()
    caplog.set_level(logging.INFO, "shotgap")
    monkeypatch.setattr("shotgap.encoders.model_files._LARGE_DOWNLOAD", 1000)
    shotgap.embed(NEW, encoder="someone/vit")
    assert "Downloading someone/vit, once: 0 MB." in caplog.text
    assert {path.rpartition("/")[2] for path in hub} == {"model.safetensors"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (None, "neither a folder nor a model on the hub"),
        ({"gated": {}}, "is gated"),
        ({"open_clip_config.json": {}}, "open_clip's format"),
        ({"README.md": {}}, "has no config.json"),
        ({"config.json": {"model_type": "siglip2"}}, "NaFlex"),
        ({"config.json": {"model_type": "bert"}}, "not an image encoder"),
        ({"config.json": {"model_type": "vit"}}, "has no preprocessor_config.json"),
    ],
)
def test_the_real_cause_is_named_before_any_weights_are_fetched(hub, files, cause):
    for name, content in (files or {}).items():
        Path("hub/someone/model").mkdir(parents=True)
        Path("hub/someone/model", name).write_text(json.dumps(content))
    with pytest.raises(InputError, match=cause):
        shotgap.embed(NEW, encoder="someone/model")
    assert not any("safetensors" in path for path in hub)


def test_a_local_folder_names_its_cause_too():
    save_source("vit")
    Path("vit/model.safetensors").write_bytes(b"cut off")
    with pytest.raises(InputError, match="files are damaged"):
        shotgap.embed(NEW, encoder="vit")
    Path("vit/config.json").rename("vit/open_clip_config.json")
    with pytest.raises(InputError, match="open_clip's format"):
        shotgap.embed(NEW, encoder="vit")


def test_weights_are_hashed_once_and_a_warm_command_builds_nothing(work):
    save_source("siglip")
    first = shotgap.diagnose(LABELLED, encoder="siglip", separate_copies=True)
    assert work == ["build", "hash", "sum"]
    work.clear()
    assert shotgap.diagnose(LABELLED, encoder="siglip", separate_copies=True).model == first.model
    shotgap.evaluate(LABELLED, encoder="siglip", separate_copies=True, episodes=10, shot=1)
    assert work == []
    shotgap.embed(NEW, encoder="siglip")
    assert work == ["build"]


def test_a_run_is_not_built_or_hashed_again(work):
    save_source("vit")
    shotgap.train(LABELLED, encoder="vit", finetune=True, out="run", config=TRAINING, separate_copies=True)
    first = shotgap.embed(NEW, encoder="run").features
    work.clear()
    np.testing.assert_array_equal(shotgap.embed(NEW, encoder="run").features, first)
    assert work == []


def test_a_model_is_not_built_or_hashed_to_score_cached_images(work):
    save_source("vit")
    shotgap.fit(LABELLED, encoder="vit", learner="pn", effort="quick", out="model")
    first = shotgap.evaluate(tiles([12, 13]), model="model").results
    work.clear()
    assert shotgap.evaluate(tiles([12, 13]), model="model").results == first
    assert work == []


def test_findings_are_never_stale_and_heal(empty_cache):
    save_source("vit")
    save_source("beit")
    first = shotgap.embed(NEW, encoder="vit").features
    for file in empty_cache.rglob("*.json"):
        file.write_bytes(b"\0\xff")
    np.testing.assert_array_equal(shotgap.embed(NEW, encoder="vit").features, first)

    unbuilt, model = load_pretrained("vit", None, "squash"), transformers.AutoModel.from_pretrained("vit")
    model.layernorm.bias.data += 1
    model.save_pretrained("vit")
    np.testing.assert_allclose(shotgap.embed(NEW, encoder="vit").features, first + 1, atol=1e-5)
    with pytest.raises(InputError, match="changed while they were in use"):
        unbuilt.build()


def test_a_fitted_model_outlives_its_source_though_nothing_was_embedded():
    save_source("vit")
    cold, warm = (shotgap.fit(LABELLED, encoder="vit", learner="pn").model for _ in range(2))
    shutil.rmtree("vit")
    np.testing.assert_allclose(warm.predict_proba(NEW), cold.predict_proba(NEW), atol=1e-6)


def test_an_unbuilt_backbone_is_like_any_other_and_notices_new_weights():
    save_source("dinov2")
    built = load_pretrained("dinov2", None, "squash")
    weights, name = built.state_dict(), built.fingerprint()

    def unbuilt():
        return pickle.loads(pickle.dumps(copy.deepcopy(load_pretrained("dinov2", None, "squash"))))

    torch.testing.assert_close(unbuilt().state_dict(), weights)
    assert len(list(unbuilt().parameters())) == len(weights)
    assert unbuilt().double().network.model.layernorm.weight.dtype == torch.float64
    loaded, tuned = unbuilt(), unbuilt()
    loaded.load_state_dict({key: 2 * tensor for key, tensor in weights.items()})
    body = LowRank(tuned, 2, 0)
    for update in body.parameters():
        update.data += 1
    body.merge()
    assert len({name, loaded.fingerprint(), tuned.fingerprint()}) == 3
    assert unbuilt().fingerprint() == name


SLOW_IMPORTS = """
import sys
from shotgap.cli import app

def slow_imports(*words):
    app(words, standalone_mode=False)
    slow = "matplotlib", "pandas", "scipy", "scipy.stats", "sklearn", "timm", "torch._dynamo", "transformers"
    print([name for name in slow if name in sys.modules], file=sys.stderr)

slow_imports("predict", "model", "photos/kind00/000.png")
slow_imports("fit", "photos", "--encoder", "dinov2", "--out", "again")
slow_imports("diagnose", "photos", "--encoder", "dinov2")
"""


def test_the_default_family_starts_without_the_slow_libraries():
    save_source("dinov2")
    write_classes(Path("photos"), 3, 10)
    shotgap.fit("photos", encoder="dinov2", out="model")
    done = subprocess.run([sys.executable, "-c", SLOW_IMPORTS], capture_output=True, text=True, check=False)
    lists = [line for line in done.stderr.splitlines() if line.startswith("[")]
    assert lists == ["[]", "['scipy']", "['scipy']"], done.stderr
