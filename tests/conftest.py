import gc
import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from browsing import chromium
from huggingface_hub import constants as hub
from hypothesis import HealthCheck, settings
from labelling_jobs import write_pool
from samples import QUICK, write_classes
from typer.testing import CliRunner

import shotgap
from shotgap._utils.messages import logger
from shotgap.cli import app

settings.register_profile(
    "seeded", derandomize=True, max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """With no pretrained model in reach either, or `diagnose` would try the default encoders in every test."""
    no_models, own = str(tmp_path_factory.mktemp("models")), (hub.HF_HUB_CACHE, hub.HF_HUB_OFFLINE)
    os.environ.update(SHOTGAP_CACHE=str(tmp_path_factory.mktemp("cache")), HF_HUB_CACHE=no_models, HF_HUB_OFFLINE="1")
    hub.HF_HUB_CACHE, hub.HF_HUB_OFFLINE = no_models, True
    return own


@pytest.fixture
def model_hub(_own_cache, monkeypatch):
    """For the few tests of real pretrained models."""
    for name, value in zip(("HF_HUB_CACHE", "HF_HUB_OFFLINE"), _own_cache, strict=True):
        monkeypatch.setattr(hub, name, value)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOTGAP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def tiny_defaults(tmp_path, monkeypatch, empty_cache):
    from default_encoders import use_tiny_defaults  # transformers takes seconds to import

    monkeypatch.chdir(tmp_path)
    return use_tiny_defaults(monkeypatch)


@pytest.fixture(scope="session")
def patch_encoder(tmp_path_factory):
    from plates import save_encoder  # transformers takes seconds to import

    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """20 classes of 12 images. Tests must not change it."""
    return write_classes(tmp_path_factory.mktemp("photos"), 20, 12)


@pytest.fixture(scope="session")
def run(photos, tmp_path_factory, _own_cache):
    return shotgap.train(photos, out=tmp_path_factory.mktemp("run"), encoder="convnet64", config=QUICK, device="cpu")


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def page_job(tmp_path, monkeypatch, browser):
    """The working folder, with a pool to label."""
    monkeypatch.chdir(tmp_path)
    write_pool(Path("pool"), size=30)
    browser.get("about:blank")
    browser.get_log("browser")
    return tmp_path


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli():
    def call(*words):
        result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
        return Outcome(result.exit_code, result.stdout, result.stderr)

    yield call
    logger.handlers, logger.propagate = [], True
    logger.setLevel(0)


def pytest_collection_finish():
    """Every full collection of garbage would otherwise walk all of torch and transformers."""
    gc.freeze()
    gc.set_threshold(20_000)
