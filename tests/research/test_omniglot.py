"""Omniglot by its own protocol: turned classes, 28 pixels, and no mirrors."""

import json
import shutil

import numpy as np
import pytest
from make_stored import interrupting
from PIL import Image
from samples import QUICK, read, write_image

import shotgap
from shotgap import InputError
from shotgap.data.leakage import History
from shotgap.data.splits import published_split
from shotgap.research.training.holdout import hold_out

ROTATED = {"benchmark": "omniglot-rotated"}
TRAINING = {"encoder": "convnet64", "config": QUICK | {"epochs": 1, "steps": 2, "validation_episodes": 10}}
CHARACTERS = {part: published_split("omniglot")[part][:size] for part, size in (("train", 5), ("val", 2), ("test", 2))}


def write_characters(root, drawings):
    for kind, name in enumerate(name for names in CHARACTERS.values() for name in names):
        for number in range(drawings):
            write_image(root / "images" / name / f"{number}.png", kind, number, size=32)
    return root


@pytest.fixture(scope="module")
def omniglot(tmp_path_factory):
    return write_characters(tmp_path_factory.mktemp("omniglot"), 4)


@pytest.fixture(scope="module")
def run(omniglot, tmp_path_factory, _own_cache):
    return shotgap.train(omniglot, out=tmp_path_factory.mktemp("run"), **ROTATED, **TRAINING)


def classes_by_part(data):
    return {part: {"/".join(name.split("/")[-3:]) for name in data.labels[data.splits == part]} for part in CHARACTERS}


def test_each_quarter_turn_is_a_class_in_its_characters_part(omniglot):
    data, _ = read(omniglot, **ROTATED)
    assert classes_by_part(data) == {
        part: {f"{name}/rot{angle:03}" for name in names for angle in (0, 90, 180, 270)}
        for part, names in CHARACTERS.items()
    }
    assert len(set(data.digests)) == len(set(data.paths)) == len(data) == 4 * 9 * 4
    assert data.digests.tolist() == np.array(data.images.digests())[data.source_rows].tolist()
    assert len(read(omniglot, benchmark="omniglot")[0].classes) == 9


def test_the_pixels_are_the_files_at_28_and_turned_anticlockwise(omniglot):
    shotgap.embed(omniglot, encoder="pixels", image_size=28, benchmark="omniglot")  # the cache must not mix them up
    embedded = shotgap.embed(omniglot, encoder="pixels", **ROTATED)
    for path, label, features in zip(embedded.paths, embedded.labels, embedded.features, strict=True):
        small = np.asarray(Image.open(omniglot / path.partition("#")[0]).resize((28, 28), Image.Resampling.BICUBIC))
        expected = np.rot90(small, int(label[-3:]) // 90).transpose(2, 0, 1)
        np.testing.assert_allclose((features * 0.25 + 0.5) * 255, expected.ravel(), atol=1e-3)


def test_training_and_measuring_follow_the_protocol(omniglot, run, tmp_path):
    assert (run.recipe["flip"], run.encoder.backbone.preprocessing.resize_settings.size) == (False, 28)
    assert "mirror" not in " ".join(run.warnings)
    assert [len(names) for names in run.encoder.history.class_split.values()] == [20, 8, 8]
    episodes = {"shot": 1, "episodes": 20}
    result = shotgap.evaluate(omniglot, encoder=run.path, **ROTATED, **episodes)
    assert (result.data.images, result.settings.includes_learned) == (2 * 4 * 4, False)

    shotgap.embed(omniglot, encoder=run.path, out=tmp_path / "turned.npz", **ROTATED)
    for reading in ({}, ROTATED):
        assert shotgap.evaluate(tmp_path / "turned.npz", **reading, **episodes).results[0].accuracy == (
            result.results[0].accuracy
        )
    shotgap.embed(omniglot, encoder="pixels", out=tmp_path / "upright.npz")
    with pytest.raises(InputError, match="features of upright ones"):
        shotgap.evaluate(tmp_path / "upright.npz", **ROTATED)


def test_a_drawing_is_known_to_be_learned_however_it_is_turned(omniglot, run):
    upright, turned = (read(omniglot, benchmark=name)[0] for name in ("omniglot", "omniglot-rotated"))
    for history, data in ((run.encoder.history, upright), (History().after_run(upright, by_class=True), turned)):
        assert (history.learned_from(data) == (data.splits == "train")).all()
        assert (history.chose_on(data) == (data.splits == "val")).all()


def test_a_character_that_is_lent_to_validation_takes_its_turns_along(omniglot):
    data, _ = read(omniglot, **ROTATED)
    for seed in range(3):
        lent = classes_by_part(hold_out(data.select(data.splits != "val"), seed, History()).data)["val"]
        assert (len(lent), len({name.rpartition("/")[0] for name in lent})) == (8, 2)


def test_upright_characters_are_mirrored_only_on_request_and_never_in_silence(omniglot, tmp_path):
    def trained(data, **settings):
        config = TRAINING["config"] | {"epochs": 0, "steps": 0} | settings
        made = shotgap.train(data, encoder="convnet64", config=config)
        return made.recipe["flip"], [warning.split(",")[0] for warning in made.warnings if "mirror" in warning]

    assert trained(omniglot) == (False, ["These are Omniglot's characters"])
    assert trained(omniglot, flip=False) == (False, [])
    assert trained(omniglot, flip=True) == (True, ["This run mirrors Omniglot's characters"])
    for number, name in enumerate(CHARACTERS["train"]):
        shutil.copytree(omniglot / "images" / name, tmp_path / f"kind{number}")
    assert trained(tmp_path) == (True, [])


@pytest.mark.parametrize("setting, mirrors", [("", False), ("flip = true", True)])
def test_a_grid_mirrors_characters_only_on_request(tmp_path, setting, mirrors):
    omniglot = write_characters(tmp_path / "data", 8)
    (tmp_path / "own.toml").write_text(setting)
    plan = shotgap.reproduce(omniglot, out=tmp_path / "grid", config=tmp_path / "own.toml", dry_run=True, **ROTATED)
    assert {recipe["flip"] for recipe in plan.settings["recipes"].values()} == {mirrors}


def test_a_run_that_began_with_mirrors_goes_on_with_them(omniglot, tmp_path):
    options = {"out": tmp_path / "run", "benchmark": "omniglot", "encoder": "convnet64", "image_size": 16}
    with pytest.raises(KeyboardInterrupt):  # as it was stored when mirrors were the default
        shotgap.train(omniglot, config=TRAINING["config"] | {"flip": True}, discrepancy=interrupting(1), **options)
    assert not json.loads((tmp_path / "run" / "run.json").read_text())["finished"]
    resumed = shotgap.train(omniglot, config=TRAINING["config"], discrepancy=interrupting(99), **options)
    borrowed = shotgap.train(omniglot, init=tmp_path / "run", benchmark="omniglot", steps=0)
    for made in (resumed, borrowed):
        assert made.recipe["flip"]
        assert "This run mirrors" in " ".join(made.warnings)
