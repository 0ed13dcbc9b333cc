"""A program written against a release keeps working: nothing in a pin may go, or change its meaning."""

import json
import re
from pathlib import Path

import pytest
from surface import results, surface

import shotgap

pytestmark = pytest.mark.slow

PINS = sorted((Path(__file__).parent / "released").glob("*.json"))
ON_PURPOSE = {
    # Without a learner, diagnose judges the model that fit ships. Its `results` are still pn's: see test_advice.py.
    *(f" diagnose {name} default: 'pn' became None" for name in ("parameters learner", "--learner")),
    # These have their upgrade steps in the changelog.
    *(f" {name} parameters thumbnails default: True became False" for name in ("fit", "export")),
    *(f" {name} --thumbnails default: True became False" for name in ("fit", "export")),
    " fit: .candidates[].views is gone",
}


@pytest.fixture(scope="module")
def made(tmp_path_factory, _own_cache):
    return results(tmp_path_factory.mktemp("surface"))


@pytest.fixture(scope="module")
def today(made):
    return json.loads(json.dumps(surface(made)))


def broken(pinned, current, path=""):
    """What the pin has and today's surface lacks or has changed, and what today's surface newly demands."""
    if isinstance(pinned, list):
        return [f"{path}: {name} is gone" for name in pinned if name not in current]
    if not isinstance(pinned, dict):
        is_relaxed = (path.endswith(" required") and pinned) or (path.endswith(" repeats") and not pinned)
        return [] if pinned == current or is_relaxed else [f"{path}: {pinned!r} became {current!r}"]
    faults = [f"{path} {name} is gone" for name in pinned if name not in current]
    faults += [
        f"{path} {name} is newly required"
        for name, entry in current.items()
        if name not in pinned and isinstance(entry, dict) and entry.get("required") is True
    ]
    shared = [name for name in pinned if name in current]
    return faults + [fault for name in shared for fault in broken(pinned[name], current[name], f"{path} {name}")]


@pytest.mark.parametrize("section", ["names", "flags", "json", "attributes"])
@pytest.mark.parametrize("pin", PINS, ids=lambda file: file.stem)
def test_nothing_released_has_gone(today, pin, section):
    assert set(broken(json.loads(pin.read_text())[section], today[section])) <= ON_PURPOSE


def test_each_kind_of_break_is_seen():
    pinned = {"fit": {"data": {"required": True, "place": 0}, "seed": {"default": 0}, "out": {}}, "keys": ["a", "b"]}
    current = {
        "fit": {"data": {"required": False, "place": 1}, "seed": {"default": 1}, "new": {"required": True}},
        "keys": ["a", "c"],
    }
    assert broken(pinned, current) == [
        " fit out is gone",
        " fit new is newly required",
        " fit data place: 0 became 1",
        " fit seed default: 0 became 1",
        " keys: b is gone",
    ]


def test_every_result_has_a_public_type_a_short_repr_and_a_printed_form(made):
    for result in made.values():
        kind = type(result).__name__
        assert getattr(shotgap, kind) is type(result)
        assert re.fullmatch(rf"{kind}\(\w+=.{{1,300}}\)", repr(result))
        assert str(result).split()[0] in result._repr_html_()
    assert repr(made["embed"]).startswith("Embedding(images=48, width=768, encoder='pixels', ")
