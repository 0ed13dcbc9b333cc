"""The cache heals, keeps to its size, and never learns one image under another's name."""

import gc
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from disk import disk_full_at, overwrite, read_only
from samples import picture, read, write_classes, write_image

import shotgap
from shotgap import InputError
from shotgap._utils.options.images import ImageOptions
from shotgap._utils.storage.cache import Entry, shelf, shelf_sizes, trim_cache
from shotgap._utils.storage.tensor_files import write_tensors
from shotgap.data import archives, survey
from shotgap.data.pixel_store import pixel_store
from shotgap.data.resizing import ResizeSettings
from shotgap.encoders import embed
from shotgap.encoders.cache import open_cache
from shotgap.encoders.choose import choose_encoder

KEY = "0" * 24 + "-"

pytestmark = pytest.mark.usefixtures("empty_cache")

DAMAGE = {
    "removed": lambda file: file.unlink(),
    "empty": lambda file: os.truncate(file, 0),
    "cut off": lambda file: os.truncate(file, file.stat().st_size // 2),
    "no header": lambda file: overwrite(file, 0, b"\xff" * 100),
    "zeroed": lambda file: overwrite(file, file.stat().st_size * 3 // 4, bytes(file.stat().st_size // 8)),
}
under_damage = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)


@pytest.fixture
def folder(tmp_path):
    return write_classes(tmp_path / "photos", 2, 4)


@pytest.fixture
def embedded_rows(monkeypatch):
    """How many images each call had to embed."""
    counts, embed_batches = [], embed.embed_batches
    monkeypatch.setattr(
        embed, "embed_batches", lambda *arguments: (counts.append(len(arguments[2])), embed_batches(*arguments))[1]
    )
    return counts


def features_of(data, **options):
    return shotgap.embed(data, encoder="pixels", image_size=16, **options).features.tolist()


def pixels_of(data):
    return pixel_store(data, ResizeSettings(16), skip_bad=False)[1][:].tolist()


def embed_loaded(data, skip_bad=False):
    return embed.embed(data, choose_encoder("pixels", data, ImageOptions(16)), torch.device("cpu"), skip_bad)


@pytest.mark.slow
@under_damage
def test_damaged_features_are_made_again_and_kept(folder, empty_cache, embedded_rows, damage):
    expected = features_of(folder)
    damage(*empty_cache.glob("features/*/content"))
    assert features_of(folder) == features_of(folder) == expected
    assert len(embedded_rows) > 1
    embedded_rows.clear()
    assert (features_of(folder), embedded_rows) == (expected, [])


def test_no_lost_page_of_the_feature_file_gives_a_wrong_row(empty_cache):
    digests, matrix = np.arange(12), np.random.default_rng(0).normal(size=(12, 1500)).astype(np.float32)

    def through_cache():
        with open_cache("some") as cache:
            missing = ~cache.has(digests)
            cache.write(digests[missing], {"output": matrix[missing]})
            np.testing.assert_array_equal(cache.read(digests)["output"], matrix)
        return missing.sum()

    assert through_cache() == 12
    (file,) = empty_cache.glob("features/*/content")
    whole = file.read_bytes()
    for start in range(0, len(whole), 4096):
        for byte in (b"\x00", b"\xff"):
            file.write_bytes(whole)
            overwrite(file, start, byte * 4096)
            assert through_cache() > 0
            through_cache()  # the first pass may learn of the damage only as it writes
            assert through_cache() == 0


def test_features_that_are_not_finite_are_not_kept():
    with open_cache("some") as cache:
        cache.write(np.arange(1), {"output": np.full((1, 2), np.nan)})
    with open_cache("some") as cache:
        assert not cache.has(np.arange(1)).any()


@under_damage
def test_a_damaged_pixel_store_is_made_again(folder, empty_cache, damage):
    data = read(folder)[0]
    expected = pixels_of(data)
    damage(*empty_cache.glob("pixels/*/content"))
    assert pixels_of(data) == expected


@pytest.mark.slow
@under_damage
def test_a_damaged_archive_is_unpacked_again(folder, empty_cache, damage):
    archive = shutil.make_archive(folder, "zip", folder)
    expected = read(archive)[0].digests.tolist()
    damage(next(empty_cache.rglob("001.png")))
    assert read(archive)[0].digests.tolist() == expected
    assert shotgap.predict(shotgap.fit(folder, encoder="pixels", learner="pn"), archive).images == 8


@under_damage
def test_damaged_thumbnails_are_made_again(folder, empty_cache, monkeypatch, damage):
    monkeypatch.setattr(survey, "_SECONDS_WORTH_CACHING", 0)
    data = read(folder)[0]
    expected = survey.thumbnails_of(data).pixels
    damage(*empty_cache.glob("pixels/*.npz"))
    np.testing.assert_array_equal(survey.thumbnails_of(data).pixels, expected)


@pytest.mark.slow
@pytest.mark.parametrize("decode", [embed_loaded, pixels_of, lambda data: embed_loaded(data, skip_bad=True)])
def test_a_file_that_changes_after_it_is_hashed_poisons_nothing(folder, tmp_path, decode):
    copy = shutil.copytree(folder, tmp_path / "copy")
    data = read(folder)[0]
    write_image(folder / "kind00" / "001.png", 9, 9)
    try:
        assert len(decode(data)) == 7
    except InputError as error:
        assert "001.png (changed or removed while the command ran)" in str(error)
    found = features_of(copy), pixels_of(read(copy)[0])
    shotgap.cache(clear=True)
    assert found == (features_of(copy), pixels_of(read(copy)[0]))


def test_an_archive_that_changes_after_it_is_hashed_poisons_nothing(folder, tmp_path, monkeypatch):
    archive, extract = shutil.make_archive(folder, "zip", folder), archives.extract
    copy = shutil.copy(archive, tmp_path / "copy.zip")
    with monkeypatch.context() as patch:
        patch.setattr(
            archives,
            "extract",
            lambda *arguments, **_: (shutil.make_archive(folder, "zip", folder / "kind00"), extract(*arguments)),
        )
        with pytest.raises(InputError, match="changed while it was being unpacked"):
            read(archive)
    assert len(read(copy)[0]) == 8


class Pairs(torch.utils.data.Dataset):
    is_flipped = False

    def __len__(self):
        return 4

    def __getitem__(self, row):
        image = picture(row % 2, row)
        return image[::-1].copy() if self.is_flipped else image, row % 2


def test_a_dataset_with_a_random_transform_is_served_and_poisons_nothing():
    pairs = Pairs()
    data = read(pairs)[0]
    pairs.is_flipped = True
    flipped = embed_loaded(data).matrix.tolist(), pixels_of(data)
    steady = embed_loaded(read(Pairs())[0]).matrix.tolist(), pixels_of(read(Pairs())[0])
    assert steady[1] == [Pairs()[row][0].tolist() for row in range(4)] != flipped[1]
    assert steady[0] != flipped[0]


def add(shelf_name, name, kilobytes=100):
    time.sleep(0.02)  # a file's time is coarse
    name = KEY + name
    if shelf_name == "tunings":
        write_tensors(shelf("tunings") / name, {"weights": torch.zeros(250 * kilobytes)})
        trim_cache()
    elif shelf_name == "features":
        with open_cache(name) as cache:
            cache.write(np.arange(1), {"output": np.zeros((1, 250 * kilobytes))})
    else:
        with Entry(shelf_name, name) as entry:
            entry.ensure(lambda path: path.write_bytes(bytes(1000 * kilobytes)))


def held(cache):
    return sorted(entry.name.removeprefix(KEY).removesuffix("-1") for entry in cache.glob("*/*"))


@pytest.fixture
def room_for_two(monkeypatch):
    monkeypatch.setenv("SHOTGAP_CACHE_GB", "0.00025")


@pytest.mark.parametrize("shelf_name", ["features", "pixels", "archives", "tunings"])
def test_the_least_recently_used_goes_from_any_shelf(empty_cache, room_for_two, shelf_name):
    add(shelf_name, "a")
    add("pixels", "b")
    add(shelf_name, "c")
    assert held(empty_cache) == ["b", "c"]
    add("pixels", "b")
    add("archives", "d")
    assert held(empty_cache) == ["b", "d"]
    assert sum(shelf_sizes().values()) <= 250_000


def test_neither_the_limit_nor_clearing_removes_the_users_own_files(folder, empty_cache, monkeypatch):
    monkeypatch.setenv("SHOTGAP_CACHE_GB", "0")
    (shelf("features") / "mine.npz").write_text("mine")
    features_of(folder)
    assert held(empty_cache) == ["mine.npz"]
    monkeypatch.delenv("SHOTGAP_CACHE_GB")
    features_of(folder)
    shotgap.cache(clear=True)
    assert (held(empty_cache), shelf_sizes()["features"]) == (["mine.npz"], 0)


def test_what_is_in_use_stays_and_crowds_nothing_out_if_it_is_too_large(folder, empty_cache, monkeypatch, room_for_two):
    archive = shutil.make_archive(folder, "zip", folder)
    data = read(archive)[0]
    store = pixel_store(data, ResizeSettings(128), skip_bad=False)[1]
    add("features", "small")
    assert "small" in held(empty_cache)
    monkeypatch.setenv("SHOTGAP_CACHE_GB", "0")
    assert "Kept 2 items" in shotgap.cache(clear=True).warnings[0]
    assert len(embed_loaded(data)) == len(store[:]) == 8
    del data, store
    gc.collect()
    trim_cache()
    assert held(empty_cache) == []


def test_an_archive_stays_while_predict_reads_it(folder, monkeypatch):
    fitted = shotgap.fit(folder, encoder="pixels", learner="pn")
    monkeypatch.setenv("SHOTGAP_CACHE_GB", "0")
    monkeypatch.setattr("shotgap.data.stream.warn_of_unused_pages", lambda _: trim_cache())
    result = shotgap.predict(fitted, shutil.make_archive(folder, "zip", folder))
    assert (result.images, result.unreadable) == (8, 0)


def test_another_process_holds_an_entry_until_it_is_killed(empty_cache, monkeypatch):
    add("pixels", "theirs")
    script = (
        f"from shotgap._utils.storage.cache import *; held = Entry('pixels', '{KEY}theirs'); print(flush=True); input()"
    )
    monkeypatch.setenv("SHOTGAP_CACHE_GB", "0")
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        trim_cache()
        assert held(empty_cache) == ["theirs"]
        other.kill()
    trim_cache()
    assert held(empty_cache) == []


def test_an_entry_that_several_want_is_made_once():
    made = []

    def make(path):
        made.append(path)
        time.sleep(0.1)
        path.write_text("whole")

    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: Entry("pixels", "same").ensure(make).read_text(), range(3)))
    assert (found, len(made)) == (["whole"] * 3, 1)


@pytest.mark.parametrize("limit", ["10GB", "-1", "nan"])
def test_a_bad_limit_is_named(folder, monkeypatch, limit):
    monkeypatch.setenv("SHOTGAP_CACHE_GB", limit)
    with pytest.raises(InputError, match=f"SHOTGAP_CACHE_GB is {limit}"):
        features_of(folder)


def test_a_read_only_cache_is_read_and_never_said_to_be_cleared(folder, empty_cache, cli):
    archive = shutil.make_archive(folder, "zip", folder)
    expected = features_of(archive)
    with read_only(empty_cache):
        assert features_of(archive) == expected
        outcome = cli("cache", "--clear")
    assert (outcome.status, outcome.out) == (2, "")
    assert "cannot be cleared" in outcome.err


def test_a_cache_that_cannot_be_written_stops_only_what_needs_it(folder, tmp_path, monkeypatch):
    expected = features_of(folder)
    (tmp_path / "file").touch()
    monkeypatch.setenv("SHOTGAP_CACHE", str(tmp_path / "file" / "cache"))
    result = shotgap.embed(folder, encoder="pixels", image_size=16)
    assert result.features.tolist() == expected
    assert "new features are not kept" in result.warnings[0]
    with pytest.raises(InputError, match="Set SHOTGAP_CACHE"):
        pixels_of(read(folder)[0])


def test_a_full_cache_is_named(folder, empty_cache, monkeypatch):
    archive, data = shutil.make_archive(folder, "zip", folder), read(folder)[0]
    for fill in (lambda: read(archive), lambda: pixels_of(data)):
        with disk_full_at(empty_cache), pytest.raises(OSError, match=f"the cache in {empty_cache}.*SHOTGAP_CACHE"):
            fill()
    assert sum(shelf_sizes().values()) == 0

    def nearly_full(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 3")
        return connection

    monkeypatch.setattr(sqlite3, "connect", nearly_full)
    result = shotgap.embed(folder, encoder="pixels", image_size=16)
    assert len(result.features) == 8
    assert "disk is full" in result.warnings[0]
