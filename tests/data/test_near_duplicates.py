"""Copies of one photo become a group."""

import shutil

import numpy as np
import pytest
from edited_photos import CROPS, EDITS, photo, write_photos
from machined_parts import part, write_parts
from PIL import ImageOps
from samples import clusters, read, write_classes, write_tree

import shotgap


def groups_of(data):
    names = np.array([path.rsplit("/")[-1] for path in data.paths])
    return sorted(sorted(names[data.groups == group]) for group in set(data.groups) - {""})


@pytest.mark.slow
@pytest.mark.parametrize("edits", [EDITS, CROPS], ids=["edits", "crops"])
def test_edited_copies_are_grouped_photo_by_photo(tmp_path, edits):
    photo_of = write_photos(tmp_path, edits)
    data, warnings = read(tmp_path)
    pairs = set(zip(data.group_ids, map(photo_of.get, data.paths), strict=True))
    assert len(pairs) == len(set(data.group_ids)) == 18
    assert "90 images are copies or near-duplicates of 18 photos" in warnings
    assert "separate_copies=True" in warnings
    apart, warnings = read(tmp_path, separate_copies=True)
    assert apart.group_ids is None
    assert "inflates the scores" in warnings


@pytest.mark.parametrize("template", [0, 0.8])
def test_different_photos_stay_apart_however_alike_their_setting(tmp_path, template):
    write_photos(tmp_path, (), size=12, template=template)
    data, warnings = read(tmp_path)
    assert (data.group_ids, warnings) == (None, "")


@pytest.mark.parametrize("rig", [{}, {"any_angle": False, "play": 0}, {"holes": 0}, {"grain": 1.0}], ids=str)
def test_parts_of_one_type_are_not_copies(tmp_path, rig):
    assert read(write_parts(tmp_path, range(10), **rig))[0].group_ids is None


def test_copies_of_parts_are_still_found(tmp_path):
    write_parts(tmp_path, range(10))
    for number in range(10):
        ImageOps.mirror(part(number)).save(tmp_path / "good" / f"{number + 50}.jpg", quality=90)
    assert groups_of(read(tmp_path)[0]) == sorted(sorted([f"{n}.png", f"{n + 50}.jpg"]) for n in range(10))


def test_one_lookalike_among_many_is_only_mentioned(tmp_path, caplog):
    write_photos(tmp_path, (), size=12)
    ImageOps.mirror(photo(0)).save(tmp_path / "kind0" / "again.png")
    with caplog.at_level("INFO", "shotgap"):
        assert read(tmp_path)[0].group_ids is None
    assert "1 image may copy another" in caplog.text


@pytest.mark.parametrize(
    "names",
    [
        ["p1_jpg.rf.07205e77.jpg", "p1_jpg.rf.209d7bcd.jpg"],
        ["p1.jpg", "p1_flip.jpg", "p1_rot90_aug_2.jpg"],
        ["p1 - Copy (2).jpg", "p1 copy.png", "p1.jpg"],
        ["a_original_p1.jpg_0f8fad5b-d9cb-469f-a165-70867728950e.jpg", "p1.jpg"],
    ],
)
def test_copies_are_known_by_their_names(tmp_path, names):
    others = ["a/p (1).jpg", "a/p (2).jpg", "a/p2.jpg", "b/p1.jpg", *(f"b/leaf_rot_{n}.jpg" for n in range(3))]
    assert groups_of(read(write_tree(tmp_path, [*others, *(f"a/{name}" for name in names)]))[0]) == [sorted(names)]


def test_copies_join_the_users_own_groups(tmp_path):
    write_tree(tmp_path, ["a/p1_0.png", "a/p1_1.png", "a/p2_0.png", "a/p3_0.png", "b/p4_0.png"])
    shutil.copy(tmp_path / "a" / "p1_0.png", tmp_path / "a" / "p2_1.png")
    assert read(tmp_path, group_by=r"p\d")[0].groups.tolist() == ["p1", "p1", "p1", "p1", "p3", "p4"]


def test_a_copy_in_the_test_part_is_warned_of(tmp_path):
    write_classes(tmp_path / "train", 2, 4)
    write_classes(tmp_path / "test", 2, 2, first=3)
    assert "2 groups in more than one part" in read(tmp_path)[1]


@pytest.mark.slow
def test_fit_claims_no_more_for_copies_than_for_their_photos(tmp_path):
    write_photos(tmp_path / "photos", EDITS[1:3], size=10)  # the labels carry no signal
    shotgap.embed(tmp_path / "photos", encoder="pixels", out=tmp_path / "f.npz")
    assert shotgap.fit(tmp_path / "photos", encoder="pixels", separate_copies=True).accuracy.low > 0.6
    for accuracy in (
        shotgap.fit(tmp_path / "photos", encoder="pixels").accuracy,
        shotgap.fit(tmp_path / "f.npz").accuracy,
    ):
        assert accuracy.low < 1 / 3 < accuracy.high


def test_a_tight_class_with_a_stray_is_not_one_photo():
    features, labels = clusters([20, 20], noise=0.001)
    features[[0, 20]] = features[[20, 0]]
    result = shotgap.evaluate((features, labels), episodes=20)
    assert result.results[0].accuracy.mean > 0.8
    assert "much of their class" in result.warnings[0]


def test_thumbnails_that_were_slow_to_make_are_kept(tmp_path, monkeypatch, empty_cache):
    write_photos(tmp_path / "photos", EDITS[:1])
    monkeypatch.setattr("shotgap.data.survey._SECONDS_WORTH_CACHING", 0)
    first = read(tmp_path / "photos")[0]
    monkeypatch.delattr("shotgap.data.survey._decoded")
    assert read(tmp_path / "photos")[0].groups.tolist() == first.groups.tolist() != [""] * 36
