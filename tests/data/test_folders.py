"""One case for each row of the folder tables in docs/guide/data.md and docs/reference/input.md."""

import io
import shutil
import tarfile
import unicodedata
import zipfile
from collections import Counter

import pytest
from hypothesis import given, strategies as st
from samples import read, write_classes, write_image, write_tree

import shotgap
from shotgap import InputError
from shotgap._utils.options.read import ReadOptions
from shotgap.data.folder_classes import folder_classes

NFD = unicodedata.normalize("NFD", "café")

# files, options, the (class, part, group) of each image that is kept, and a word of the warning
CASES = {
    "flat": (["a/1.jpg", "b/1.jpg"], {}, ["a||", "b||"], ""),
    "nested": (["fruit/apple/red/1.jpg", "fruit/pear/1.jpg"], {}, ["red||", "pear||"], ""),
    "leaves repeat": (["greek/c1/1.png", "latin/c1/1.png"], {}, ["greek/c1||", "latin/c1||"], "`class_level`"),
    "class above parts": (["a/p/1.jpg", "a/q/1.jpg", "b/r/1.jpg"], {"class_level": 1}, ["a||", "a||", "b||"], ""),
    "class below sites": (["x/a/1.jpg", "y/a/1.jpg", "y/b/1.jpg"], {"class_level": 2}, ["a||", "a||", "b||"], ""),
    "parts as groups": (
        ["a/p/1.jpg", "a/p/2.jpg", "b/q/1.jpg"],
        {"class_level": 1, "group_by": "folder"},
        ["a||p", "a||p", "b||q"],
        "",
    ),
    "sites as groups": (["x/a/1.jpg", "x/b/1.jpg"], {"class_level": 2, "group_by": "folder"}, ["a||x", "b||x"], ""),
    "groups by name": (
        ["a/p1_0.jpg", "a/p1_1.jpg", "b/p2_0.jpg"],
        {"group_by": r"^(p\d+)_"},
        ["a||p1", "a||p1", "b||p2"],
        "",
    ),
    "class split": (["train/a/1.jpg", "valid/b/1.jpg", "Test/c/1.jpg"], {}, ["a|train|", "b|val|", "c|test|"], ""),
    "other part names": (
        ["set/meta-train/a/1.jpg", "set/validation/b/1.jpg", "set/novel/c/1.jpg"],
        {},
        ["a|train|", "b|val|", "c|test|"],
        "",
    ),
    "image split": (["train/a/1.jpg", "train/b/1.jpg", "test/a/1.jpg"], {}, ["a|train|", "b|train|", "a|test|"], ""),
    "a leaking class": (
        ["base/a/1.jpg", "base/c/1.jpg", "novel/a/1.jpg", "novel/b/1.jpg"],
        {},
        ["a|train|", "c|train|", "a|test|", "b|test|"],
        "share some",
    ),
    "a class named train": (["train/1.jpg", "bus/1.jpg", "test/1.jpg"], {}, ["train||", "bus||", "test||"], ""),
    "clutter": (
        [
            "a/1.jpg",
            "a/._1.jpg",
            "a/.DS_Store",
            "a/Thumbs.db",
            "__MACOSX/a/1.jpg",
            "a/.ipynb_checkpoints/1.jpg",
            "README.md",
        ],
        {},
        ["a||"],
        "",
    ),
    "odd names": (
        [f"{NFD}/1.JPG", "café/2.jpeg", "a, b c/猫.png", "Ω/scan"],
        {},
        ["café||", "café||", "a, b c||", "Ω||"],
        "",
    ),
    "a heap": (["a/1.jpg", "b/1.jpg", "_unlabeled/1.jpg", "To sort/x/1.jpg"], {}, ["a||", "b||"], "2 images with no"),
    "a heap beside parts": (
        ["train/a/1.jpg", "test/a/1.jpg", "seg_pred/1.jpg"],
        {},
        ["a|train|", "a|test|"],
        "no label",
    ),
    "what predict sorted aside": (
        ["a/1.jpg", "b/1.jpg", "_doubtful/a/1.jpg", "_unfamiliar/1.jpg", "needs review/1.jpg"],
        {},
        ["a||", "b||"],
        "3 images with no",
    ),
    "set aside at any level": (["a/1.jpg", "_doubtful/a/1.jpg"], {"class_level": 1}, ["a||"], "no label"),
    "a marked class": (["a/1.jpg", "b/1.jpg", "_other/1.jpg"], {}, ["a||", "b||", "_other||"], "classes: _other"),
    "beside the data set": (["dataset/a/1.jpg", "dataset/b/1.jpg", "new/1.jpg"], {}, ["a||", "b||"], "no label"),
    "a part beside a holder": (["images/a/1.jpg", "images/b/1.jpg", "train/1.jpg"], {}, ["a||", "b||"], "no label"),
    "a class beside nested ones": (["road/a/1.jpg", "road/b/1.jpg", "train/1.jpg"], {}, ["a||", "b||", "train||"], ""),
    "a part beside classes": (["a/1.jpg", "b/1.jpg", "test_images/1.jpg"], {}, ["a||", "b||"], "no label"),
    "a batch beside classes": (["a/1.jpg", "b/1.jpg", "New folder (2)/1.jpg"], {}, ["a||", "b||"], "no label"),
    "batches above": (["batch1/a/1.jpg", "batch_2/a/1.jpg", "batch_2/b/1.jpg"], {}, ["a||", "a||", "b||"], ""),
    "batches below": (["a/2024-01-31/1.jpg", "a/100CANON/1.jpg", "b/batch 1/1.jpg"], {}, ["a||", "a||", "b||"], ""),
    "a holder in each class": (["a/images/1.jpg", "b/images/1.jpg"], {}, ["a||", "b||"], ""),
    "parts in each class": (
        ["a/train/1.jpg", "a/test/1.jpg", "b/train/1.jpg"],
        {},
        ["a|train|", "a|test|", "b|train|"],
        "",
    ),
    "parts unpacked twice": (["seg_train/seg_train/a/1.jpg", "Test Set/a/1.jpg"], {}, ["a|train|", "a|test|"], ""),
    "a test part for Keras": (
        ["train/a/1.jpg", "train/b/1.jpg", "test/unknown/1.jpg"],
        {},
        ["a|train|", "b|train|"],
        "no label",
    ),
    "classes that sound like none": (
        [f"{name}/1.jpg" for name in ("photos", "train_station", "test_tube", "valid", "unknown", "pool", "base_1")],
        {},
        ["photos||", "train_station||", "test_tube||", "valid||", "unknown||", "pool||", "base_1||"],
        "",
    ),
    "masks as a class": (["mask/1.jpg", "no_mask/1.jpg"], {}, ["mask||", "no_mask||"], ""),
    "classes by the user's word": (["test/1.jpg", "batch1/1.jpg"], {"class_level": 1}, ["test||", "batch1||"], ""),
    "stray spaces": (["a /1.jpg", "a/1.jpg", "\xa0b/1.jpg"], {}, ["a||", "a||", "b||"], ""),
    "letters": (["a/1.jpg", "A/1.jpg"], {}, ["a||", "A||"], "only in letter case"),
    "case across parts": (["train/Cat/1.jpg", "test/cat/1.jpg"], {}, ["Cat|train|", "Cat|test|"], ""),
    "letters in parts": (
        ["train/a/1.jpg", "train/A/1.jpg", "test/A/1.jpg"],
        {},
        ["a|train|", "A|train|", "A|test|"],
        "only in letter case",
    ),
    "loose images": (["1.jpg", "a/1.jpg"], {}, ["a||"], "no label"),
    "small classes": (["a/1.jpg", "b/1.jpg", "b/2.jpg"], {"min_images": 2}, ["b||", "b||"], ""),
}


@pytest.mark.parametrize(("files", "options", "expected", "warning"), CASES.values(), ids=CASES)
def test_folder_layouts(tmp_path, files, options, expected, warning):
    data, warnings = read(write_tree(tmp_path, files), **options)
    assert Counter(map("|".join, zip(data.labels, data.splits, data.groups, strict=True))) == Counter(expected)
    assert warning in warnings if warning else not warnings


@pytest.mark.parametrize(
    ("folders", "level"),
    [
        (["train", "test"], 1),
        (["train", "eval"], 1),
        (["images", "masks"], 1),
        (["set/train_images", "set/val"], 2),
        (["batch1", "batch2"], 1),
        (["a", "b", "test"], 1),
    ],
)
def test_folders_that_may_not_be_classes_name_the_flag_that_decides(tmp_path, folders, level):
    write_tree(tmp_path, [f"{folder}/1.jpg" for folder in folders])
    with pytest.raises(InputError, match=f"class_level={level}"):
        read(tmp_path)
    assert read(tmp_path, class_level=level)[0].classes == sorted(folder.split("/")[-1] for folder in folders)
    assert set(shotgap.embed(tmp_path, encoder="pixels").labels) == {""}


@given(
    st.lists(st.text("cdxyé7", min_size=1, max_size=5), min_size=2, max_size=4, unique=True),
    st.sampled_from(["", "data/", "export/v2/"]),
    st.sampled_from([("",), ("train/", "test/"), ("Training Set/", "val_images/")]),
    st.sampled_from(["", "/images", "/batch 3"]),
    st.booleans(),
)
def test_any_wrapping_gives_back_the_classes(classes, wrapper, parts, holder, has_heap):
    expected = {tuple(f"{wrapper}{part}{name}{holder}".split("/")): name for part in parts for name in classes}
    if has_heap:
        expected[tuple(f"{wrapper}unlabelled".split("/"))] = ""
    understood = folder_classes(expected, ReadOptions())
    assert {steps: understood.of(steps).label for steps in expected} == expected


def test_the_found_line_says_what_was_understood(tmp_path, caplog):
    write_tree(tmp_path, [*(f"{name}/p1_0.jpg" for name in "abcdef"), "a/p2_0.jpg", "unlabelled/p3_0.jpg", "a/x.txt"])
    with caplog.at_level("INFO", "shotgap"):
        read(tmp_path, group_by=r"p\d")
    assert caplog.messages[0] == (
        "Found class folders, 6 classes, 8 images, 1 of them unlabelled, 3 groups, 1 file skipped. "
        "Classes: a (2), b (1), c (1), d (1), e (1) and 1 more."
    )


def test_a_folder_of_images_beside_other_data_is_a_class(tmp_path):
    write_tree(
        tmp_path, ["photos/a/1.jpg", "photos/b/1.jpg", "more/rose/1.jpg", "new/1.jpg", "new/2.jpg", "images/1.jpg"]
    )
    (tmp_path / "t.csv").write_text("path,label\nnew/1.jpg,a\n")
    data, warnings = read([tmp_path / name for name in ("photos", "more/rose", "new", "t.csv", "images")])
    assert Counter(data.labels.tolist()) == {"a": 2, "b": 1, "rose": 1}
    assert "2 images with no label" in warnings


def test_folders_over_the_limit_of_depth_are_refused(tmp_path):
    write_image(tmp_path.joinpath("top", *["d"] * 64, "1.png"))
    assert read(tmp_path / "top")[0].classes == ["d"]
    with pytest.raises(InputError, match="over 64 deep"):
        read(tmp_path)


def test_class_lists_beside_the_images(tmp_path):
    write_classes(tmp_path / "data", ["a", "b", "c", "d"], 2)
    (tmp_path / "splits" / "mine").mkdir(parents=True)
    for part, text in {"train": "a\r\nb\r\n", "val": "\ufeffc", "test": " d \n\n"}.items():
        (tmp_path / "splits" / "mine" / f"{part}.txt").write_text(text)
    data, _ = read(tmp_path)
    assert data.has_class_split
    assert dict(zip(data.labels, data.splits, strict=True)) == {"a": "train", "b": "train", "c": "val", "d": "test"}


@pytest.mark.slow
def test_an_image_split_merges_classes_and_fit_leaves_test_out(tmp_path):
    write_classes(tmp_path / "train", 3, 6)
    write_classes(tmp_path / "test", 3, 4, first=6)
    options = {"encoder": "pixels", "episodes": 10}
    assert [shotgap.evaluate(tmp_path, split=split, **options).data.images for split in (None, "test")] == [30, 12]
    fitted = shotgap.fit(tmp_path, encoder="pixels")
    assert (fitted.data.images, shotgap.evaluate(tmp_path, model=fitted).data.images) == (18, 12)


def test_a_model_knows_its_classes_in_another_letter_case(tmp_path):
    fitted = shotgap.fit(write_classes(tmp_path / "old", ["Bolt", "1"], 6), encoder="pixels")
    scored = shotgap.evaluate(write_classes(tmp_path / "new", ["bolt", "1.0"], 2, first=6), model=fitted)
    assert {row.name: row.recall for row in scored.classes} == {"Bolt": 1, "1": 1}


def test_links_are_followed_and_loops_end(tmp_path):
    write_classes(tmp_path / "elsewhere", ["b"], 2, first=5)
    root = write_classes(tmp_path / "root", ["a"], 2)
    (root / "b").symlink_to(tmp_path / "elsewhere" / "b")
    (root / "a" / "loop").symlink_to(root)
    (root / "a" / "up").symlink_to(tmp_path)
    assert read(root)[0].labels.tolist() == ["a", "a", "b", "b"]


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_equals_its_folder(tmp_path, kind):
    folder = write_classes(tmp_path / "photos", ["a", "猫"], 3)
    archive = shutil.make_archive(tmp_path / "packed", kind, tmp_path, "photos")
    assert read(archive)[0].fingerprint == read(folder)[0].fingerprint


@pytest.mark.parametrize("name", ["../escaped.png", "a/../../escaped.png", "..\\escaped.png", "ABSOLUTE"])
def test_no_member_is_written_outside_the_cache(tmp_path, empty_cache, name):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr(name.replace("ABSOLUTE", str(tmp_path / "escaped.png")), b"x")
    with pytest.raises(InputError, match="points outside"):
        read(tmp_path / "bad.zip")
    assert not list(tmp_path.rglob("escaped.png"))


def test_a_link_in_a_tar_leads_nowhere(tmp_path, empty_cache):
    (tmp_path / "outside").mkdir()
    content = write_image(tmp_path / "one.png").read_bytes()
    link, member = tarfile.TarInfo("a"), tarfile.TarInfo("a/1.png")
    link.type, link.linkname, member.size = tarfile.SYMTYPE, str(tmp_path / "outside"), len(content)
    with tarfile.open(tmp_path / "bad.tar.gz", "w:gz") as archive:
        archive.addfile(link)
        archive.addfile(member, io.BytesIO(content))
    assert "1 link" in read(tmp_path / "bad.tar.gz")[1]
    assert not list((tmp_path / "outside").iterdir())


def test_an_archive_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("shotgap.data.archives.MAX_BYTES", 100)
    with pytest.raises(InputError, match="the limit is"):
        read(shutil.make_archive(tmp_path / "big", "zip", write_classes(tmp_path / "photos", 2, 2, first=70)))


@pytest.mark.slow
@pytest.mark.parametrize("command", ["evaluate", "fit", "embed", "train"])
def test_all_bad_images_are_named_at_once_or_skipped(tmp_path, cli, empty_cache, command):
    root = write_classes(tmp_path / "photos" / "train", 2, 8)
    write_classes(tmp_path / "photos" / "val", 2, 3, first=8)
    (root / "kind00" / "empty.jpg").touch()
    (root / "kind00" / "text.png").write_text("hello")
    (root / "kind01" / "cut.png").write_bytes((root / "kind01" / "000.png").read_bytes()[:200])
    own = {"evaluate": ["--episodes", 10], "train": ["--epochs", 1, "--steps", 0]}.get(command, [])
    out = [] if command == "evaluate" else ["--out", tmp_path / "out.npz"]
    words = [command, tmp_path / "photos", "--encoder", "convnet64", *own, *out]
    refused = cli(*words)
    assert refused.status == 2
    assert all(
        text in refused.err
        for text in ("empty.jpg (empty)", "text.png (not an image)", "cut.png (damaged", "--skip-bad")
    )
    assert "3 unreadable" in " ".join(cli(*words, "--skip-bad", "--json").json["warnings"])


def test_copies_are_warned_of(tmp_path):
    write_classes(tmp_path, ["a", "b"], 2)
    shutil.copy(tmp_path / "a" / "000.png", tmp_path / "a" / "again.png")
    assert "second copy" in read(tmp_path)[1]
    assert "CONFLICTING" not in read(tmp_path)[1]
    shutil.copy(tmp_path / "a" / "001.png", tmp_path / "b" / "misfiled.png")
    assert "CONFLICTING" in read(tmp_path)[1]


def test_a_small_class_is_named_before_anything_is_embedded(tmp_path, empty_cache):
    write_image(write_classes(tmp_path / "photos", 2, 10) / "rare" / "only.png", 9)
    with pytest.raises(InputError, match=r"(?s)rare \(1\).*min_images=2"):
        shotgap.diagnose(tmp_path / "photos", encoder="pixels", learner="pn")
    assert not empty_cache.exists()
